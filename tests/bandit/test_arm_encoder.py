"""Embeddings, and named arm features that have more columns than an arm may have."""

import numpy as np
import pytest

from linucb.bandit.features.encoder import Encoder
from linucb.bandit.features.vectors import compact, expanded, projection
from linucb.bandit.model.arm_effects import arm_effects
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.prior_fit import fit_prior
from linucb.bandit.model.statistics import amounts_of
from linucb.events import Arm
from linucb.limits import max_arm_features
from linucb.settings.layout import ABSENT, Layout, at_path
from linucb.settings.policy import Policy

NAMED = {
    "author": {"type": "category", "buckets": 900},
    "tags": {"type": "categories", "buckets": 2},
    "price": {"type": "number", "min": 0, "max": 1},
    "embedding": {"type": "vector", "size": 1536},
}


def test_the_projection_never_changes():
    assert "".join(np.where(projection(40, 8)[[0, 1, 39]].ravel() > 0, "+", "-")) == "-++++-+++-+++-+++---+-+-"


def test_a_contexts_vector_counts_by_its_direction_and_keeps_its_angles():
    encoder = Encoder(Layout(named={"v": {"type": "vector", "size": 4096, "columns": 256}}))
    a, b = np.random.default_rng(0).normal(size=(2, 4096))
    X, findings = encoder([{"v": each} for each in (a.tolist(), a * 1e300, a + b, b, None)])
    assert X[0] == pytest.approx(X[1])
    assert X[:, 1:] @ X[0, 1:] == pytest.approx([1, 1, 0.71, 0, 0], abs=0.2)
    assert (findings.refusals, findings.anomalies) == ({}, {("v", "missing"): 1})


@pytest.mark.parametrize("value", [[1, 2], 3, "abc", [1, 2, None], [1, 2, "x"], [[1], 2, 3], {"a": 1}, [1, 2, 10**400]])
def test_a_bad_vector_is_refused_alone(value):
    X, findings = Encoder(Layout(named={"v": {"type": "vector", "size": 3}}))([{"v": value}, {"v": [0, 3, 4]}])
    assert [(row, "a list of 3 numbers" in each.message) for row, each in findings.refusals.items()] == [(0, True)]
    assert X[1] == pytest.approx([1, 0, 0.6, 0.8])


def test_a_compact_vector_keeps_its_direction_and_reads_back():
    vector = np.random.default_rng(0).normal(size=1536)
    kept = compact(vector)
    assert (len(kept), compact(expanded(kept))) == (1536, kept)
    assert np.corrcoef(vector, expanded(kept))[0, 1] > 0.9999


@pytest.mark.parametrize("width", [6, 200, 1024])
def test_wide_features_fit_beside_any_context_and_keep_their_exact_labels(width):
    arms = Arms(Layout(dimension=width), Layout(named=NAMED))
    arms.put(Arm("a", features={"author": 7, "tags": ["x", "y", "z", "x"], "embedding": np.ones(1536)}))
    assert 1 < arms.features.shape[1] <= max_arm_features(width)
    assert (arms.labels("author")[0], arms.labels("tags")[0], arms.labels("tags")[-1]) == (("7",), ("x", "y", "z"), ())


@pytest.mark.parametrize("cause", ["author", "embedding", "price"])
def test_the_prior_finds_the_feature_that_matters_and_predicts_new_arms_from_it(cause):
    random, arms = np.random.default_rng(0), Arms(Layout(dimension=1), Layout(named=NAMED))
    authors, prices, styles = random.zipf(1.5, 400), random.random(400), random.normal(size=(400, 8))
    embeddings = styles @ random.normal(size=(8, 1536)) + random.normal(size=(400, 1536))
    for arm, (author, price, embedding) in enumerate(zip(authors, prices, embeddings, strict=True)):
        arms.put(Arm(arm, features={"author": author, "price": price, "embedding": embedding}))
    chances = 0.1 + 0.2 * {"author": authors % 2, "price": prices, "embedding": styles[:, 0].clip(-2, 2) / 4}[cause]
    shown = np.arange(300).repeat(200)
    arms.add_rows(shown, np.ones((len(shown), 1)), amounts_of(1.0, 1.0 * (random.random(len(shown)) < chances[shown])))
    prior = fit_prior(arms, Policy(model="hybrid"))
    assert next(iter(arm_effects(arms, prior))) == cause
    assert np.corrcoef(prior.expected_weights(arms.features[300:400])[:, 0], chances[300:])[0, 1] > 0.6


def test_a_path_can_index_a_list():
    found = [at_path({"a": [{"b": 1}, 2]}, path) for path in ("a.0.b", "a.1", "a.2", "a.-1", "a.b")]
    assert found == [1, 2, ABSENT, ABSENT, ABSENT]


def test_a_word_for_nothing_is_a_missing_number_or_flag():
    encoder = Encoder(Layout(named={"price": NAMED["price"], "new": {"type": "boolean"}}))
    X, findings = encoder([{"price": word, "new": word} for word in ("N/A", "null", "NaN", "")])
    assert (X.tolist(), findings.refusals, findings.anomalies["price", "missing"]) == ([[1, 0, 0]] * 4, {}, 4)
