"""How well it learns: on labelled data, with new arms, and when tastes change. Nothing here is a timing."""

import csv
import gzip
import os
from pathlib import Path

import numpy as np

from benchmarks.tables import header, row
from linucb import Bandit
from linucb.bandit.features.encoder import Encoder
from linucb.settings.layout import Layout
from tests.support.oracle import PlainLinUCB

DATA = Path(os.environ.get("TEST_DATA", "data"))
ROUNDS, ALPHAS = 10_000, (0.03, 0.1, 0.3, 1, 3)


def labelled(name):
    """A UCI set: its rows as named features, their declarations, and the labels."""
    with gzip.open(DATA / "uci" / f"{name}.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    labels, named = [each.pop("label") for each in rows], {}
    for column in rows[0]:
        values = sorted({each[column] for each in rows})
        if name == "mushroom":
            named[column] = {"type": "category", "values": values}
        elif len(numbers := set(map(float, values))) > 1:
            named[column] = {"type": "number", "min": min(numbers), "max": max(numbers)}
    return rows, named, labels


def unit_rows(name):
    rows, named, labels = labelled(name)
    if name == "mushroom":
        X = np.array([[each[key] == value for key in named for value in named[key]["values"]] for each in rows], float)
    else:
        X = np.array([list(each.values()) for each in rows], float)
    return X / np.linalg.norm(X, axis=1, keepdims=True), labels


def lost(bandit, contexts, labels, seed):
    """Clicks lost, one randomly drawn row at a time."""
    misses = 0
    for index in np.random.default_rng(seed).integers(len(labels), size=ROUNDS):
        arms = bandit.recommend(contexts[index]).arms
        bandit.learn(contexts[index], arms, [arms[0] == labels[index]])
        misses += arms[0] != labels[index]
    return misses


def mean_lost(X, labels, **policy):
    return np.mean(
        [lost(Bandit(sorted(set(labels)), X.shape[1], seed=seed, **policy), X, labels, seed) for seed in range(5)]
    )


def lost_by_plain(X, labels, seed):
    plain, arms, misses = PlainLinUCB(X.shape[1]), sorted(set(labels)), 0
    random = np.random.default_rng(seed)
    for index in random.integers(len(labels), size=ROUNDS):
        arm = random.choice(plain.best(arms, X[index]))
        plain.learn(arm, X[index], arm == labels[index])
        misses += arm != labels[index]
    return misses


def against_plain():
    header("clicks lost in 10,000 rounds, mean of 5 seeds", "default settings", "plain LinUCB, alpha 1", "ratio")
    for name in ("magic", "mushroom"):
        X, labels = unit_rows(name)
        ours = mean_lost(X, labels)
        plain = np.mean([lost_by_plain(X, labels, seed) for seed in range(5)])
        row(name, f"{ours:.0f}", f"{plain:.0f}", f"{ours / plain:.2f}")


def against_fixed_alphas():
    header("clicks lost in 10,000 rounds, mean of 5 seeds", "auto", *ALPHAS, "auto / best")
    for name in ("mushroom", "segment"):
        rows, named, labels = labelled(name)
        # Encoded once, not in every round: the columns are the same.
        X = Encoder(Layout(named=named))(rows)[0]
        auto, *fixed = (mean_lost(X, labels, alpha=alpha) for alpha in ("auto", *ALPHAS))
        row(name, *(f"{each:.1f}" for each in (auto, *fixed)), f"{auto / min(fixed):.2f}")


def shares_of_perfect(bandit, rates, random, batches, first_second=0):
    """Expected clicks over a perfect chooser's, for each batch of 100 readers; one batch a second."""
    shares = []
    for second in range(first_second, first_second + batches):
        X = random.dirichlet(np.full(6, 0.3), 100)
        arms = bandit.recommend(X).arms
        chances = np.vecdot(X, rates[arms.astype(int)])
        bandit.learn(X, arms, random.random(100) < chances, at_seconds=second)
        shares.append(chances.sum() / (X @ rates[np.array(bandit.arms, int)].T).max(axis=1).sum())
    return np.array(shares)


def new_arms(policy, seed):
    """Click rates follow 4 arm features, give or take 20%. After 50,000 contexts, all 20 arms are replaced."""
    random = np.random.default_rng(seed)
    V = random.dirichlet(np.full(4, 0.3), 40)
    rates = V @ random.exponential(0.05, (4, 6)) * random.uniform(0.8, 1.2, (40, 6))
    bandit = Bandit(dict(enumerate(V[:20])), 6, seed=seed, **policy)
    shares_of_perfect(bandit, rates, random, 500)
    for arm in range(20):
        bandit.set_arm(arm, "paused")
        bandit.set_arm(arm + 20, features=V[arm + 20])
    return shares_of_perfect(bandit, rates, random, 20).mean()


def change_of_taste(half_life, seed):
    """After 200,000 contexts, every click rate is drawn anew."""
    random, bandit = np.random.default_rng(seed), Bandit(range(20), 6, half_life_seconds=half_life, seed=seed)
    before = shares_of_perfect(bandit, random.exponential(0.05, (20, 6)), random, 2000)
    return before[-500:].mean(), shares_of_perfect(bandit, random.exponential(0.05, (20, 6)), random, 3000, 2000)


def simulated():
    header("share of a perfect chooser's clicks, mean of 5 seeds", "first 2,000 contexts after all arms are new")
    for title, policy in {
        "disjoint": {},
        "hybrid": {"model": "hybrid"},
        "hybrid, `l2 = 30`, `shared_l2 = 1`": {"model": "hybrid", "l2": 30, "shared_l2": 1},
    }.items():
        row(title, f"{np.mean([new_arms(policy, seed) for seed in range(5)]):.0%}")
    header("half-life, at 100 contexts a second", "share before the change", "seconds until back at 80%")
    for half_life in (None, 300):
        before, after = zip(*(change_of_taste(half_life, seed) for seed in range(3)), strict=True)
        smooth = np.convolve(np.mean(after, axis=0), np.full(20, 1 / 20), "valid")
        back = np.argmax(smooth >= 0.8) + 20 if smooth.max() >= 0.8 else f"over 3,000 (at {smooth[-1]:.0%})"
        row(f"{half_life} s" if half_life else "none", f"{np.mean(before):.0%}", back)


def main():
    simulated()
    against_plain()
    against_fixed_alphas()
