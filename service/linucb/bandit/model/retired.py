"""The retired arms that a full table has dropped. Only their ids' hashes are kept, so that they stay retired."""

import numpy as np

from linucb.bandit.arrays import Hashes, Mask

MAX_RETIRED = 2**20


class RetiredIds:
    """An immutable set of hashes, oldest first. Past `MAX_RETIRED`, the oldest are forgotten."""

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
