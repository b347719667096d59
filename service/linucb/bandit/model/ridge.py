"""Ridge regression: solves each arm's sums for its weights, in float64."""

import math
from functools import lru_cache

import numpy as np

from linucb.bandit.arrays import Floats, Ints, blocks, with_rows
from linucb.bandit.model import woodbury
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.hybrid import with_shared_weights
from linucb.bandit.model.inverse import inverse_root
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.prior_fit import fit_prior, lacks_prior
from linucb.bandit.model.statistics import DECAYING, IMPRESSIONS, Sums
from linucb.settings.policy import GreedyPolicy, Policy

_AUTO_ALPHA = 1.5


class Solver:
    """Holds `theta`, `M` and `alpha` for a table of arms, as of the last `refresh`. Index -1 is a blank arm.

    Under `l2 = "auto"`, `prior` is the table's. If the table has sums and no prior, making a solver fits one, which
    stands in until the table gets its own.
    """

    def __init__(self, arms: Arms, policy: Policy) -> None:
        self.arms, self.policy, d = arms, policy, arms.layout.width
        self._tables_prior, self.prior = arms.prior, None
        if policy.l2 == "auto":
            self.prior = fit_prior(arms, policy) if lacks_prior(arms, policy) else arms.prior or Prior.initial(d)
        self.theta, self.M, self.alpha = np.zeros((0, d)), np.zeros((0, d, d)), 0.0
        self._own_theta, self._W = (
            self.theta,
            self.M,
        )  # the same arrays, unless the textbook's hybrid model adds to them
        self._tables_revision = self.revision = 0
        self.solved_at = np.zeros(0, np.int64)  # the solver's own revision, for each arm

    def refresh(self) -> None:
        """Solves the arms that have changed since the last call, or all of them if the table has a new prior."""
        arms, policy = self.arms, self.policy
        if self.prior and arms.prior is not self._tables_prior:
            self._tables_prior, self.prior, self._tables_revision = arms.prior, arms.prior or self.prior, 0
        if (since := self._tables_revision) == arms.revision:
            return
        self._tables_revision, self.revision = arms.revision, self.revision + 1
        self._make_room(is_afresh=not since)
        changed = (arms.changed_at > since).nonzero()[0]
        self.solved_at[changed] = self.revision
        # Blank arms are copies of one another, so that they tie exactly.
        is_blank = arms.sums.totals[changed, IMPRESSIONS] == 0
        if self.prior and self.prior.is_hybrid and not isinstance(policy, GreedyPolicy):
            is_blank &= ~arms.features[changed].any(axis=1)
        if len(blank := changed[is_blank]):
            self._own_theta[blank], self._W[blank] = self._own_theta[-1], self._W[-1]
        unsolved = self._update_by_rows(changed[~is_blank], since)
        for block in blocks(len(unsolved), self.M[0].size // 2, least=8):
            self._solve(unsolved[block])
        if policy.model == "hybrid" and policy.l2 != "auto":
            self.theta[changed], self.M[changed] = self._own_theta[changed], self._W[changed]
            shared = with_shared_weights(arms, self._own_theta, self._W, policy.l2, policy.shared_l2 or policy.l2)
            for some, theta, M in shared:
                self.theta[some], self.M[some], self.solved_at[some] = theta, M, self.revision
        if policy.alpha != "auto":
            self.alpha = policy.alpha
        else:
            self.alpha = policy.gain * (self.prior.alpha if self.prior else _auto_alpha(arms.sums))

    def _make_room(self, *, is_afresh: bool) -> None:
        """Lengthens the arrays with the table, and makes every row past the last arm a blank arm."""
        rows, spare = len(self.arms.ids), slice(len(self.arms), None)
        if len(self.M) == rows and not is_afresh:
            return
        self.theta, self.M = with_rows(self.theta, rows), with_rows(self.M, rows)
        self.solved_at = with_rows(self.solved_at, rows)
        if self.policy.model == "hybrid" and not self.prior:
            self._own_theta, self._W = with_rows(self._own_theta, rows), with_rows(self._W, rows)
        else:
            self._own_theta, self._W = self.theta, self.M
        self._solve(np.array([-1]))
        if isinstance(self.policy, GreedyPolicy):
            self._own_theta[-1] = 0  # the prior's mean would let an arm that was never shown beat the known ones
        self.theta[spare] = self._own_theta[spare] = self._own_theta[-1].copy()
        self.M[spare] = self._W[spare] = self._W[-1].copy()

    def _solve(self, arms: Ints) -> None:
        sums = self.arms.sums[arms]
        theta, self._W[arms] = _solved(sums.S, *self._equations(sums, arms))
        self._own_theta[arms] = self._in_values(theta)

    def _update_by_rows(self, changed: Ints, since: int) -> Ints:
        """Updates the arms for which Woodbury works, and returns the rest of `changed`."""
        if not since or not (recent := self.arms.recent.since(since)):
            return changed
        rest = []
        for arm in changed.tolist():
            sums, theta = self.arms.sums[arm : arm + 1], None
            if arm in recent:
                P, b = self._equations(sums, np.array([arm]))
                theta = woodbury.update(self._W[arm], *recent[arm], sums.S[0], P[0], b[0])
            if theta is None:
                rest.append(arm)
            else:
                self._own_theta[arm] = self._in_values(theta)
        return np.array(rest, np.int64)

    def _equations(self, sums: Sums, arms: Ints) -> tuple[Floats, Floats]:
        """Returns P and b of the equations (S + P) theta = b."""
        if not self.prior:
            return _textbook_equations(sums, self.policy)
        P, pull = self.prior.terms(self.arms.features[arms])
        return P, self.policy.gain * (sums.c + pull)

    def _in_values(self, theta: Floats) -> Floats:
        """Under a prior, the value of a miss is added to all arms alike, and so changes no choice."""
        return theta + self.policy.no_click_value * self.prior.constant if self.prior else theta


def solve(sums: Sums, policy: Policy) -> tuple[Floats, Floats]:
    """Returns `theta` and `M` of the textbook's disjoint model. `policy.l2` must be a number."""
    return _solved(sums.S, *_textbook_equations(sums, policy))


def _solved(S: Floats, P: Floats, b: Floats) -> tuple[Floats, Floats]:
    R = inverse_root(S, P)
    Rt = R.mT.copy()
    return np.matvec(Rt, np.matvec(R, b)), Rt @ R


def _textbook_equations(sums: Sums, policy: Policy) -> tuple[Floats, Floats]:
    return _penalty(float(policy.l2), sums.s.shape[1]), policy.no_click_value * sums.s + policy.gain * sums.c


@lru_cache(maxsize=4)
def _penalty(l2: float, width: int) -> Floats:
    return l2 * np.eye(width)[None]


def _auto_alpha(sums: Sums) -> float:
    # One imagined click and one imagined miss keep it from starting at zero.
    weight, reward, square = (np.ones(len(sums.totals)) @ sums.totals)[DECAYING].tolist()
    mean = (reward + 1) / (weight + 2)
    variance = max((square + 1) / (weight + 2) - mean * mean, 0)
    return _AUTO_ALPHA * math.sqrt(variance)
