"""A bot's huge features must not outweigh the readers, and ordinary rows must be learned as they are."""

import numpy as np
import pytest

from linucb import Bandit
from tests.support.memory import Loop
from tests.support.oracle import PlainLinUCB, differences

RATES = {"a": 0.2, "b": 0.1, "c": 0.05, "d": 0.01}


def readers(draw, n):
    return np.column_stack([np.ones(n), draw.random((n, 5))])


def served(loop, draw, batches):
    """The expected CTR of the answers."""
    rates = []
    for _ in range(batches):
        answers = loop.contexts([loop.context(x) for x in readers(draw, 100).tolist()])
        rates += [RATES[answer["arm"]] for answer in answers]
        clicked = [answer for answer in answers if draw.random() < RATES[answer["arm"]]]
        loop.rewards([{"event_id": answer["event_id"], "reward": 1} for answer in clicked])
        loop.learn()
    return np.mean(rates)


@pytest.mark.parametrize(("factor", "is_ruined"), [(10, False), (1e100, True)])
def test_forty_wild_contexts_dent_the_ctr_by_under_five_percent(factor, is_ruined):
    loop, draw = (
        Loop(arms=list(RATES), policy={"alpha": "auto", "l2": 1}, contexts={"outlier_factor": factor}),
        np.random.default_rng(0),
    )
    served(loop, draw, 60)
    before = served(loop, draw, 20)
    for x in draw.uniform(-1e6, 1e6, (40, 6)).tolist():
        loop.ask(x)
        loop.learn()
    assert (served(loop, draw, 20) < 0.95 * before) == is_ruined
    assert is_ruined or differences(loop.arms(), loop.recomputed()) == []


@pytest.mark.parametrize("batch", [1, 3000])
def test_unscaled_and_sparse_columns_are_learned_exactly_as_the_textbook_does(batch):
    draw = np.random.default_rng(1)
    X = np.column_stack([draw.lognormal(8, 0.5, 3000), draw.random(3000), draw.random((3000, 4)) < 0.002])
    rewards, bandit, plain = draw.random(3000) < 0.1, Bandit(["a"], 6, alpha=1), PlainLinUCB(6)
    for start in range(0, 3000, batch):
        bandit.learn(X[start : start + batch], ["a"] * batch, rewards[start : start + batch])
    for x, reward in zip(X, rewards, strict=True):
        plain.learn("a", x, reward)
    assert bandit.theta("a") == pytest.approx(plain.theta("a"), rel=1e-6)


def test_outliers_in_the_very_first_batch_are_scaled_down_too():
    draw = np.random.default_rng(2)
    X = np.concatenate([draw.uniform(-1e6, 1e6, (40, 6)), readers(draw, 5000)])
    bandit = Bandit(["a"], 6)
    bandit.learn(X, ["a"] * len(X), np.arange(len(X)) % 5 * (np.arange(len(X)) >= 40) == 1)
    assert (X[40:] @ bandit.theta("a")).mean() == pytest.approx(0.2, rel=0.05)


def test_a_lasting_change_of_scale_becomes_usual():
    draw, loop = np.random.default_rng(3), Loop(arms=["a"], journal={"partitions": 1})
    scaled_down = []
    for scale in [1] * 3 + [100] * 12:
        values = [{"event_id": str(draw.random()), "features": x} for x in (scale * readers(draw, 200)).tolist()]
        loop.contexts(values)
        loop.learn()
        scaled_down.append(loop.outliers - sum(scaled_down))
    assert scaled_down[:4] == [0, 0, 0, 200] and scaled_down[-1] == 0


def test_an_outlier_among_a_new_models_first_rows_is_scaled_down():
    bandit = Bandit(["a"], 1)
    for x, reward in [(1, 1), (1e6, 0), *[(1, 1)] * 298]:
        bandit.learn([[x]], ["a"], [reward])
    assert bandit.theta("a")[0] > 0.95
