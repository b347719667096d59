"""How soon the default policy recovers when tastes change, by half-life. Nothing here is a timing."""

import numpy as np

from benchmarks.tables import header, row
from linucb import Bandit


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


def change_of_taste(half_life, seed):
    """After 200,000 contexts, every click rate is drawn anew."""
    random, bandit = np.random.default_rng(seed), Bandit(range(20), 6, half_life_seconds=half_life, seed=seed)
    before = shares_of_perfect(bandit, random.exponential(0.05, (20, 6)), random, 2000)
    return before[-500:].mean(), shares_of_perfect(bandit, random.exponential(0.05, (20, 6)), random, 3000, 2000)


def main():
    header("half-life, at 100 contexts a second", "share before the change", "seconds until back at 80%")
    for half_life in (None, 300):
        before, after = zip(*(change_of_taste(half_life, seed) for seed in range(3)), strict=True)
        smooth = np.convolve(np.mean(after, axis=0), np.full(20, 1 / 20), "valid")
        back = np.argmax(smooth >= 0.8) + 20 if smooth.max() >= 0.8 else f"over 3,000 (at {smooth[-1]:.0%})"
        row(f"{half_life} s" if half_life else "none", f"{np.mean(before):.0%}", back)
