"""Ridge regression: solves each arm's sums for its weights, in float64."""

import math

import numpy as np

from linucb.bandit.arrays import Floats, Ints, blocks, with_rows
from linucb.bandit.model import woodbury
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.inverse import inverse_root
from linucb.bandit.model.statistics import DECAYING, IMPRESSIONS, Sums
from linucb.settings.policy import Policy

_AUTO_ALPHA = 1.5


class Solver:
    """Holds `theta`, `M` and `alpha` for a table of arms, as of the last `refresh`. Index -1 is a blank arm."""

    def __init__(self, arms: Arms, policy: Policy) -> None:
        self.arms, self.policy = arms, policy
        self.theta = np.zeros((0, arms.layout.width))
        self.M = np.zeros((0, arms.layout.width, arms.layout.width))
        self._own_theta, self._W = self.theta, self.M  # of each arm alone; the same arrays unless the model is hybrid
        self.alpha = 0.0
        self.revision = 0
        self.solved_at = np.zeros(0, np.int64)

    def refresh(self) -> None:
        """Solves the arms that have changed since the last call."""
        arms, policy = self.arms, self.policy
        if self.revision == arms.revision:
            return
        self._make_room()
        changed = (arms.changed_at > self.revision).nonzero()[0]
        since, self.revision = self.revision, arms.revision
        self.solved_at[changed] = self.revision
        unsolved = self._update_by_rows(changed, since)
        for block in blocks(len(unsolved), self.M[0].size // 2, least=8):
            some = unsolved[block]
            self._own_theta[some], self._W[some] = solve(arms.sums[some], policy)
        if policy.model == "hybrid":
            self.theta[changed], self.M[changed] = self._own_theta[changed], self._W[changed]
            self._share()
        self.alpha = _auto_alpha(arms.sums, policy) if policy.alpha == "auto" else policy.alpha

    def _make_room(self) -> None:
        had, rows = len(self.M), len(self.arms.ids)
        if had < rows:
            self.theta, self.M = with_rows(self.theta, rows), with_rows(self.M, rows)
            self.solved_at = with_rows(self.solved_at, rows)
            if self.policy.model == "hybrid":
                self._own_theta, self._W = with_rows(self._own_theta, rows), with_rows(self._W, rows)
            else:
                self._own_theta, self._W = self.theta, self.M
            self.M[had:] = self._W[had:] = np.eye(self.M.shape[1]) / self.policy.l2

    def _update_by_rows(self, changed: Ints, since: int) -> Ints:
        """Updates the arms for which Woodbury works, and returns the rest of `changed`."""
        sums, updated = self.arms.sums, []
        for arm, rows in self.arms.recent.since(since).items():
            if sums.totals[arm, IMPRESSIONS]:  # a blank arm is solved afresh, so that it ties exactly
                b = _targets(sums.s[arm], sums.c[arm], self.policy)
                if (theta := woodbury.update(self._W[arm], *rows, sums.S[arm], self.policy.l2, b)) is not None:
                    self._own_theta[arm] = theta
                    updated.append(arm)
        return np.delete(changed, changed.searchsorted(updated)) if updated else changed

    def _share(self) -> None:
        """Folds in the shared features v ⊗ x (Li et al. 2010, Algorithm 2). All arms that have features move.

        v is an arm's m features. With W = A⁻¹ and G = l2·W for each arm:

            Sigma = (shared_l2·I + Σ (v vᵀ) ⊗ (S G))⁻¹      beta = Sigma Σ v ⊗ (G b)
            L = vᵀ ⊗ G      theta = W b + L beta      M = W + L Sigma Lᵀ
        """
        V, l2 = self.arms.features, self.policy.l2
        sharing, m, d = np.count_nonzero(V, axis=1).nonzero()[0], V.shape[1], self.M.shape[1]
        if not len(sharing):
            return
        parts = [sharing[block] for block in blocks(len(sharing), d * d, least=m * m)]
        shared = np.zeros((m * m, d * d))
        for some in parts:
            shared += _squares(V[some]).T @ (self.arms.sums.S[some] @ self._W[some]).reshape(-1, d * d)
        shared = l2 * shared.reshape(m, m, d, d).swapaxes(1, 2).reshape(1, m * d, m * d)
        R = inverse_root(shared, self.policy.shared_l2 or l2)[0]
        Sigma = R.T @ R
        beta = (Sigma @ (l2 * V.T @ self._own_theta).ravel()).reshape(m, d)
        Sigma = Sigma.reshape(m, d, m, d).swapaxes(1, 2).reshape(m * m, d * d)
        for some in parts:
            W = self._W[some]
            G = l2 * W
            self.theta[some] = self._own_theta[some] + np.matvec(G, V[some] @ beta)
            self.M[some] = W + G @ (_squares(V[some]) @ Sigma).reshape(-1, d, d) @ G
        self.solved_at[sharing] = self.revision


def solve(sums: Sums, policy: Policy) -> tuple[Floats, Floats]:
    """Returns `theta` and `M` of the disjoint model."""
    b = _targets(sums.s, sums.c, policy)
    R = inverse_root(sums.S, policy.l2)
    Rt = R.mT.copy()
    return np.matvec(Rt, np.matvec(R, b)), Rt @ R


def _squares(V: Floats) -> Floats:
    """Returns v vᵀ for each row, flattened."""
    return (V[:, :, None] * V[:, None, :]).reshape(len(V), -1)


def _targets(s: Floats, c: Floats, policy: Policy) -> Floats:
    return policy.no_click_value * s + (policy.click_value - policy.no_click_value) * c


def _auto_alpha(sums: Sums, policy: Policy) -> float:
    # One imagined click and one imagined miss keep it from starting at zero.
    weight, reward, square = (np.ones(len(sums.totals)) @ sums.totals)[DECAYING].tolist()
    mean = (reward + 1) / (weight + 2)
    variance = max((square + 1) / (weight + 2) - mean * mean, 0)
    return _AUTO_ALPHA * (policy.click_value - policy.no_click_value) * math.sqrt(variance)
