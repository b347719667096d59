"""Fits a reduction to a log: principal components, or the clusters of Li et al. (2010), section 5.2.2.

The log streams past once, and the fit sees a uniform sample of it that has a fixed size.

    X  (n, d)  contexts, centred and scaled      V  (k, m)  a row of features for each arm
    W  (d, m)  the click model: the log-odds that x clicks arm v are xᵀ W v, plus the arm's own term
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from linucb.bandit.arrays import Floats, Mask, Strings
from linucb.errors import Failure, Misuse
from linucb.offline.logs.batch import LogBatch
from linucb.settings.layout import Layout
from linucb.settings.reduction import MAX_WEIGHTS, VERSION, Method, Reduction

_SAMPLE_VALUES = 2**23
_MOST_ARMS = 100  # the most clicked; the others say too little about who clicks what
_DISTINCT_AMONG = 10_000
_FEWEST_CLICKS = 5
_TOO_FEW = f"both {_FEWEST_CLICKS} clicks and {_FEWEST_CLICKS} misses; use a longer log, or --method components"


class _Rows(NamedTuple):
    X: Floats
    arms: Strings
    clicked: Mask

    def select(self, which: np.ndarray) -> "_Rows":
        return _Rows._make(column[which] for column in self)

    @classmethod
    def joined(cls, parts: Iterable["_Rows"]) -> "_Rows":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class _Sample:
    """A uniform sample of a stream: it draws a number for each row, and keeps the rows with the lowest."""

    def __init__(self, size: int, random: np.random.Generator) -> None:
        self._size, self._random, self._threshold = size, random, 1.0
        self._parts: list[_Rows] = []
        self._draws = np.zeros(0)

    def add(self, rows: _Rows) -> None:
        draws = self._random.random(len(rows.X))
        self._parts.append(rows.select(draws < self._threshold))
        self._draws = np.concatenate([self._draws, draws[draws < self._threshold]])
        if len(self._draws) > 1.25 * self._size:
            self.rows()

    def rows(self) -> _Rows:
        kept = self._draws.argsort()[: self._size]
        if len(kept) < len(self._draws):
            self._threshold = self._draws[kept[-1]]
        self._parts, self._draws = [_Rows.joined(self._parts).select(kept)], self._draws[kept]
        return self._parts[0]


def fitted(batches: Iterable[LogBatch], layout: Layout, dimension: int, method: Method, seed: int = 0) -> Reduction:
    """Fits a reduction to `dimension` columns, the constant included. `layout` is the batches' unreduced layout."""
    fewest, most = 2 + (method == "clusters"), min(layout.width - 1, MAX_WEIGHTS // layout.width + 1)
    if not fewest <= dimension <= most:
        raise Misuse(
            f"--dimension is {dimension}; with {method} it must be at least {fewest}, "
            f"and with the {layout.width} columns of the settings' features at most {most}"
        )
    sample, clicks, arm_features = _sampled(batches, layout.width, seed)
    if len(np.unique(sample.X[:_DISTINCT_AMONG], axis=0)) < dimension:
        raise Failure(f"the log has too few different contexts for {dimension} columns")
    mean, scale = sample.X.mean(axis=0), _scale(sample.X, layout)
    X = (sample.X - mean) / scale
    if method == "components":
        weights, offsets = _components(X, dimension - 1, seed)
    else:
        # Oversampling the clicks moves only the arms' intercepts.
        cases = _Rows.joined([sample.select(~sample.clicked), clicks])
        cases = cases._replace(X=(cases.X - mean) / scale)
        W = _by_features(cases, arm_features) if arm_features else _by_id(cases)
        weights, offsets = _clusters(X, W, dimension - 1, seed)
    weights = weights / scale[:, None]
    numbers = {"weights": weights.tolist(), "offsets": (offsets - mean @ weights).tolist()}
    return Reduction(linucb_reduction=VERSION, method=method, fitted_on=layout.declared(), **numbers)


def _sampled(batches: Iterable[LogBatch], width: int, seed: int) -> tuple[_Rows, _Rows, dict[str, Sequence[float]]]:
    """Returns a shuffled sample of all rows, another of the clicks, and the arm features that the log has."""
    size, random = _SAMPLE_VALUES // max(width, 64), np.random.default_rng(seed)
    everyone, clicks = _Sample(size, random), _Sample(size, random)
    arm_features: dict[str, Sequence[float]] = {}
    for batch in batches:
        everyone.add(rows := _Rows(batch.X, batch.arms, batch.rewards > 0))
        clicks.add(rows.select(rows.clicked))
        arm_features.update(batch.arm_features)
    return everyone.rows(), clicks.rows(), arm_features


def _scale(X: Floats, layout: Layout) -> Floats:
    """Returns each column's divisor. Named features share one, since separate ones would inflate rare categories."""
    deviations = X.std(axis=0)
    varies = deviations > 1e-12 * np.maximum(np.abs(X).max(axis=0), 1)
    common = np.sqrt(np.mean(deviations**2))
    return np.where(varies, common if layout.named else deviations, np.inf)


def _components(X: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """Returns principal components, scaled to a total variance of 1, which suits an `l2` of 1."""
    found = PCA(count, random_state=seed).fit(X)
    return found.components_.T / np.sqrt(found.explained_variance_.sum()), np.zeros(count)


def _clusters(X: Floats, W: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """Returns the weights and offsets of Gaussian memberships, whose variance is the k-means error per context."""
    tastes = X @ W
    found = KMeans(count, n_init=4, random_state=seed).fit(tastes)
    centres, variance = found.cluster_centers_, max(found.inertia_ / len(X), 1e-6 * tastes.var(axis=0).sum(), 1e-30)
    return W @ centres.T / variance, -(centres**2).sum(axis=1) / (2 * variance)


def _by_id(cases: _Rows) -> Floats:
    """Fits W for arms without features, which comes to one logistic regression for each arm."""
    _, arms = np.unique(cases.arms, return_inverse=True)
    clicks, misses = np.bincount(arms, cases.clicked), np.bincount(arms, ~cases.clicked)
    usable = [arm for arm in (-clicks).argsort(kind="stable") if min(clicks[arm], misses[arm]) >= _FEWEST_CLICKS]
    if not usable:
        raise Failure(f"no arm in the log has {_TOO_FEW}")
    return np.column_stack([_logistic(cases.X[arms == a], cases.clicked[arms == a]) for a in usable[:_MOST_ARMS]])


def _by_features(cases: _Rows, arm_features: Mapping[str, Sequence[float]]) -> Floats:
    """Fits W by one regression on all products of a context feature and an arm feature, constants included."""
    d, m = cases.X.shape[1], 1 + max(map(len, arm_features.values()))
    halves = [which.nonzero()[0][: _SAMPLE_VALUES // (d * m)] for which in (cases.clicked, ~cases.clicked)]
    if min(map(len, halves)) < _FEWEST_CLICKS:
        raise Failure(f"the log does not have {_TOO_FEW}")
    cases = cases.select(np.concatenate(halves))
    V = np.zeros((len(cases.arms), m))
    for row, features in zip(V, (arm_features.get(arm, ()) for arm in cases.arms), strict=True):
        row[: len(features)] = features
    V = (V - V.mean(axis=0)) / (np.sqrt(V.var(axis=0).mean()) or 1)
    V[:, -1] = 1
    X = np.column_stack([cases.X, np.full(len(V), np.sqrt(d))])
    return _logistic((X[:, :, None] * V[:, None, :]).reshape(len(V), -1), cases.clicked).reshape(-1, m)[:-1]


def _logistic(X: Floats, clicked: Mask) -> Floats:
    """Fits a logistic regression, with a prior under which all features together move the log-odds by about 1."""
    weights: Floats = LogisticRegression(C=1 / X.shape[1], max_iter=500).fit(X, clicked).coef_[0]
    return weights
