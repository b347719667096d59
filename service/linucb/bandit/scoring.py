"""Scores in float64: of every context against the same arms, or of each context against its own."""

from itertools import pairwise

import numpy as np

from linucb.bandit.arrays import Floats, Ints, blocks, grouped, runs
from linucb.bandit.solving import Solution

# A Python step for each arm costs as much as fetching this many matrix entries pair by pair.
_STEP_COST = 1500


def score_all(X: Floats, theta: Floats, M: Floats, alpha: float) -> Floats:
    """(n, k) scores, stored by arm, which makes comparing the arms quick.

    xᵀ M x is the dot product of x xᵀ with M, so all arms take one matrix product.
    """
    Xt = X.T.copy()
    if len(M) * 8 <= len(Xt):  # for few arms, forming x xᵀ would cost more than it saves
        return _score(theta @ Xt, np.vecdot(X @ M, X), alpha).T
    outer = (Xt[:, None] * Xt).reshape(-1, len(X))
    return _score(theta @ Xt, M.reshape(len(M), len(outer)) @ outer, alpha).T


def score_pairs(X: Floats, rows: Ints, arms: Ints, solution: Solution) -> Floats:
    """The score of `X[rows[i]]` for `arms[i]`, at a cost that does not depend on the catalogue."""
    return _score(*mean_and_variance(X, rows, arms, solution), solution.alpha)


def mean_and_variance(X: Floats, rows: Ints, arms: Ints, solution: Solution) -> tuple[Floats, Floats]:
    theta, M = solution.theta, solution.M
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
