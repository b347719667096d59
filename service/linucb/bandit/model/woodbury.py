"""Moves a wide arm's inverse by a few new rows (Woodbury), which is several times cheaper than solving afresh.

Nothing rests on the rows being all that changed, or on rounding errors staying small. The result is tried against
the sums, and stands only if it solves them as closely as a fresh inverse would.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

import numpy as np

from linucb.bandit.arrays import Floats, Ints
from linucb.bandit.model.statistics import Rows

FROM_WIDTH = 80  # narrower arms are solved faster together than nudged one by one
_TOLERANCE = 1e-15

Observations = list[tuple[Floats, Floats]]  # features, and a weight for each row


def by_arm(additions: Iterable[tuple[Ints, Rows]]) -> dict[int, Observations]:
    lessons = defaultdict(list)
    for arms, (X, order, weights, bounds) in additions:
        for arm, (start, end) in zip(arms.tolist(), pairwise(bounds.tolist()), strict=True):
            lessons[arm].append((X[order[start:end]], weights[start:end]))
    return lessons


def nudged(M: Floats, lessons: Observations, S: Floats, l2: float, b: Floats) -> Floats | None:
    """Changes `M` in place. Returns theta, or None if the arm must be solved afresh."""
    X, w = lessons[0] if len(lessons) == 1 else map(np.concatenate, zip(*lessons, strict=True))
    if 2 * len(X) > len(M):
        return None
    P = X @ M
    try:
        M -= P.T @ (np.linalg.inv(np.eye(len(X)) + w[:, None] * (P @ X.T)) * w @ P)
    except np.linalg.LinAlgError:
        return None
    probe = _probe(len(M))
    y, theta = M @ probe, M @ b
    residual = probe - S @ y - l2 * y
    if not np.sqrt(residual @ residual) <= _TOLERANCE * (S.trace() + l2 * len(M)) * np.sqrt(y @ y):
        return None
    refined: Floats = theta + M @ (b - S @ theta - l2 * theta)
    return refined


@cache
def _probe(width: int) -> Floats:
    return np.random.default_rng(0).normal(size=width)
