"""The textbook's hybrid model (Li et al. 2010, Algorithm 2), which a number for `l2` selects.

Arms share the weights of v ⊗ x, where v is an arm's m features. With W = A⁻¹ and G = l2·W for each arm:

    Sigma = (shared_l2·I + Σ (v vᵀ) ⊗ (S G))⁻¹      beta = Sigma Σ v ⊗ (G b)
    L = vᵀ ⊗ G      theta = W b + L beta      M = W + L Sigma Lᵀ
"""

from collections.abc import Iterator

import numpy as np

from linucb.bandit.arrays import Floats, Ints, blocks
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.inverse import inverse_root


def with_shared_weights(
    arms: Arms, own_theta: Floats, W: Floats, l2: float, shared_l2: float
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yields all arms that have features, a few at a time, with their `theta` and `M`. `own_theta` is W b."""
    V = arms.features
    sharing, m, d = np.count_nonzero(V, axis=1).nonzero()[0], V.shape[1], W.shape[1]
    if not len(sharing):
        return
    parts = [sharing[block] for block in blocks(len(sharing), d * d, least=m * m)]
    shared = sum(_squares(V[some]).T @ (l2 * arms.sums.S[some] @ W[some]).reshape(-1, d * d) for some in parts)
    shared = np.reshape(shared, (m, m, d, d)).swapaxes(1, 2).reshape(1, m * d, m * d)
    R = inverse_root(shared, np.diag(np.full(m * d, shared_l2))[None])[0]
    beta = (R @ (l2 * V.T @ own_theta).ravel() @ R).reshape(m, d)
    # Forming Sigma = RᵀR is half of all the work, and a few arms can do without it.
    is_few = 8 * len(sharing) < m * m
    Sigma = None if is_few else (R.T @ R).reshape(m, d, m, d).swapaxes(1, 2).reshape(m * m, d * d)
    for some in [sharing[block] for block in blocks(len(sharing), d * d, least=m)] if is_few else parts:
        if Sigma is None:
            Q = (V[some] @ R.reshape(m * d, m, d)).swapaxes(0, 1)
            covariance = Q.mT @ Q
        else:
            covariance = (_squares(V[some]) @ Sigma).reshape(-1, d, d)
        G = l2 * W[some]
        yield some, own_theta[some] + np.matvec(G, V[some] @ beta), W[some] + G @ covariance @ G


def _squares(V: Floats) -> Floats:
    """Returns v vᵀ for each row, flattened."""
    return (V[:, :, None] * V[:, None, :]).reshape(len(V), -1)
