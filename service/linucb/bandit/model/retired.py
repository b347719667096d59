"""What outlives an arm: its id's hash, so that it stays retired, and its sums, so that the prior still sees them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask
from linucb.bandit.model.forgetting import DECAY_PER_TICK
from linucb.bandit.model.statistics import COUNTS, IMPRESSIONS, Sums, counts_of

MAX_RETIRED = 2**20
_KEPT_ARMS, _KEPT_NUMBERS = 512, 2**20  # of sums


class RetiredIds:
    """An immutable set of the retired arms that a full table has dropped. Past `MAX_RETIRED`, the oldest go."""

    def __init__(self, hashes: Hashes | None = None) -> None:
        self.hashes: Hashes = np.zeros(0, np.uint64) if hashes is None else hashes[-MAX_RETIRED:]
        self._sorted = np.sort(self.hashes)

    def __len__(self) -> int:
        return len(self.hashes)

    def contains(self, hashes: Hashes) -> Mask:
        found: Mask = self._sorted.searchsorted(hashes, "right") > self._sorted.searchsorted(hashes)
        return found

    def including(self, hashes: Hashes) -> "RetiredIds":
        return RetiredIds(np.concatenate([self.hashes, hashes])) if len(hashes) else self

    def without(self, hashes: Hashes) -> "RetiredIds":
        return RetiredIds(self.hashes[~np.isin(self.hashes, hashes)]) if self.contains(hashes).any() else self


class _RetiredArm(NamedTuple):
    sums: Sums  # of one arm, as they were at `tick`
    features: Floats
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

    def including(self, sums: Sums, features: Floats, tick: int, arms: Ints | None = None) -> "RetiredSums":
        """Returns these with copies of all arms of `sums`, or only of `arms`. One that was never shown is left out."""
        arms = sums.shown() if arms is None else arms[sums.totals[arms, IMPRESSIONS] > 0]
        most = min(max(_KEPT_NUMBERS // self.width**2, 2), _KEPT_ARMS)
        new = [_RetiredArm(sums[arm], features[arm][0], tick) for arm in arms[-most:, None]]
        counts = counts_of(Sums(sums.moments[:0], sums.totals[arms]), features[arms])
        return RetiredSums(self.width, (*self.arms, *new)[-most:], self.counts + counts)

    def table(self, tick: int, feature_count: int) -> tuple[Sums, Floats]:
        """Returns the arms' sums, decayed to `tick`, and their first `feature_count` features."""
        sums, features = Sums.zeros(len(self.arms), self.width), np.zeros((len(self.arms), feature_count))
        for row, arm in enumerate(self.arms):
            sums[row : row + 1], features[row, : len(arm.features)] = arm.sums, arm.features[:feature_count]
            if tick > arm.tick:
                sums[row : row + 1].decay(DECAY_PER_TICK ** (tick - arm.tick))
        return sums, features
