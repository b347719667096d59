import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from linucb.bandit.features.encoder import Encoder
from linucb.errors import Failure, Misuse
from linucb.offline import reduce
from linucb.offline.logs.reader import LogBatch
from linucb.offline.reduce import fitted
from linucb.settings.layout import Layout

RAW = Layout(dimension=12)


def batch(X, arms, rewards):
    arms = np.array([str(arm) for arm in arms], object)
    return LogBatch(np.arange(len(X)), X, None, arms, np.asarray(rewards, float), None, None, None, None)


def three_tastes(count=6000, seed=0):
    """Two features tell which of three arms a reader likes. The other ten move together and tell nothing."""
    draw = np.random.default_rng(seed)
    tastes, arms = draw.integers(3, size=(2, count))
    X = draw.normal(0, 0.1, (count, 12))
    X[:, :2] += np.array([[0, 1], [1, 0], [-1, -1]])[tastes]
    X[:, 2:] += draw.normal(0, 5, (count, 2)).repeat(5, axis=1)
    return batch(X + 100, arms, draw.random(count) < np.where(tastes == arms, 0.4, 0.03)), tastes


def encoded(reduction, X):
    return Encoder(Layout(dimension=12, reduction=reduction))(X)[0]


def test_components_match_a_plain_decomposition_whatever_the_units():
    log, _ = three_tastes()
    X = np.column_stack([log.X[:, :11] * np.logspace(-3, 3, 11), np.full(len(log), 0.1)])
    reduced = encoded(fitted([replace(log, X=X)], RAW, 3, "components"), X)
    standard = (X[:, :11] - X[:, :11].mean(axis=0)) / X[:, :11].std(axis=0)
    U, lengths, _ = np.linalg.svd(standard, full_matrices=False)
    expected = U[:, :2] * lengths[:2] / np.sqrt((lengths[:2] ** 2).sum() / (len(X) - 1))
    assert np.allclose(np.abs(reduced[:, 1:]), np.abs(expected))
    assert (reduced[:, 0] == 1).all()


@pytest.mark.parametrize("arm_features", [{}, {"0": [1, 0], "1": [0, 1], "2": [0, 0]}])
def test_clusters_follow_the_clicks_and_not_the_loudest_features(arm_features):
    reduction = fitted([replace(three_tastes()[0], arm_features=arm_features)], RAW, 4, "clusters")
    unseen, tastes = three_tastes(1000, seed=1)
    memberships = encoded(reduction, unseen.X)[:, 1:]
    assert np.allclose(memberships.sum(axis=1), 1) and memberships.min() >= 0
    assert len(set(zip(tastes, memberships.argmax(axis=1), strict=True))) == len(set(memberships.argmax(axis=1))) == 3


def test_a_long_log_is_sampled_evenly_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(reduce, "_SAMPLE_VALUES", 64 * 2000)
    draw = np.random.default_rng(0)
    drifting = (batch(draw.normal(nth, 1, (1000, 12)), [0] * 1000, np.ones(1000)) for nth in range(200))
    tracemalloc.start()
    reduction = fitted(drifting, RAW, 2, "components")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 1000 * 12 * 8 / 5
    assert abs(encoded(reduction, np.full((1, 12), 99.5))[0, 1]) < 0.1


@pytest.mark.parametrize("arm_features", [{}, {"0": [1.0]}])
def test_a_log_without_clicks_gives_no_clusters(arm_features):
    log = replace(three_tastes(100)[0], rewards=np.zeros(100), arm_features=arm_features)
    with pytest.raises(Failure, match="5 clicks"):
        fitted([log], RAW, 4, "clusters")


def test_one_context_repeated_gives_no_reduction():
    with pytest.raises(Failure, match="too few different contexts"):
        fitted([batch(np.ones((50, 12)), [0] * 50, [1] * 50)], RAW, 3, "components")


@pytest.mark.parametrize(("dimension", "method"), [(12, "components"), (2, "clusters")])
def test_a_dimension_that_reduces_nothing_or_keeps_nothing_is_misuse(dimension, method):
    with pytest.raises(Misuse, match=f"--dimension is {dimension}"):
        fitted([], RAW, dimension, method)
