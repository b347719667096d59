"""Computes replay, IPS, self-normalised IPS and doubly robust estimates from running sums.

For a row with reward r, which the logged policy showed with propensity μ and the judged one would with π,
and with w = π / μ and a predicted reward q:

    replay = Σ π r / Σ π      ips = Σ w r / n      snips = Σ w r / Σ w      dr = Σ (E_π q + w (r − q)) / n

Each is a ratio of two sums. The sums of the products of all terms, event by event, therefore give the
variance of any estimate, and the correlation of any two.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Strings, with_rows
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.ridge import solve
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.select.ranking import with_random_share
from linucb.offline.evaluation.intervals import Interval, gamma_interval, ratio_interval
from linucb.offline.evaluation.replay import Play
from linucb.offline.evaluation.rounds import Round
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy

# The terms that are summed for each policy: 1, w, w r, the term of dr, π and π r.
ROWS, WEIGHT, WEIGHTED, ROBUST, MATCH, MATCHED = range(6)
TERMS = 6
# Each estimator's numerator and denominator, and the term that says how much a row counts.
_RATIOS = {
    "replay": (MATCHED, MATCH, MATCH),
    "ips": (WEIGHTED, ROWS, WEIGHT),
    "snips": (WEIGHTED, WEIGHT, WEIGHT),
    "dr": (ROBUST, ROWS, WEIGHT),
}
_Z = NormalDist().inv_cdf(0.975)
_L2 = 20.0  # clicks are rare, and a noisy prediction adds more variance than it removes


class Estimate(NamedTuple):
    """A mean reward with its 95% interval. The three are NaN if no row showed what the policy chose."""

    value: float
    low: float
    high: float
    effective_sample_size: float


UNKNOWN = Estimate(math.nan, math.nan, math.nan, 0.0)
UNKNOWN_LIFT = Interval(math.nan, math.nan, math.nan)


class RewardModel:
    """Predicts q by a ridge regression for each arm. It learns only from earlier rounds, so it adds no bias."""

    def __init__(self, layout: Layout) -> None:
        self._table = Arms(layout)
        self._theta = np.zeros((1, layout.width))
        self._rows, self._total, self._mean = 0, 0.0, 0.0

    def learn(self, round_: Round) -> None:
        batch = round_.batch
        self._table.learn(batch.arms.tolist(), batch.X, amounts_of(1.0, batch.rewards))
        self._rows, self._total = self._rows + len(batch), self._total + float(batch.rewards.sum())
        self._mean = self._total / self._rows
        shown = np.unique(self._table.find(batch.arms.tolist()))
        centred = Policy(l2=_L2, no_click_value=-self._mean, click_value=1 - self._mean)
        self._theta = with_rows(self._theta, len(self._table.ids))
        self._theta[shown] = solve(self._table.sums[shown], centred)[0]

    def predict(self, arms: Strings, X: Floats) -> Floats:
        predictions: Floats = self._mean + np.vecdot(X, self._theta[self._table.find(arms.tolist())])
        return predictions

    def predict_random(self, round_: Round, catalogue: Sequence[str]) -> Floats:
        """Returns each row's mean prediction over the arms that it had to choose from."""
        X, find = round_.batch.X, self._table.find
        totals: Floats = X @ self._theta[find(catalogue)].sum(axis=0)
        for row, arms in round_.offered.items():
            totals[row] = (self._theta[find(arms)] * round_.offered_features.get(row, X[row])).sum()
        return self._mean + totals / round_.arm_counts


def terms_of(round_: Round, plays: Sequence[Play], model: RewardModel, catalogue: Sequence[str]) -> Floats:
    """Returns each row's terms in the shape (rows, policies, TERMS), with the logged policy first.

    All terms are 0 for a row that is not judged.
    """
    r = round_.batch.rewards
    terms = np.ones((len(r), 1 + len(plays), TERMS))
    terms[:, 0, [WEIGHTED, ROBUST, MATCHED]] = r[:, None]
    surprise, at_random = r - model.predict(round_.batch.arms, round_.batch.X), model.predict_random(round_, catalogue)
    for own, play in zip(terms.swapaxes(0, 1)[1:], plays, strict=True):
        assert round_.propensities is not None  # without them, no policy plays
        w = play.propensities / round_.propensities
        expected = with_random_share(model.predict(play.arms, play.X), at_random, play.epsilon)
        own[:, WEIGHT:] = np.column_stack([w, w * r, expected + w * surprise, play.propensities, play.propensities * r])
    terms[~round_.is_judged] = 0
    return terms


class Tally:
    """Keeps the running sums of every policy's terms, and derives estimates and comparisons from them."""

    def __init__(self, policies: int) -> None:
        self.sums = np.zeros((policies, TERMS))
        self._squares, self._largest = np.zeros((2, policies, TERMS))
        self._products = np.zeros((policies * TERMS, policies * TERMS))
        self._top = 0.0  # the largest reward

    def add(self, round_: Round, terms: Floats) -> None:
        by_event = np.add.reduceat(terms.reshape(len(terms), -1), round_.starts)
        self.sums += terms.sum(axis=0)
        self._squares += (terms * terms).sum(axis=0)
        self._largest = np.maximum(self._largest, terms.max(axis=0))
        self._products += by_event.T @ by_event
        self._top = max(self._top, float(terms[:, 0, WEIGHTED].max()))

    def effective(self, policy: int, term: int) -> float:
        """Returns the effective sample size of a term, (Σ t)² / Σ t²."""
        return float(self.sums[policy, term] ** 2 / (self._squares[policy, term] or 1))

    def estimate(self, policy: int, name: str) -> Estimate:
        rows = _RATIOS[name][2]
        if not self.sums[policy, rows]:
            return UNKNOWN
        return Estimate(*self._interval(policy, name, _Z), self.effective(policy, rows))

    def lift(self, policy: int, other: int, z: float) -> Interval:
        """Returns how much more `policy` earns than `other` by snips, where 0.25 is 25% more.

        The interval is paired: the chance that the two estimates share, as they read the same rows, cancels out.
        """
        if not (self.sums[policy, WEIGHT] and self.sums[other, WEIGHTED]):
            return UNKNOWN_LIFT
        one, two = (self._ratio(each, WEIGHTED, WEIGHT)[1] for each in (policy, other))
        correlation = float(one @ self._products @ two) / (self._error(one) * self._error(two) or math.inf)
        ratio = ratio_interval(self._interval(policy, "snips", z), self._interval(other, "snips", z), correlation)
        return Interval(*(each - 1 for each in ratio))

    def lift_error(self, policy: int) -> float:
        """Returns the standard error to plan with for the lift over the logged policy.

        It takes rewards to be unrelated to weights, so it does not depend on which heavy rows happened to be clicked.
        """
        rows, weights = self.sums[policy, [ROWS, WEIGHT]]
        disagreement = abs(self._squares[policy, WEIGHT] - 2 * weights + rows) / rows  # the mean of (w − 1)²
        return math.sqrt(disagreement / max(self.effective(0, WEIGHTED), 1))

    def mean_weight(self, policy: int) -> tuple[float, float]:
        """Returns the mean of w and its standard error. It is 1 if the log covers all that the policy chooses."""
        value, slopes = self._ratio(policy, WEIGHT, ROWS)
        return value, self._error(slopes)

    def _interval(self, policy: int, name: str, z: float) -> Interval:
        above, below, rows = _RATIOS[name]
        value, slopes = self._ratio(policy, above, below)
        heaviest = float(self._largest[policy, rows] / self.sums[policy, below])
        # One more of the heaviest rows may have the top reward, or none. Under dr, it loses what was predicted for it.
        top, expected = self._top or 1.0, max(value, self._ratio(0, WEIGHTED, ROWS)[0] * (name == "dr"))
        interval = gamma_interval(value, self._error(slopes) ** 2, heaviest * expected, heaviest * top, z)
        return interval._replace(high=min(interval.high, max(top, value)))

    def _ratio(self, policy: int, above: int, below: int) -> tuple[float, Floats]:
        """Returns a ratio of two sums, and its gradient with respect to all the sums."""
        total = float(self.sums[policy, below]) or math.nan
        value, slopes = float(self.sums[policy, above]) / total, np.zeros_like(self.sums)
        slopes[policy, [above, below]] = 1 / total, -value / total
        return value, slopes.ravel()

    def _error(self, slopes: Floats) -> float:
        return math.sqrt(abs(slopes @ self._products @ slopes))
