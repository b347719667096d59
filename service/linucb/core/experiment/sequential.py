"""Estimates the lift, with an interval that holds however often someone looks at it.

The estimate is Mantel and Haenszel's ratio of rates, which compares the groups only within a period. Its variance comes
from a jackknife over the buckets. That variance shrinks the clicks to *effective* clicks, which are as many independent
ones as would tell as much. The interval holds every lift under which the split of those clicks between the groups stays
within Robbins's normal-mixture boundary (Howard, Ramdas, McAuliffe and Sekhon, 2021).

`counts` has the axes period, group (holdout, then bandit), bucket and measure. Any axes before those are kept.
"""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Mask

CONTEXTS, CLICKS, REWARD = MEASURES = range(3)
FEWEST_BUCKETS = 30  # in each group; fewer cannot tell how much users differ
SMALLEST_LIFT = 0.02  # that a forecast of traffic is made for

_ALPHA, _MISMATCH_ALPHA = 0.05, 0.001
_LIFT_PRECISION = 1 / 0.2**2  # of the mixture; the boundary is tightest where lifts of about 20% are found
_MISMATCH_PRECISION = 100.0
_LEAST_DISPERSION = 0.1
_BISECTIONS = 40
_GROWTH = np.geomspace(1, 1e12, 2000)


class Evidence(NamedTuple):
    """All that the lift and its interval depend on. The ratio of the groups' rewards is `scale * bandit / holdout`."""

    holdout: Floats  # effective clicks
    bandit: Floats
    scale: Floats
    has_enough_users: Mask

    def lift(self) -> Floats:
        """Returns the relative lift, which is not finite while the holdout has no click."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.scale * self.bandit / self.holdout - 1

    def interval(self) -> tuple[Floats, Floats]:
        """Returns the 95% confidence sequence of the lift. It reaches -1 or infinity where clicks are too few."""
        low, high = (np.where(self.has_enough_users, self._furthest_part(end), end) for end in (0.0, 1.0))
        with np.errstate(divide="ignore"):
            return self.scale * low / (1 - low) - 1, self.scale * high / (1 - high) - 1

    def growth_for_verdict(self) -> float:
        """Returns by what factor the evidence must grow to leave out a lift of 0, if the estimate stays as it is."""
        excess, variance = self._score(1 / (1 + self.scale))
        excess = np.maximum(np.abs(excess), SMALLEST_LIFT * variance)
        is_found = (_GROWTH * excess) ** 2 > _squared_boundary(_GROWTH * variance, _LIFT_PRECISION, _ALPHA)
        return float(_GROWTH[is_found].min(initial=_GROWTH[-1]))

    def _score(self, part: Floats) -> tuple[Floats, Floats]:
        """Returns the bandit's excess of clicks and its variance, were the bandit due this part of all clicks."""
        clicks = self.holdout + self.bandit
        return self.bandit - clicks * part, clicks * part * (1 - part)

    def _is_plausible(self, part: Floats) -> Mask:
        excess, variance = self._score(part)
        return excess**2 <= _squared_boundary(variance, _LIFT_PRECISION, _ALPHA)

    def _furthest_part(self, end: float) -> Floats:
        """Returns the plausible part that is nearest to `end`."""
        inside = _ratio(self.bandit, self.holdout + self.bandit)
        outside = np.full_like(inside, end)
        for _ in range(_BISECTIONS):
            is_inside = self._is_plausible(middle := (inside + outside) / 2)
            inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
        return outside


def evidence_of(counts: Floats) -> Evidence:
    totals = counts.sum(axis=-2, keepdims=True)
    is_compared = (totals[..., CONTEXTS] > 0).all(axis=-2, keepdims=True)
    contexts, clicks = ((totals[..., each] * is_compared).sum(axis=(-3, -1)) for each in (CONTEXTS, CLICKS))
    has_clicks = clicks > 0
    rewards = weighted(totals, REWARD) * has_clicks[..., None]

    rest = totals - counts
    rates = _ratio(weighted(rest, REWARD), weighted(rest, CONTEXTS))
    dispersion = _dispersion(_ratio(rates * weighted(totals, CONTEXTS), rewards), clicks)
    # Clicks are never taken to vary less than independent ones would.
    least = np.maximum(1 - _ratio(clicks.sum(axis=-1), contexts.sum(axis=-1)), _LEAST_DISPERSION)
    effective = clicks / np.maximum(dispersion, least)[..., None]

    # A group without clicks is taken to earn as much for a click as the other.
    worth = np.where(has_clicks.all(axis=-1, keepdims=True), _ratio(rewards[..., 0], clicks), _ratio(1.0, contexts))
    scale = _ratio(worth[..., 1], worth[..., 0])
    buckets = ((counts[..., CONTEXTS] > 0) & is_compared).any(axis=-3).sum(axis=-1).min(axis=-1)
    return Evidence(effective[..., 0], effective[..., 1], np.where(scale > 0, scale, 1), buckets >= FEWEST_BUCKETS)


def _dispersion(jackknifed: Floats, clicks: Floats) -> Floats:
    """Returns the variance as a multiple of Poisson's. `jackknifed` is each group's relative mean without a bucket.

    A small group that has missed the largest amounts has both a low mean and a low variance. So the result is no less
    than the groups' pooled dispersion, which the larger group dominates.
    """
    others = jackknifed.shape[-1] - 1
    of_ratio = _ratio(np.diff(jackknifed, axis=-2)[..., 0, :].var(axis=-1) * others, _ratio(1.0, clicks).sum(axis=-1))
    pooled = _ratio((jackknifed.var(axis=-1) * others * clicks**2).sum(axis=-1), clicks.sum(axis=-1))
    dispersion: Floats = np.maximum(of_ratio, pooled)
    return dispersion


def weighted(counts: Floats, measure: int) -> Floats:
    """Sums a measure over the periods, each weighted so that both groups have equally many contexts in it."""
    contexts = counts[..., CONTEXTS].clip(0)
    others = contexts[..., ::-1, :] * (contexts > 0)
    total: Floats = (counts[..., measure] * _ratio(others, contexts.sum(axis=-2, keepdims=True))).sum(axis=-3)
    return total


def is_mismatched(counts: Floats, shares: Floats) -> Mask:
    """Returns for each period whether its groups' sizes are further from its share than chance explains."""
    holdout, everyone = counts[..., 0, :, CONTEXTS], counts[..., CONTEXTS].sum(axis=-2)
    excess = holdout - shares[:, None] * everyone
    # The second estimate covers a small holdout that has missed all the heaviest users.
    variance = np.maximum(excess.var(axis=-1), shares * (1 - shares) * everyone.var(axis=-1)) * counts.shape[-2]
    is_off: Mask = excess.sum(axis=-1) ** 2 > _squared_boundary(variance, _MISMATCH_PRECISION, _MISMATCH_ALPHA)
    return is_off


def _squared_boundary(variance: Floats, precision: float, alpha: float) -> Floats:
    """A sum of independent terms with this variance so far ever crosses the boundary with probability `alpha`."""
    boundary: Floats = (variance + precision) * (np.log1p(variance / precision) - 2 * np.log(alpha))
    return boundary


def _ratio(above: Floats | float, below: Floats) -> Floats:
    """Divides, and gives 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)
