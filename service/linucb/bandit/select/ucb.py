"""Upper confidence bounds in float64, of every context for the same arms or of each context for its own."""

from collections.abc import Callable
from itertools import pairwise
from typing import cast

import numpy as np

from linucb.bandit.arrays import Array, Floats, Ints, blocks, grouped, triangle
from linucb.bandit.model.ridge import Solver

# A Python step for each arm costs as much as fetching this many matrix entries pair by pair.
_STEP_COST = 1500
_MANY_CONTEXTS = 48
_FEW_PAIRS = 4  # one in so many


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


class PackedScorer:
    """Scores contexts for all of some arms, from a copy of their matrices that has a row for each pair of columns.

    xᵀ M x is the dot product of x xᵀ with M, so all arms take one matrix product. Named features are mostly zeros, so
    contexts that are alike need only a few of its rows.
    """

    def __init__(self, solver: Solver, arms: Ints) -> None:
        self._solver, self._arms, self._revision = solver, arms, -1
        d = solver.theta.shape[1]
        self._theta, self._M = np.empty((len(arms), d)), np.empty((len(triangle(d)[0]), len(arms)))

    def refresh(self) -> None:
        solver = self._solver
        if self._revision != solver.revision:
            stale = (solver.solved_at[self._arms] > self._revision).nonzero()[0]
            self._revision, arms = solver.revision, self._arms[stale]
            self._theta[stale], self._M[:, stale] = solver.theta[arms], packed_matrices(solver.M[arms]).T

    def __call__(self, X: Floats) -> Floats:
        """Returns the (n, k) scores."""
        self.refresh()
        solver, skips_zeros = self._solver, is_sparse(X)
        if len(X) >= _MANY_CONTEXTS and not skips_zeros:
            return upper_bounds(self._theta @ X.T, self._M.T @ packed_squares(X.T.copy()), solver.alpha).T
        (i, j), M = triangle(X.shape[1]), self._M
        if skips_zeros:
            pairs = _used_together(X)[i, j].nonzero()[0]
            i, j, M = i[pairs], j[pairs], M.take(pairs, axis=0)
        return upper_bounds(X @ self._theta.T, (X.take(i, axis=1) * X.take(j, axis=1)) @ M, solver.alpha)


def sparse_scores(solver: Solver, arms: Ints, X: Floats) -> Floats:
    """Returns the (n, k) scores for a model too large to copy, from only those entries of M that the contexts use."""
    columns = np.flatnonzero(X.any(axis=0))
    i, j = (columns[each] for each in np.triu(_used_together(X[:, columns])).nonzero())
    entries = solver.M.reshape(len(solver.M), -1)[arms[:, None], i * X.shape[1] + j]
    variances = (X[:, i] * X[:, j] * np.where(i == j, 1, 2)) @ entries.T
    return upper_bounds(X[:, columns] @ solver.theta[arms[:, None], columns].T, variances, solver.alpha)


def uses_few_pairs(X: Floats) -> bool:
    """Returns whether these contexts together use so little of M that `sparse_scores` beats reading all of it."""
    return bool(_FEW_PAIRS * np.count_nonzero(_used_together(X[:, X.any(axis=0)])) <= X.shape[1] ** 2)


def _used_together(X: Floats) -> Floats:
    """Returns a matrix that is zero for each pair of columns that no context has both of."""
    sizes = np.abs(X)
    return sizes.T @ sizes


def is_sparse(X: Floats) -> bool:
    """Returns whether the first few contexts are mostly zeros."""
    sample = X[:_MANY_CONTEXTS]
    return 2 * int(np.count_nonzero(sample)) < sample.size


def alike_together(X: Floats) -> Ints:
    """Returns an order in which neighbouring contexts have their zeros in much the same columns."""
    return np.lexsort(np.packbits(X != 0, axis=1).T[::-1])


def scorer(theta: Floats, M: Floats, alpha: float, contexts: int) -> Callable[[Floats], Floats]:
    """Returns a function from any part of that many contexts to its (n, k) scores, for a model too large to copy."""
    k, d = theta.shape
    if k * 2 <= d or contexts < max(_MANY_CONTEXTS, d * d // 16):  # forming x xᵀ would cost more than it saves
        return lambda X: upper_bounds(theta @ X.T, np.vecdot(X @ M, X), alpha).T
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
