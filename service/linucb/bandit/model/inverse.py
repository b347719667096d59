"""Inverts many positive definite matrices at once, through their Cholesky factors."""

from typing import cast

import numpy as np

from linucb.bandit.arrays import Floats

_BLOCKWISE_ABOVE = 1024  # numbers


def inverse_root(S: Floats, P: Floats) -> Floats:
    """Returns R such that RᵀR = (S + P)⁻¹. P is positive definite, and holds one matrix for all or one for each."""
    try:
        return _inverse_of_lower(cast(Floats, np.linalg.cholesky(S + P)))
    except np.linalg.LinAlgError:
        if len(S) > 1:
            halves = (np.array_split(each, 2) for each in np.broadcast_arrays(S, P))
            return np.concatenate(list(map(inverse_root, *halves)))
        # Rounding in the sums of huge, collinear features has made S more negative than P makes up for.
        whitening = _inverse_of_lower(cast(Floats, np.linalg.cholesky(P)))
        values, vectors = np.linalg.eigh(whitening @ S @ whitening.mT)
        root: Floats = vectors.mT / np.sqrt(values.clip(0) + 1)[:, :, None] @ whitening
        return root


def _inverse_of_lower(L: Floats) -> Floats:
    """Inverts lower triangles in place, in ever larger blocks. NumPy has no triangular solver, and `inv` is slow."""
    k, d, _ = L.shape
    if k * d * d <= _BLOCKWISE_ABOVE:
        return cast(Floats, np.linalg.inv(L))
    diagonal = np.einsum("kii->ki", L)
    np.reciprocal(diagonal, out=diagonal)
    for half in (2**level for level in range((d - 1).bit_length())):
        pairs = d // (2 * half)
        whole = pairs * 2 * half
        _join_halves(np.einsum("kpipj->kpij", L[:, :whole, :whole].reshape(k, pairs, 2 * half, pairs, 2 * half)), half)
        if d - whole > half:
            _join_halves(L[:, whole:, whole:], half)
    return L


def _join_halves(T: Floats, half: int) -> None:
    """Finishes inverting triangles whose two diagonal blocks are inverted already."""
    corner = T[..., half:, :half]
    np.negative(T[..., half:, half:] @ (corner @ T[..., :half, :half]), out=corner)
