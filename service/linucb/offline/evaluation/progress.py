"""How an evaluation went over the length of the log, in a bounded number of periods."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from linucb.bandit.arrays import Floats

_MOST_PERIODS = 80


@dataclass
class TimeSlice:
    rows: int
    sums: Floats  # (policies, TERMS)
    choices: list[Counter[str]]  # for each policy, how often it chose each arm
    end_seconds: float | None

    def absorb(self, later: "TimeSlice") -> Self:
        self.rows, self.sums, self.end_seconds = self.rows + later.rows, self.sums + later.sums, later.end_seconds
        for counts, more in zip(self.choices, later.choices, strict=True):
            counts.update(more)
        return self


class History:
    def __init__(self) -> None:
        self.periods: list[TimeSlice] = []
        self._rows = 0

    def add(self, period: TimeSlice) -> None:
        self._rows += period.rows
        self.periods.append(period)
        if len(self.periods) > _MOST_PERIODS:
            self.periods = self.coarse(_MOST_PERIODS // 2)

    def coarse(self, count: int) -> list[TimeSlice]:
        """The periods, joined into at most `count` and one more."""
        joined: list[TimeSlice] = []
        for period in self.periods:
            if joined and joined[-1].rows * count < self._rows:
                joined[-1].absorb(period)
            else:
                joined.append(
                    TimeSlice(period.rows, period.sums, list(map(Counter, period.choices)), period.end_seconds)
                )
        return joined
