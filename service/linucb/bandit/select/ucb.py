"""Upper confidence bounds in float64, of every context for the same arms or of each context for its own."""

from collections.abc import Callable
from itertools import pairwise
from typing import cast

import numpy as np

from linucb.bandit.arrays import Array, Floats, Ints, blocks, grouped, triangle
from linucb.bandit.model.ridge import Solver

# A Python step for each arm costs as much as fetching this many matrix entries pair by pair.
_STEP_COST = 1500
_PACKED_FROM = 48  # contexts


def upper_bounds(mean: Array | float, variance: Array, alpha: float) -> Array:
    """Returns mean + alpha·sqrt(variance), in the memory of `variance`."""
    # Rounding can make a variance slightly negative, so its absolute value is used.
    np.sqrt(np.abs(variance, out=variance), out=variance)
    if alpha != 1:
        np.multiply(variance, alpha, out=variance)
    np.add(variance, mean, out=variance)
    return variance


def packed_matrices(M: Array) -> Array:
    """Returns a row for each M, whose dot product with a column of `packed_squares` is xᵀ M x."""
    k, d, _ = M.shape
    i, j = triangle(d)
    packed = M.reshape(k, d * d).take(i * d + j, axis=1)
    packed *= np.where(i == j, 1, 2).astype(M.dtype)
    return cast(Array, packed)


def packed_squares(Xt: Array) -> Array:
    """Returns the upper triangle of x xᵀ for each column x."""
    d, n = Xt.shape
    squares, end = np.empty((d * (d + 1) // 2, n), Xt.dtype), 0
    for i in range(d):
        np.multiply(Xt[i], Xt[i:], squares[end : (end := end + d - i)])
    return cast(Array, squares)


def scorer(theta: Floats, M: Floats, alpha: float, contexts: int) -> Callable[[Floats], Floats]:
    """Returns a function from any part of that many contexts to its (n, k) scores, laid out by arm.

    xᵀ M x is the dot product of x xᵀ with M, so all arms take one matrix product, which packing halves.
    """
    k, d = theta.shape
    if k * 2 <= d or (d > 16 and contexts * 16 <= d * d):  # forming x xᵀ would cost more than it saves
        return lambda X: upper_bounds(theta @ X.T, np.vecdot(X @ M, X), alpha).T
    if contexts < _PACKED_FROM:
        flat = M.reshape(k, d * d)
        return lambda X: upper_bounds(theta @ X.T, flat @ (X.T[:, None] * X.T).reshape(d * d, len(X)), alpha).T
    packed = packed_matrices(M)
    return lambda X: upper_bounds(theta @ X.T, packed @ packed_squares(X.T.copy()), alpha).T


def score_pairs(X: Floats, rows: Ints, arms: Ints, solver: Solver) -> Floats:
    """Returns the score of `X[rows[i]]` for `arms[i]`, at a cost that does not depend on the catalogue."""
    return upper_bounds(*mean_and_variance(X, rows, arms, solver), solver.alpha)


def mean_and_variance(X: Floats, rows: Ints, arms: Ints, solver: Solver) -> tuple[Floats, Floats]:
    theta, M = solver.theta, solver.M
    mean, variance = np.empty(len(arms)), np.empty(len(arms))
    if len(arms) * M[0].size < min(len(arms), len(M)) * _STEP_COST / 4 or len(arms) == 1:
        for block in blocks(len(arms), M[0].size):
            x = X.take(rows[block], axis=0)
            mean[block] = np.vecdot(x, theta.take(arms[block], axis=0))
            variance[block] = np.vecdot(x, (x[:, None] @ M.take(arms[block], axis=0))[:, 0])
        return mean, variance
    order, _, bounds = grouped(arms)
    for block in blocks(len(order), X.shape[1]):
        pairs = order[block]
        x, own = X.take(rows[pairs], axis=0), arms[pairs]
        inside = bounds[bounds.searchsorted(block.start, "right") : bounds.searchsorted(block.start + len(pairs))]
        Mx = np.empty_like(x)
        for start, end in pairwise([0, *(inside - block.start).tolist(), len(pairs)]):
            x[start:end].dot(M[own[start]], Mx[start:end])
        mean[pairs], variance[pairs] = np.vecdot(x, theta.take(own, axis=0)), np.vecdot(x, Mx)
    return mean, variance
