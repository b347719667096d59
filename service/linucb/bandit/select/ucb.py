"""Scores in float64: of every context against the same arms, or of each context against its own."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from linucb.bandit.arrays import Floats, Ints, blocks, grouped, runs, triangle
from linucb.bandit.model.ridge import Solver

# A Python step for each arm costs as much as fetching this many matrix entries pair by pair.
_STEP_COST = 1500
_PACKED_FROM = 48  # contexts


def scorer(theta: Floats, M: Floats, alpha: float, contexts: int) -> Callable[[Floats], Floats]:
    """A function from some of that many contexts to their (n, k) scores, stored by arm for quick comparing.

    xᵀ M x is the dot product of x xᵀ with M, so all arms take one matrix product. For many contexts, it pays
    to pack the upper triangles and halve it.
    """
    k, d = theta.shape
    if k * 2 <= d or (d > 16 and contexts * 16 <= d * d):  # forming x xᵀ would cost more than it saves
        return lambda X: _score(theta @ X.T, np.vecdot(X @ M, X), alpha).T
    entries = M.reshape(k, d * d)
    if contexts < _PACKED_FROM:
        i, j = np.divmod(np.arange(d * d), d)
    else:
        i, j = triangle(d)
        entries = entries.take(i * d + j, axis=1) * (1.0 + (i != j))

    def score(X: Floats) -> Floats:
        Xt = X.T.copy()
        outer = Xt.take(i, axis=0)
        outer *= Xt.take(j, axis=0)
        return _score(theta @ Xt, entries @ outer, alpha).T

    return score


def score_pairs(X: Floats, rows: Ints, arms: Ints, solver: Solver) -> Floats:
    """The score of `X[rows[i]]` for `arms[i]`, at a cost that does not depend on the catalogue."""
    return _score(*mean_and_variance(X, rows, arms, solver), solver.alpha)


def mean_and_variance(X: Floats, rows: Ints, arms: Ints, solver: Solver) -> tuple[Floats, Floats]:
    theta, M = solver.theta, solver.M
    mean, variance = np.empty(len(arms)), np.empty(len(arms))
    if len(arms) * M[0].size < min(len(arms), len(M)) * _STEP_COST / 4 or len(arms) == 1:
        for block in blocks(len(arms), M[0].size):
            x = X.take(rows[block], axis=0)
            mean[block] = np.vecdot(x, theta.take(arms[block], axis=0))
            variance[block] = np.vecdot(x, (x[:, None] @ M.take(arms[block], axis=0))[:, 0])
        return mean, variance
    order, distinct, bounds = grouped(arms)
    for some, run, inside in runs(bounds, X.shape[1]):
        pairs = order[run]
        x = X.take(rows[pairs], axis=0)
        Mx = np.empty_like(x)
        for arm, (start, end) in zip(distinct[some].tolist(), pairwise(inside.tolist()), strict=True):
            x[start:end].dot(M[arm], Mx[start:end])
        mean[pairs], variance[pairs] = np.vecdot(x, theta.take(arms[pairs], axis=0)), np.vecdot(x, Mx)
    return mean, variance


def _score(mean: Floats, variance: Floats, alpha: float) -> Floats:
    # Rounding can leave a variance just below zero, and its size is then as good a guess as zero.
    bonus = np.sqrt(np.abs(variance, out=variance), out=variance)
    bonus *= alpha
    bonus += mean
    return bonus
