"""The engine's every path against the plain formula."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linucb import Bandit
from tests.support.oracle import PlainLinUCB


def trained(arms, dimension, rows, features, seed=0, **policy):
    """A Bandit and a PlainLinUCB that have learned the same. The last two arms stay cold."""
    random = np.random.default_rng(seed)
    ids = [f"arm-{number}" for number in range(arms)]
    bandit, plain = Bandit(ids, dimension, seed=seed, **policy), PlainLinUCB(dimension, **policy)
    for _ in range(3):
        X, shown = features(random, rows, dimension), random.choice(ids[:-2], rows)
        rewards = (random.random(rows) < 0.3) * random.choice([1, 0.5], rows)
        bandit.learn(X, shown, rewards)
        bandit.recommend(X)
        for lesson in zip(shown, X, rewards, strict=True):
            plain.learn(*lesson)
    return bandit, plain, random


def plain_scores(plain, arms, X):
    means = X @ np.array([plain.theta(arm) for arm in arms]).T
    variances = np.array([(X * np.linalg.solve(plain.A[arm], X.T).T).sum(axis=1) for arm in arms]).T
    return means + plain.alpha * np.sqrt(variances)


FEATURES = {
    "normal": lambda random, n, d: random.normal(size=(n, d)),
    "one-hot": lambda random, n, d: np.eye(d)[random.integers(d, size=n)],
    "collinear": lambda random, n, d: random.normal(size=(n, 1)) * 30 + random.normal(size=(n, d)) * 0.01,
    "mixed scales": lambda random, n, d: random.random((n, d)) * np.logspace(-3, 3, d),
    "tiny": lambda random, n, d: random.normal(size=(n, d)) * 1e-25,
}


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize(("arms", "dimension"), [(5, 1), (4, 40), (20, 6), (60, 33), (300, 12)])
@pytest.mark.parametrize("alpha", [0, 0.05, 1])
def test_choices_are_those_of_the_float64_formula(kind, arms, dimension, alpha):
    bandit, plain, random = trained(arms, dimension, 600, FEATURES[kind], alpha=alpha, l2=2, no_click_value=-0.1)
    X = FEATURES[kind](random, 400, dimension)
    expected = plain_scores(plain, bandit.arms, X)
    close = {"rtol": 1e-6, "atol": 1e-6 * np.abs(expected).max()}

    for count, candidates in [(1, None), (3, None), (3, bandit.arms)]:
        choices = bandit.recommend(X, count=count, candidates=candidates)
        columns = np.vectorize(bandit.arms.index)(choices.arms).reshape(len(X), count)
        best = -np.sort(-expected, axis=1)[:, :count]
        np.testing.assert_allclose(np.take_along_axis(expected, columns, axis=1), best, **close)
        np.testing.assert_allclose(choices.scores.reshape(best.shape), best, **close)


def test_a_difference_that_float32_cannot_see_still_decides():
    random = np.random.default_rng(1)
    bandit = Bandit(range(40), 32, alpha=0.1)
    X, rewards = random.random((200, 32)), random.random(200)
    for arm in range(40):
        bandit.learn(X, [arm] * 200, rewards * (1 + 1e-9 * (arm == 17)))

    choices = bandit.recommend(X)

    assert set(choices.arms) == {17}
    assert set(choices.probabilities) == {1}


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([(4, 3), (50, 16)]), st.sampled_from([0, 0.3]), st.integers(1, 4))
def test_a_batch_equals_one_at_a_time(seed, size, epsilon, count):
    random, (arms, dimension), n = np.random.default_rng(seed), size, 60
    bandit = Bandit(range(arms), dimension, epsilon=epsilon)
    bandit.learn(random.normal(size=(300, dimension)), random.integers(arms - 2, size=300), random.random(300))
    X = random.normal(size=(n, dimension)) * (random.random((n, 1)) < 0.9)
    candidates = [["new", *random.integers(arms + 2, size=random.integers(9)).tolist()] for _ in range(n)]
    candidates = [each if random.random() < 0.4 else None for each in candidates]
    exclude = [random.integers(arms, size=random.integers(3)).tolist() for _ in range(n)]

    together = bandit.recommend(X, candidates=candidates, exclude=exclude, count=count, event_ids=range(n))

    for row in range(n):
        alone = bandit.recommend(
            X[row], candidates=[candidates[row]], exclude=[exclude[row]], count=count, event_ids=[row]
        )
        assert alone.arms[0:1].tolist() == together.arms[row : row + 1].tolist()
        assert not set(np.ravel(alone.arms)) & set(exclude[row])
        np.testing.assert_allclose(alone.scores[0], together.scores[row], atol=1e-12)
        np.testing.assert_allclose(alone.probabilities[0], together.probabilities[row], atol=1e-12)


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
@pytest.mark.parametrize("candidates", [None, list("dcba")])
def test_stated_probabilities_match_frequencies_in_every_slot(epsilon, candidates):
    n, bandit = 40_000, Bandit("abcd", 2, alpha=1, epsilon=epsilon)
    bandit.learn([[1, 0]] * 2, ["a", "d"], [1, 0])  # a leads, b and c tie, d trails

    choices = bandit.recommend(np.tile([1.0, 0], (n, 1)), candidates=candidates, count=3, event_ids=range(n))

    rankings = list(map(tuple, choices.arms.tolist()))
    seen = Counter(ranking[:length] for ranking in rankings for length in range(4))
    for ranking, stated in dict(zip(rankings, choices.probabilities.tolist(), strict=True)).items():
        for slot, chance in enumerate(stated):
            trials = seen[ranking[:slot]]
            assert (
                abs(seen[ranking[: slot + 1]] / trials - chance)
                <= 4.5 * np.sqrt(chance * (1 - chance) / trials) + 1e-12
            )
    assert choices.random[:, 0].mean() == pytest.approx(epsilon, abs=0.01)


def test_hybrid_equals_one_stacked_ridge_regression():
    random, (k, m, d), l2, shared_l2 = np.random.default_rng(2), (6, 3, 4), 0.7, 2.5
    V = random.normal(size=(k, m))
    V[4] = 0
    bandit = Bandit(dict(enumerate(V)), d, model="hybrid", alpha=0.8, l2=l2, shared_l2=shared_l2)
    X, arms, rewards = random.normal(size=(200, d)), random.integers(k - 1, size=200), random.random(200)
    for half in (slice(0, 100), slice(100, None)):
        bandit.learn(X[half], arms[half], rewards[half])
        bandit.recommend(X)

    def stacked(arm, x):
        return np.concatenate([np.kron(V[arm], x), np.kron(np.eye(k)[arm], x)])

    Z = np.array(list(map(stacked, arms, X)))
    A = Z.T @ Z + np.diag([shared_l2] * m * d + [l2] * k * d)
    weights = np.linalg.solve(A, Z.T @ rewards)
    for arm in range(k):
        z = stacked(arm, X[0])
        expected = weights @ z + 0.8 * np.sqrt(z @ np.linalg.solve(A, z))
        assert bandit.recommend(X[0], candidates=[arm]).scores[0] == pytest.approx(expected, abs=1e-11)


def test_huge_collinear_features_leave_every_score_finite():
    bandit = Bandit("ab", 8, l2=1e-6)
    X = np.full((5000, 8), 1e6) * np.random.default_rng(3).uniform(0.999999, 1, (5000, 1))
    bandit.learn(X, ["a", "b"] * 2500, np.ones(5000))

    assert np.isfinite(bandit.recommend(X[:50], count=2).scores).all()
    assert np.isfinite(bandit.theta("a")).all()


def test_a_hybrid_model_with_few_arms_for_its_features_equals_the_joint_regression():
    random, (k, m, d) = np.random.default_rng(3), (3, 6, 4)
    V, X, shown = random.normal(size=(k, m)), random.normal(size=(60, d)), random.integers(k, size=60)
    bandit, rewards = Bandit(dict(enumerate(V)), d, model="hybrid", alpha=1, l2=2), random.random(60)
    bandit.learn(X, shown, rewards)
    Z = np.array([np.kron([*V[arm], *np.eye(k)[arm]], x) for arm, x in zip(shown, X, strict=True)])
    M = np.linalg.inv(Z.T @ Z + 2 * np.eye(Z.shape[1]))

    expected = Z @ M @ Z.T @ rewards + np.sqrt(np.vecdot(Z @ M, Z))
    np.testing.assert_allclose(bandit.recommend(X, candidates=shown[:, None].tolist()).scores, expected)


def test_auto_alpha_is_one_and_a_half_standard_deviations():
    rewards = np.random.default_rng(4).random(50_000) < 0.04
    bandit = Bandit("ab", 1, l2=1, click_value=3, no_click_value=1)
    bandit.learn(np.ones((len(rewards), 1)), ["a"] * len(rewards), rewards)

    assert bandit.recommend([1], candidates=["b"]).scores[0] == pytest.approx(1.5 * 2 * rewards.std(), rel=1e-3)
