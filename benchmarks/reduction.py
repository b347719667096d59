"""200 raw features against their reductions: clicks, and contexts a second."""

import time

import numpy as np

from benchmarks.tables import header, row
from linucb import Bandit
from linucb.offline.logs.reader import LogBatch
from linucb.offline.reduce import fitted
from linucb.settings.layout import Layout
from linucb.simulation.environment import Environment

RAW, ARMS, DIMENSION, LOGGED, SERVED, BATCH = 200, [str(arm) for arm in range(20)], 7, 100_000, 50_000, 1000
SEEDS = (0, 1)


class Readers:
    """Six interests decide the clicks, and each raw feature is a noisy mix of them.

    `distraction` is the strength of eight more traits, which show in the features and move no click.
    """

    def __init__(self, seed, distraction):
        self.world = Environment(Layout(), seed)
        self.random, self.rates = self.world.random, self.world.click_rates(ARMS)
        self._interests = self.random.normal(0, 1, (6, RAW))
        self._traits = self.random.normal(0, distraction / np.sqrt(8), (8, RAW))

    def draw(self, count):
        """Their features, at about unit length, and each one's chance of clicking each arm."""
        interests, traits = self.world.readers(count)[1], self.random.normal(size=(count, 8))
        X = interests @ self._interests + traits @ self._traits + self.random.normal(0, 0.5, (count, RAW))
        return X / np.sqrt(RAW), interests @ self.rates.T

    def log(self, count):
        """Of a chooser that picks at random."""
        X, chances = self.draw(count)
        arms = self.random.integers(len(ARMS), size=count)
        clicks = self.random.random(count) < chances[np.arange(count), arms]
        return LogBatch(np.arange(count), X, None, np.array(ARMS, object)[arms], clicks * 1.0, None, None, None, None)


def served(bandit, readers):
    """The share of a perfect chooser's expected clicks, and the contexts answered and learned a second."""
    won = perfect = seconds = 0.0
    for _ in range(SERVED // BATCH):
        (X, chances), luck = readers.draw(BATCH), readers.random.random(BATCH)
        started = time.perf_counter()
        arms = bandit.recommend(X).arms
        chosen = chances[np.arange(BATCH), arms.astype(int)]
        bandit.learn(X, arms, luck < chosen)
        seconds += time.perf_counter() - started
        won, perfect = won + chosen.sum(), perfect + chances.max(axis=1).sum()
    return won / perfect, SERVED / seconds


def trial(distraction, seed, method):
    """The share from a blank start, then the share and the speed after training on the log."""
    readers = Readers(seed, distraction)
    log = readers.log(LOGGED)
    reduction = fitted([log], Layout(dimension=RAW), DIMENSION, method, seed) if method else None
    blank, warm = (Bandit(ARMS, RAW, reduction=reduction, l2=1, seed=seed) for _ in range(2))
    warm.learn(log.X, log.arms, log.rewards)
    return served(blank, readers)[0], *served(warm, readers)


def main():
    header("features", "model", "clicks, from blank", "clicks, trained on the log", "contexts a second")
    for title, distraction in {"all about taste": 0, "mostly about other things": 1}.items():
        for method in (None, "components", "clusters"):
            blank, warm, speed = np.mean([trial(distraction, seed, method) for seed in SEEDS], axis=0)
            model = f"{method}, {DIMENSION} columns" if method else f"all {RAW}"
            row(title, model, f"{blank:.0%}", f"{warm:.0%}", f"{speed:,.0f}")
