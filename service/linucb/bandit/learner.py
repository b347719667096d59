"""Learns impressions without Kafka, with the weights that the service would give them."""

from collections.abc import Sequence

import numpy as np

from linucb.bandit.arrays import Floats, Ints
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.forgetting import DECAY_PER_TICK
from linucb.bandit.model.outliers import OutlierLimit
from linucb.bandit.model.prior_fit import fit_prior, is_fit_due
from linucb.bandit.model.statistics import DECAYING
from linucb.settings.policy import Policy


def position_weights(policy: Policy, slots: Ints) -> Floats:
    """Returns the weight of each slot, which is the probability that a reader sees it."""
    return np.array(policy.position_weights or [1.0]).take(slots, mode="clip")


class Learner:
    """Teaches a table for `Bandit`, `train` and `evaluate`, which call `weighted` on the features, then `learn`."""

    def __init__(self, arms: Arms, policy: Policy, outlier_factor: float) -> None:
        self._arms, self._policy = arms, policy
        self._outliers = OutlierLimit(arms, policy, outlier_factor)
        self.fit_if_due()

    def fit_if_due(self) -> None:
        """Gives the table a new prior when the service would. `learn` calls it, and so should a change of features."""
        if is_fit_due(self._arms, self._policy):
            self._arms.prior = fit_prior(self._arms, self._policy)

    def weighted(self, X: Floats, slots: Ints | None) -> Floats:
        """Returns the features to learn: outliers are scaled down, and each row by how often its slot is seen."""
        if (scales := self._outliers.scales(X)) is not None:
            X = X * scales[:, None]
        if slots is not None and self._policy.position_weights:
            X = X * position_weights(self._policy, slots)[:, None]
        return X

    def learn(
        self, ids: Sequence[str], X: Floats, amounts: Floats, shown_seconds: Floats | None, now_seconds: float = 0
    ) -> None:
        """Learns the rows. Under forgetting, it first moves the clock to the latest time and decays `amounts` to it."""
        if shown_seconds is not None and (half_life := self._policy.half_life_seconds):
            if len(X) or now_seconds:
                self._arms.advance(self._arms.clock.at(float(shown_seconds.max(initial=now_seconds)), half_life))
            ticks = self._arms.clock.ticks_since(shown_seconds, half_life)
            amounts[:, DECAYING] *= DECAY_PER_TICK ** ticks[:, None]
        self._arms.learn(ids, X, amounts)
        self.fit_if_due()
