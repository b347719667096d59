"""What the arms' sums say about B, the typical weights, when the prior's variances are given.

It is the inner step of `prior_fit`. Λ = Tᵀ diag(λ) T = L Lᵀ, each entry of B has the variance σ² τ, and L⁻¹θ is called
whitened. With every arm's own weights integrated out, and C = (vᵀ ⊗ I) Σ (v ⊗ I) for each arm:

    H = I − (I + S)⁻¹      y = (I + S)⁻¹ c      Σ = (diag(1/τ) + Σₐ v vᵀ ⊗ H)⁻¹      vec B = Σ · Σₐ v ⊗ y
    δ = y − H Bᵀv          Γ = Σₐ (H − H C H)
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.bandit.model.inverse import inverse_root

_MOST_JOINT = 1200  # entries of B whose covariance is inverted as one matrix
_MOST_ITERATIONS = 100


class Sample(NamedTuple):
    """The arms of one fit, with each column divided by its size."""

    S: Floats
    c: Floats
    V: Floats
    T: Floats
    noise: float  # σ²

    @property
    def is_joint(self) -> bool:
        """Whether Σ is small enough to invert whole. Otherwise the rows of B are taken to err independently."""
        return len(self.V.T) * len(self.T) <= _MOST_JOINT


class Posterior(NamedTuple):
    L: Floats
    F: Floats  # L⁻¹ Tᵀ, which whitens weights on standardised columns
    B: Floats  # (m, d + 1), on standardised columns
    B_measured: Floats  # the share of each entry's prior variance that the data have removed
    Sigma: Floats  # (groups, rows, rows, d, d): the covariance, over σ², within each group of whitened rows of B
    D: Floats  # Σₐ δ δᵀ / σ², where δ is how far an arm's whitened estimate lies from its expectation
    Gamma: Floats  # what D is expected to be if Λ is right


def posterior_of(sample: Sample, lam: Floats, tau: Floats) -> Posterior:
    (k, d), V = sample.c.shape, sample.V
    groups, rows = (1, len(tau)) if sample.is_joint else (len(tau), 1)
    L = cast(Floats, np.linalg.qr(np.sqrt(lam)[:, None] * sample.T, mode="r")).T
    W = _inverse_of_one_plus(L.T @ sample.S @ L)
    H, y, F = np.eye(d) - W, np.matvec(W, sample.c @ L), cast(Floats, np.linalg.solve(L, sample.T.T))
    squares = (V.reshape(k, groups, rows, 1) * V.reshape(k, groups, 1, rows)).reshape(k, -1)
    J = F.T @ (squares.T @ H.reshape(k, d * d)).reshape(groups, rows, rows, d, d) @ F
    scales = np.sqrt(tau).reshape(groups, -1, 1)
    Sigma = _inverse_of_one_plus(J.swapaxes(2, 3).reshape(groups, rows * (d + 1), -1) * scales * scales.mT)
    measured = (1 - np.einsum("gii->gi", Sigma)).clip(0).reshape(tau.shape)
    Sigma *= scales * scales.mT
    B = _conjugate_gradients(
        lambda B: B / tau + V.T @ np.matvec(H, V @ (B @ F.T)) @ F,
        V.T @ y @ F,
        lambda residual: np.matvec(Sigma, residual.reshape(groups, -1)).reshape(tau.shape),
    )
    whitened = F @ Sigma.reshape(groups, rows, d + 1, rows, d + 1).swapaxes(2, 3) @ F.T
    delta = y - np.matvec(H, V @ (B @ F.T))
    C = (squares @ whitened.reshape(-1, d * d)).reshape(k, d, d)
    return Posterior(L, F, B, measured, whitened, delta.T @ delta / sample.noise, (H - H @ C @ H).sum(axis=0))


def _inverse_of_one_plus(S: Floats) -> Floats:
    R = inverse_root(S, np.eye(S.shape[1])[None])
    return R.mT @ R


def _conjugate_gradients(times: Callable[[Floats], Floats], b: Floats, guess: Callable[[Floats], Floats]) -> Floats:
    """Solves `times(x) = b`. `guess` is the preconditioner, and where it is exact, one step does it."""
    x, residual, direction = np.zeros_like(b), b, guess(b)
    size = first_size = np.vdot(residual, direction)
    for _ in range(_MOST_ITERATIONS):
        product = times(direction)
        if size <= 1e-14 * first_size or (curvature := np.vdot(direction, product)) <= 0:
            break
        x, residual = x + size / curvature * direction, residual - size / curvature * product
        guessed = guess(residual)
        last_size, size = size, np.vdot(residual, guessed)
        direction = guessed + size / last_size * direction
    return x
