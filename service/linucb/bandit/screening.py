"""Upper bounds on scores, in float32, which is twice as fast as float64.

A bound is never below the float64 score, so an arm whose bound is under another arm's exact score cannot
win. A float32 dot product of m terms errs by at most about m·2⁻²⁴ times the sum of their magnitudes. For
xᵀ M x that sum is at most Σᵢ xᵢ² Σⱼ |Mᵢⱼ|, so the error is covered by adding to the diagonal of M.
"""

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Singles
from linucb.bandit.solving import Solution

_ROUNDING = 2.0**-24 * 1.1
_SPARE_ROUNDINGS = 12  # of the inputs, the square root and the final sum
_UNDERFLOW = 1e-12


class Screen:
    """Float32 copies of the weights of some arms, kept in step with a solution."""

    def __init__(self, solution: Solution, arms: Ints) -> None:
        self._solution, self._arms = solution, arms
        d = solution.theta.shape[1]
        i, j = np.triu_indices(d)
        self._triangle = i * d + j
        self._multiplicity = np.where(i == j, 1, 2).astype(np.float32)
        self._diagonal = (i == j).nonzero()[0]
        self._theta = np.empty((len(arms), d), np.float32)
        self._M = np.empty((len(arms), len(i)), np.float32)
        self._largest_theta = 0.0
        self._revision = -1

    def bounds(self, X: Floats) -> tuple[Singles, Floats]:
        """(n, k) bounds, and a slack for each context that must be added to its row."""
        self._refresh()
        n, d = X.shape
        Xt = X.T.astype(np.float32, order="C")
        scaled = Xt * np.float32(self._solution.alpha)
        outer = np.empty((len(self._triangle), n), np.float32)
        for i, start in enumerate(self._diagonal.tolist()):
            np.multiply(scaled[i], scaled[i:], outer[start : start + d - i])
        with np.errstate(over="ignore", invalid="ignore"):
            bounds = outer.T @ self._M.T
            np.sqrt(bounds, out=bounds)
            bounds += Xt.T @ self._theta.T
        lengths = np.sqrt(np.einsum("nd,nd->n", X, X))
        return bounds, lengths * (self._largest_theta * (d + _SPARE_ROUNDINGS) * _ROUNDING) + _UNDERFLOW

    def _refresh(self) -> None:
        solution = self._solution
        if self._revision == solution.revision:
            return
        stale = (solution.solved_at[self._arms] > self._revision).nonzero()[0]
        self._revision = solution.revision
        M = solution.M[self._arms[stale]].astype(np.float32)
        d = M.shape[1]
        packed = M.reshape(len(M), d * d).take(self._triangle, axis=1)
        packed *= self._multiplicity
        magnitudes = (np.abs(M, out=M).reshape(-1, d) @ np.ones(d, np.float32)).reshape(-1, d)
        packed[:, self._diagonal] += magnitudes * ((len(self._triangle) + _SPARE_ROUNDINGS) * _ROUNDING)
        self._M[stale], self._theta[stale] = packed, solution.theta[self._arms[stale]]
        self._largest_theta = float(np.sqrt(np.einsum("kd,kd->k", self._theta, self._theta, dtype=float).max()))
