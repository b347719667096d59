"""Updates a wide arm's inverse by a few new rows (the Woodbury identity), which is cheaper than inverting afresh.

Nothing rests on the rows being all that changed, or on rounding errors staying small. The result is checked against
the sums, and is kept only if it solves them as closely as a fresh inverse would.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from linucb.bandit.arrays import Floats, Ints

FROM_WIDTH = 80  # narrower arms are inverted faster together than updated one by one
_TOLERANCE = 1e-15
_KEPT_BATCHES, _KEPT_NUMBERS = 8, 2**19


@dataclass(frozen=True)
class RecentRows:
    """The last few batches of rows that a table of wide arms has learned."""

    _batches: tuple[tuple[int, Ints, Floats, Floats], ...] = ()

    def including(self, revision: int, arms: Ints, X: Floats, weights: Floats) -> "RecentRows":
        if X.shape[1] < FROM_WIDTH or X.size > _KEPT_NUMBERS:
            return self
        return RecentRows((*self._batches, (revision, arms, X.copy(), weights.copy()))[-_KEPT_BATCHES:])

    def since(self, revision: int) -> dict[int, tuple[Floats, Floats]]:
        """Returns the later rows and their weights, for each arm that has few enough for an update to pay."""
        if not (batches := [batch[1:] for batch in self._batches if batch[0] > revision]):
            return {}
        arms, X, weights = map(np.concatenate, zip(*batches, strict=True))
        rows = {arm: (arms == arm).nonzero()[0] for arm in set(arms.tolist())}
        return {arm: (X[own], weights[own]) for arm, own in rows.items() if 2 * len(own) <= X.shape[1]}


def update(M: Floats, X: Floats, weights: Floats, S: Floats, P: Floats, b: Floats) -> Floats | None:
    """Updates M = (S + P)⁻¹ in place for the rows `X`. Returns M b, or None if the arm must be solved afresh."""
    G = X @ M
    try:
        M -= G.T @ (np.linalg.inv(np.eye(len(X)) + weights[:, None] * (G @ X.T)) * weights @ G)
    except np.linalg.LinAlgError:
        return None
    # Each column is measured in its own scale, so that large ones cannot hide the errors of small ones.
    scales = np.sqrt(np.abs(S.diagonal() + P.diagonal()))
    probe = _probe(len(M)) * scales
    y, theta = M @ probe, M @ b
    if not np.linalg.norm((probe - S @ y - P @ y) / scales) <= _TOLERANCE * len(M) * np.linalg.norm(y * scales):
        return None
    refined: Floats = theta + M @ (b - S @ theta - P @ theta)
    return refined


@cache
def _probe(width: int) -> Floats:
    return np.random.default_rng(0).normal(size=width)
