"""What outlives an arm: its id's hash, so that it stays retired, and its sums, so that the prior still sees them."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, Table, strings
from linucb.bandit.features.arm_encoder import ArmEncoder, Values
from linucb.bandit.model.forgetting import DECAY_PER_TICK
from linucb.bandit.model.statistics import COUNTS, IMPRESSIONS, Sums, counts_of

MAX_RETIRED = 2**20
_LEAST_ENDED, _ENDED_PER_ARM = 4096, 4
_NONE: Hashes = np.zeros(0, np.uint64)
_KEPT_ARMS, _KEPT_NUMBERS = 512, 2**20  # of sums


def trimmed(features: Floats) -> list[float]:
    """Returns an arm's list of features without the zeros that pad it, many times faster than `trim_zeros`."""
    numbers: list[float] = features.tolist()
    while numbers and not numbers[-1]:
        numbers.pop()
    return numbers


class RetiredIds:
    """An immutable set of the retired and the ended arms that a table has dropped. Past a bound, the oldest go."""

    def __init__(self, hashes: Hashes = _NONE, ended: Hashes = _NONE) -> None:
        self.hashes, self.ended = hashes[-MAX_RETIRED:], ended
        self._sorted = np.sort(np.concatenate([self.hashes, ended]))

    def __len__(self) -> int:
        return len(self._sorted)

    def contains(self, hashes: Hashes) -> Mask:
        found: Mask = self._sorted.searchsorted(hashes, "right") > self._sorted.searchsorted(hashes)
        return found

    def including(self, hashes: Hashes) -> "RetiredIds":
        return RetiredIds(np.concatenate([self.hashes, hashes]), self.ended) if len(hashes) else self

    def ending(self, hashes: Hashes, arms: int) -> "RetiredIds":
        """Adds arms that have ended. Arms go on ending for ever, so the bound follows the size of the table."""
        most = max(_LEAST_ENDED, _ENDED_PER_ARM * arms, len(self.ended))
        return RetiredIds(self.hashes, np.concatenate([self.ended, hashes])[-most:]) if len(hashes) else self

    def without(self, hashed: np.uint64) -> "RetiredIds":
        # `searchsorted` lets go of Python's global lock for an instant, and a loop of such calls starves other threads.
        if bisect_left(self._sorted, hashed) == bisect_right(self._sorted, hashed):
            return self
        return RetiredIds(*(each[each != hashed] for each in (self.hashes, self.ended)))


class _RetiredArm(NamedTuple):
    sums: Sums  # of one arm, as they were at `tick`
    features: Floats
    values: Values | Literal[0]  # as in the table
    tick: int


@dataclass(frozen=True, eq=False)
class RetiredSums:
    """The sums of the arms that were last retired or evicted, without their ids. It is immutable.

    Raw sums hold under every prior, and forgetting is applied when they are read. At the bound, the oldest arm is
    dropped, and only `counts` still includes it.
    """

    width: int
    arms: tuple[_RetiredArm, ...] = ()
    counts: Floats = field(default_factory=lambda: np.zeros(COUNTS))

    def including(
        self, sums: Sums, features: Floats, values: Table, tick: int, arms: Ints | None = None
    ) -> "RetiredSums":
        """Returns these with copies of all arms of `sums`, or only of `arms`. One that was never shown is left out."""
        arms = sums.shown() if arms is None else arms[sums.totals[arms, IMPRESSIONS] > 0]
        most = min(max(_KEPT_NUMBERS // self.width**2, 2), _KEPT_ARMS)
        new = [_RetiredArm(sums[arm], features[arm][0], values[arm][0], tick) for arm in arms[-most:, None]]
        counts = counts_of(Sums(sums.moments[:0], sums.totals[arms]), features[arms])
        return RetiredSums(self.width, (*self.arms, *new)[-most:], self.counts + counts)

    @property
    def values(self) -> Table:
        return strings([arm.values for arm in self.arms])

    def encoded_by(self, encoder: ArmEncoder) -> "RetiredSums":
        values = [arm.values or trimmed(arm.features) for arm in self.arms]
        encoded = zip(self.arms, encoder(values), values, strict=True)
        return replace(self, arms=tuple(arm._replace(features=row, values=each or 0) for arm, row, each in encoded))

    def table(self, tick: int, feature_count: int) -> tuple[Sums, Floats]:
        """Returns the arms' sums, decayed to `tick`, and their first `feature_count` features."""
        sums, features = Sums.zeros(len(self.arms), self.width), np.zeros((len(self.arms), feature_count))
        for row, arm in enumerate(self.arms):
            sums[row : row + 1], features[row, : len(arm.features)] = arm.sums, arm.features[:feature_count]
            if tick > arm.tick:
                sums[row : row + 1].decay(DECAY_PER_TICK ** (tick - arm.tick))
        return sums, features
