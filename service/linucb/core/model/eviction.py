"""Bounds the model's memory by limiting the number of arms, and chooses the arms to evict."""

import sys

import numpy as np

from linucb.bandit.arrays import Ints
from linucb.bandit.model.arms import Arms

_ARM_BYTES = 2**29
ENDED_GRACE_MS = 86_400_000  # for its last clicks to arrive, and for an editor to extend it


def arm_limit_for(width: int) -> int:
    """Returns the most arms that the catalogue may have. The same limit applies separately to the arms outside it."""
    return min(max(_ARM_BYTES // (18 * width**2 + 1024), 256), 2**17)


def arms_to_evict(arms: Arms, used_at: Ints, limit: int, time_ms: int) -> Ints:
    """Returns the arms that ended long enough ago, and the least recently used ones if too many are not live.

    Evicting copies the table, so ended arms wait until they are a tenth of it, and an overflow leaves 90% of the limit.
    """
    if limit == sys.maxsize:  # a rollback keeps every arm in its place
        return np.zeros(0, np.int64)
    is_due = arms.has_ended(time_ms - ENDED_GRACE_MS)
    spare = np.flatnonzero(~(arms.is_live(time_ms) | is_due)[: len(arms)])
    due = np.flatnonzero(is_due)
    if len(spare) + len(due) <= limit:
        return due if 10 * len(due) >= len(arms) else due[:0]
    excess = max(len(spare) - limit * 9 // 10, 0)
    return np.concatenate([due, spare[used_at[spare].argsort(kind="stable")[:excess]]])
