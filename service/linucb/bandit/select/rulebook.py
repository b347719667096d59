"""The editors' rules for one state of the catalogue: schedules, pins, `where` and `at_most`."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from linucb.bandit.arrays import Ints, Mask
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.filters import matching, off_schedule
from linucb.bandit.select.labels import Labels

UNLIMITED = 2**31


class Rulebook:
    """Says which rules are in use, so that the others cost nothing. It is rebuilt when the catalogue changes."""

    def __init__(self, solver: Solver, at_most: Mapping[str, int]) -> None:
        self._solver, self.at_most = solver, at_most
        self.has_pins = bool(self.table.pins[self.table.status < Status.PAUSED].any())
        self._has_schedules = bool(self.table.starts_ms.any() or self.table.ends_ms.any())

    @property
    def table(self) -> Arms:
        return self._solver.arms

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.table)

    @cached_property
    def limits(self) -> Ints:
        """How many arms of one answer may have each label, by its code."""
        return np.array([self.at_most.get(name, UNLIMITED) for name in self.labels.names], np.int64)

    def filters(self, requests: Requests) -> bool:
        """Whether a rule may bar some arms from whole answers."""
        return bool(requests.where) or (self._has_schedules and requests.times_ms is not None)

    def arranges(self, count: int) -> bool:
        """Whether a rule may open each slot of an answer to different arms."""
        return self.has_pins or (count > 1 and bool(self.at_most))

    def obstacles(self, requests: Requests, row: int) -> list[str]:
        """Returns how the rules in use can keep an arm from a row, in words."""
        in_use = {
            "off schedule": self._has_schedules and requests.times_ms is not None,
            "filtered out by where": requests.where.get(row),
            "pinned to a slot beyond count": self.has_pins,
        }
        return [words for words, is_used in in_use.items() if is_used]

    def barred(self, requests: Requests, rows: Ints, arms: Ints) -> Mask | None:
        """Returns the arms that each of `rows` may not be shown, or None if none. `arms` is (k,) or (n, k)."""
        barred = self.off_schedule(requests, rows, arms)
        if (unmatched := self.unmatched(requests, rows, arms)) is not None:
            return unmatched if barred is None else barred | unmatched
        return barred

    def off_schedule(self, requests: Requests, rows: Ints, arms: Ints) -> Mask | None:
        if not self._has_schedules or requests.times_ms is None:
            return None
        return off_schedule(self.table, requests.times_ms[rows], arms)

    def unmatched(self, requests: Requests, rows: Ints, arms: Ints) -> Mask | None:
        if not requests.where or not any(wheres := list(map(requests.where.get, rows.tolist()))):
            return None
        return ~matching(self.labels, wheres, arms)
