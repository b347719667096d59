"""Bounds the model's memory by limiting the number of arms, and chooses the arms to evict."""

import numpy as np

from linucb.bandit.arrays import Ints
from linucb.bandit.model.arms import Arms, is_listed

_ARM_BYTES = 2**29


def arm_limit_for(width: int) -> int:
    """Returns the most arms that the catalogue may have. The same limit applies separately to the arms outside it."""
    return min(max(_ARM_BYTES // (18 * width**2 + 1024), 256), 2**17)


def arms_to_evict(arms: Arms, used_at: Ints, limit: int) -> Ints:
    """If the arms outside the catalogue exceed the limit, returns the least recently used, leaving 90% of it."""
    spare = np.flatnonzero(~is_listed(arms.status[: len(arms)]))
    excess = len(spare) - limit * 9 // 10 if len(spare) > limit else 0
    return spare[used_at[spare].argsort(kind="stable")[:excess]]
