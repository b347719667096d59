"""Bounds the model's memory by limiting the number of arms, and chooses the arms to evict."""

import numpy as np

from linucb.bandit.arrays import Ints
from linucb.bandit.model.arms import Arms, is_listed

_ARM_BYTES = 2**29


def arm_limit_for(width: int) -> int:
    """Returns the limit, which holds for the catalogue and again for all other arms together."""
    return min(max(_ARM_BYTES // (18 * width**2 + 1024), 256), 2**17)


def arms_to_evict(arms: Arms, used_at: Ints, limit: int) -> Ints:
    """Returns the least recently used arms outside the catalogue, a tenth of them, once they exceed the limit."""
    spare = np.flatnonzero(~is_listed(arms.status[: len(arms)]))
    excess = len(spare) - limit * 9 // 10 if len(spare) > limit else 0
    return spare[used_at[spare].argsort(kind="stable")[:excess]]
