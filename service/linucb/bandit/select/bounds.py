"""Upper bounds on scores, in float32, which is twice as fast as float64.

A bound is never below the float64 score, so an arm whose bound is under another arm's exact score cannot
win. A float32 dot product of m terms errs by at most about m·2⁻²⁴ times the sum of their magnitudes.
"""

from collections.abc import Iterator

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Singles, blocks, triangle
from linucb.bandit.model.ridge import Solver
from linucb.bandit.select.ucb import packed_matrices, packed_squares, upper_bounds

_ROUNDING = 2.0**-24 * 1.1
_SPARE_ROUNDINGS = 12  # of the inputs, the square root and the final sum
_UNDERFLOW = 1e-12
_SHIFT = 0.625  # c, as a share of the mean eigenvalue; any would be valid


class _Screen:
    """Holds float32 copies of some arms' weights, and renews them from the solver when they are used."""

    def __init__(self, solver: Solver, arms: Ints) -> None:
        self._solver, self._arms = solver, arms
        self._theta = np.empty((len(arms), solver.theta.shape[1]), np.float32)
        self._largest_theta = 0.0
        self._revision = -1

    def slack(self, X: Floats) -> Floats:
        """Returns what to add to each context's latest bounds, to cover the rounding of thetaᵀx."""
        for_unit_length = self._largest_theta * (X.shape[1] + _SPARE_ROUNDINGS) * _ROUNDING
        slack: Floats = np.sqrt(np.einsum("nd,nd->n", X, X)) * for_unit_length + _UNDERFLOW
        return slack

    def _stale(self) -> Iterator[tuple[Ints, Singles]]:
        """Renews theta, and yields the columns that have changed with their M, a few at a time."""
        solver = self._solver
        if self._revision == solver.revision:
            return
        stale = (solver.solved_at[self._arms] > self._revision).nonzero()[0]
        self._revision, self._theta[stale] = solver.revision, solver.theta[self._arms[stale]]
        self._largest_theta = float(np.sqrt(np.einsum("kd,kd->k", self._theta, self._theta, dtype=float).max()))
        for block in blocks(len(stale), solver.M[0].size):
            yield stale[block], solver.M[self._arms[stale[block]]].astype(np.float32)


class RoughScreen(_Screen):
    """Bounds by thetaᵀx + alpha·sqrt(λmax(M))·|x|, which is cheap, and close once an arm has seen varied contexts."""

    def __init__(self, solver: Solver, arms: Ints) -> None:
        super().__init__(solver, arms)
        self._weights = np.empty((len(arms), self._theta.shape[1] + 1), np.float32)

    def refresh(self) -> None:
        for columns, M in self._stale():
            self._weights[columns, :-1], self._weights[columns, -1] = self._theta[columns], _radii(M)

    def bounds(self, X: Floats) -> Singles:
        self.refresh()
        extended = np.empty((len(X), X.shape[1] + 1), np.float32)
        extended[:, :-1], extended[:, -1] = X, self._solver.alpha * np.sqrt(np.einsum("nd,nd->n", X, X))
        with np.errstate(over="ignore", invalid="ignore"):
            return extended @ self._weights.T


class FineScreen(_Screen):
    """The tight bound, which is the float32 score plus its worst rounding error.

    The terms of xᵀ M x sum to at most Σᵢ xᵢ² Σⱼ |Mᵢⱼ|, so that error can be added to M's diagonal.
    """

    def __init__(self, solver: Solver, arms: Ints) -> None:
        super().__init__(solver, arms)
        self._M = np.empty((len(arms), len(triangle(self._theta.shape[1])[0])), np.float32)

    def refresh(self) -> None:
        d = self._theta.shape[1]
        error = (self._M.shape[1] + _SPARE_ROUNDINGS) * _ROUNDING
        for columns, M in self._stale():
            np.einsum("kii->ki", M)[:] += (np.abs(M).reshape(-1, d) @ np.full(d, error, np.float32)).reshape(-1, d)
            self._M[columns] = packed_matrices(M)

    def bounds(self, X: Floats) -> Singles:
        self.refresh()
        n, d = X.shape
        bounds = np.empty((n, len(self._arms)), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for block in blocks(n, d * d // 8, least=256):
                Xt = X[block].T.astype(np.float32, order="C")
                squares = packed_squares(Xt * np.float32(self._solver.alpha))
                upper_bounds(Xt.T @ self._theta.T, np.matmul(squares.T, self._M.T, out=bounds[block]), 1.0)
        return bounds


def _radii(M: Singles) -> Floats:
    """Returns at least sqrt(λmax), from (λmax − c)⁸ ≤ Σ (λ − c)⁸ = |(M − c·I)⁴|². Finding λmax takes far longer."""
    k, d, _ = M.shape
    diagonal = np.einsum("kii->ki", M)
    scale = diagonal.mean(axis=1)
    M /= scale[:, None, None]
    diagonal -= _SHIFT
    square = M @ M
    fourth = (square @ square).reshape(k, -1)
    largest = _SHIFT + np.vecdot(fourth, fourth).astype(np.float64) ** (1 / 8)
    radii: Floats = np.sqrt(scale * largest) * (1 + 2 * (d + _SPARE_ROUNDINGS) ** 2 * _ROUNDING)
    return radii
