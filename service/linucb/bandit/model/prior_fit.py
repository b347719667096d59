"""Fits the prior to the sums of the live and the retired arms, and says when the next fit is due.

A fit works on standardised columns, so it does not depend on the scale of any feature.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from linucb.bandit.arrays import Floats, Ints
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.posterior import Posterior, Sample, posterior_of
from linucb.bandit.model.prior import Prior, standardised
from linucb.bandit.model.statistics import CLICKS, DECAYING, IMPRESSIONS, WEIGHT, Sums, counts_of
from linucb.settings.policy import Policy

_GROWTH = 0.2  # a fit is due when a count has changed by this share of what the last fit saw

# The constants of `_exploration`.
_EXPLORATION, _LEAST_EXPLORATION, _LONG_LIFE_CLICKS = 3.0, 1.2, 100

# First guesses at variances, in units of the squared mean reward.
_ARM_VARIANCE = 0.3  # between arms: of their level, and of the effect of all columns together
_MEAN_LEVEL_VARIANCE, _MEAN_SLOPE_VARIANCE = 10.0, 0.3  # of the typical arm
_FEATURE_LEVEL_VARIANCE, _FEATURE_SLOPE_VARIANCE = 0.1, 0.4  # of the effect of all arm features together

# How many well-measured arms each guess counts for.
_GUESS_WEIGHT, _POOL_WEIGHT = 2.0, 1.0

# Bounds on memory and work.
_SAMPLED_ARMS, _SAMPLED_NUMBERS = 2**15, 2**22
_CATCH_UP_ROUNDS, _CATCH_UP_WORK = 6, 2**32  # the rounds, times the matrices, times d³, stay within this


def lacks_prior(arms: Arms, policy: Policy) -> bool:
    """Returns whether the policy needs a prior, and the table has learned something but has none for that model."""
    has_one = arms.prior is not None and arms.prior.is_hybrid == (policy.model == "hybrid")
    return policy.l2 == "auto" and not has_one and bool(_counts(arms).any())


def is_fit_due(arms: Arms, policy: Policy) -> bool:
    """Returns whether the table lacks a prior, or has changed enough since its fit. It reads every arm's totals."""
    if policy.l2 != "auto" or arms.prior is None:
        return lacks_prior(arms, policy)
    return lacks_prior(arms, policy) or bool((abs(_counts(arms) - arms.prior.counts) >= arms.prior.steps).any())


def fit_prior(arms: Arms, policy: Policy) -> Prior:
    """Returns the next prior. It changes nothing and draws nothing at random, so any thread may call it on a copy."""
    previous, is_hybrid = arms.prior or Prior.initial(arms.layout.width), policy.model == "hybrid"
    sums, (old_sums, old_features) = arms.sums, arms.retired_sums.table(arms.clock.tick, arms.features.shape[1])
    pooled = Sums(_total(sums.moments, old_sums.moments), _total(sums.totals, old_sums.totals))
    # Under forgetting only the remembered share of the past counts, so fits keep coming at a steady pace.
    seen = counts_of(sums, arms.features) + counts_of(old_sums, old_features)
    seen[:2] *= pooled.totals[0, WEIGHT] / max(pooled.totals[0, IMPRESSIONS], 1)
    scheduled = replace(previous, counts=_counts(arms), steps=np.maximum(_GROWTH * seen, 1), is_hybrid=is_hybrid)
    if pooled.totals[0, WEIGHT] < 0.5 or not (pooled.S[0].diagonal() > 0).any() or not seen[2]:
        return scheduled

    shown = sums.shown()
    features = np.concatenate([arms.features[shown], old_features])[:, : None if is_hybrid else 0]
    columns, (mean, noise), (centres, gains) = (
        _Columns.of(pooled),
        _mean_and_variance(pooled),
        _feature_scales(features),
    )
    picked = _evenly_spaced(len(features), max(len(columns.sizes), len(centres) + 2))
    live, old = shown[picked[picked < len(shown)]], picked[picked >= len(shown)] - len(shown)
    S, c = np.concatenate([sums.S[live], old_sums.S[old]]), np.concatenate([sums.c[live], old_sums.c[old]])
    V = standardised(features[picked], centres, gains)
    sample = Sample(S / np.outer(columns.sizes, columns.sizes), c / columns.sizes, V, columns.T, noise)
    axes = np.eye(V.shape[1])
    if not sample.is_joint:  # along these axes, the rows of B do err almost independently
        axes[1:, 1:] = np.linalg.eigh(V[:, 1:].T @ V[:, 1:])[1]

    is_leap = scheduled.counts[0] > 2 * (previous.counts[0] + previous.steps[0])
    fitted = _fitted(scheduled, sample._replace(V=V @ axes), columns, mean**2 / noise, is_leap, seen[1] / len(features))
    return replace(
        fitted,
        feature_centres=centres,
        feature_gains=gains,
        feature_axes=axes @ fitted.feature_axes,
        mean_context=pooled.s[0] / pooled.totals[0, WEIGHT],
    )


def _fitted(previous: Prior, sample: Sample, columns: "_Columns", unit: float, is_leap: bool, clicks: float) -> Prior:
    """Estimates the variances and the means. `unit` is the squared mean reward over σ², and `clicks` is per arm."""
    (k, m), d = sample.V.shape, len(columns.sizes)
    guesses = unit * _guesses(sample.V, columns)
    is_warm = previous.spreads.shape == guesses.shape and previous.spreads.min() > 0
    spreads = unit * previous.spreads if is_warm else guesses
    # One round a fit follows data that grow by the schedule. A first fit, or one after a leap, takes several.
    rounds = 1 if is_warm and not is_leap else min(max(_CATCH_UP_WORK // ((k + m) * d**3), 1), _CATCH_UP_ROUNDS)
    for _ in range(rounds):
        lam, posterior = spreads[0], posterior_of(sample, spreads[0], spreads[1:])
        spreads = _next_spreads(posterior, lam, guesses, sample.noise)

    L = posterior.L
    diagonal, left, right = _factored_root(L, np.sqrt(lam[1:]) / columns.deviations)
    rotation = L.T @ (np.diag(diagonal) + left @ right)  # from weights whitened by L to weights whitened by Z
    # B's covariance is kept only as variances, along Z's columns and the principal axes of v.
    by_group = (posterior.Sigma @ rotation * rotation).sum(axis=3)
    covariances = np.einsum("gh,gpqj->gphqj", np.eye(len(by_group)), by_group).reshape(m, m, d)
    axes = np.linalg.eigh(covariances.sum(axis=2))[1]
    return replace(
        previous,
        diagonal=columns.sizes * diagonal,
        left=columns.sizes[:, None] * left,
        right=right,
        means=axes.T @ posterior.B @ posterior.F.T @ rotation,
        variances=np.einsum("pqj,pr,qr->rj", covariances, axes, axes, optimize=m > 8).clip(0),
        feature_axes=axes,
        constant=columns.T[0] / columns.sizes,
        influence=np.sqrt(sample.noise * np.vecdot(L, L)) * columns.deviations * columns.varying,
        spreads=spreads / unit,
        alpha=_exploration(posterior.Gamma.trace() / k, clicks) * math.sqrt(sample.noise),
    )


def _counts(arms: Arms) -> Floats:
    return counts_of(arms.sums, arms.features) + arms.retired_sums.counts


def _total(live: Floats, retired: Floats) -> Floats:
    total: Floats = live.sum(axis=0, keepdims=True) + retired.sum(axis=0)
    return total


class _Columns(NamedTuple):
    """Standardises contexts: `T (x / sizes)` is a level of about 1, then each column centred and scaled.

    The level is the combination of columns that is closest to constant, so a list needs no intercept of its own.
    """

    sizes: Floats  # the root mean square of each column
    deviations: Floats  # of each column around the level, over its size; never zero
    varying: Floats  # near 1 for a column that varies, and near 0 for one that is constant or was never seen
    T: Floats  # (d + 1, d)

    @classmethod
    def of(cls, pooled: Sums) -> Self:
        weight = pooled.totals[0, WEIGHT]
        squares = pooled.S[0].diagonal() / weight
        seen, identity = squares > 0, np.eye(len(squares))
        sizes = np.sqrt(np.where(seen, squares, np.median(squares[seen])))
        P, mean = pooled.S[0] / weight / np.outer(sizes, sizes), pooled.s[0] / weight / sizes
        level = np.linalg.solve(P + 1e-6 * identity, mean)
        centred = identity - np.outer(mean, level)
        variances = np.vecdot(centred @ P, centred).clip(0)
        deviations = np.sqrt(np.where(seen, variances, 1) + 1 / weight + 1e-6)
        return cls(sizes, deviations, variances / deviations**2, np.vstack([level, centred / deviations[:, None]]))


def _next_spreads(posterior: Posterior, lam: Floats, guesses: Floats, noise: float) -> Floats:
    """Does a round of MacKay's fixed point: a variance is the sum of squared estimates over the number measured.

    Each is drawn towards the same ratio over all variances of its kind, and that towards the first guess.
    """
    Ft = posterior.F.T
    squares = np.vstack([lam**2 * np.vecdot(Ft @ posterior.D, Ft), posterior.B**2 / noise])
    measured = np.vstack([lam * np.vecdot(Ft @ posterior.Gamma, Ft), posterior.B_measured]).clip(0)
    spreads = guesses.copy()
    spreads[0, 0] = (squares[0, 0] + _GUESS_WEIGHT * guesses[0, 0]) / (measured[0, 0] + _GUESS_WEIGHT)
    for kind in (np.s_[0, 1:], np.s_[1, 1:], np.s_[2:, :1], np.s_[2:, 1:]):
        pool = (squares[kind].sum() + _GUESS_WEIGHT * guesses[kind]) / (measured[kind].sum() + _GUESS_WEIGHT)
        spreads[kind] = (squares[kind] + _POOL_WEIGHT * pool) / (measured[kind] + _POOL_WEIGHT)
    return spreads


def _exploration(weights_measured: float, clicks: float) -> float:
    """Returns `alpha` in standard deviations of the reward, from the average arm's measured weights and its clicks.

    It falls with the first, because varied contexts explore by themselves. It rises without bound with the second, so
    that among arms that stay, one that began unluckily is tried again.
    """
    patience = max(math.log1p(max(clicks, 0)) / math.log(_LONG_LIFE_CLICKS), 1)
    return max(_EXPLORATION * patience / math.sqrt(1 + max(weights_measured, 0)), _LEAST_EXPLORATION)


def _guesses(V: Floats, columns: _Columns) -> Floats:
    """Returns first guesses at λ and τ. Slopes share theirs, so that more columns do not mean a wider prior."""
    guesses = np.empty((V.shape[1] + 1, len(columns.T)))
    guesses[0] = _ARM_VARIANCE
    guesses[1, 0], guesses[1, 1:] = _MEAN_LEVEL_VARIANCE, _MEAN_SLOPE_VARIANCE
    guesses[2:, 0], guesses[2:, 1:] = _FEATURE_LEVEL_VARIANCE, _FEATURE_SLOPE_VARIANCE
    guesses[2:] /= max((V[:, 1:] ** 2).sum() / len(V), 0.25)
    guesses[:, 1:] /= max(columns.varying.sum(), 1)
    return guesses


def _mean_and_variance(pooled: Sums) -> tuple[float, float]:
    """Returns the rewards' mean and variance. An imagined miss and an imagined click keep both from zero."""
    weight, reward, square = pooled.totals[0, DECAYING].tolist()
    click = square / reward if min(reward, square) > 0 and pooled.totals[0, CLICKS] > 0 else 1.0
    mean = (max(reward, 0) + click) / (weight + 2)
    return mean, max((square + click**2) / (weight + 2) - mean**2, 1e-3 * mean**2)


def _feature_scales(features: Floats) -> tuple[Floats, Floats]:
    """Returns the centre and the gain of each arm feature, or none if no arm has features."""
    given = features[features.any(axis=1)]
    if not len(given):
        return np.zeros(0), np.zeros(0)
    centres = given.mean(axis=0)
    reach = np.abs(given - centres).max(axis=0)
    return centres, np.divide(1, reach, out=np.zeros_like(reach), where=reach > 1e-9 * np.abs(centres))


def _factored_root(L: Floats, scales: Floats) -> tuple[Floats, Floats, Floats]:
    """Returns `diagonal`, `left` and `right` for a matrix `L Lᵀ` that is `diag(scales²)` plus a matrix of rank two."""
    scaled = L / scales[:, None]
    values, vectors = np.linalg.eigh(scaled @ scaled.T)
    values, vectors = values[[0, -1]], vectors[:, [0, -1]]
    return 1 / scales, vectors * (values.clip(1e-12) ** -0.5 - 1) / scales[:, None], vectors.T


def _evenly_spaced(arms: int, width: int) -> Ints:
    """Picks evenly spaced arms. Picking those with the most impressions would make the typical arm look too good."""
    size = min(arms, _SAMPLED_ARMS, max(_SAMPLED_NUMBERS // width**2, 6))
    return np.arange(size) * arms // size
