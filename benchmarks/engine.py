"""The engine beside other libraries: recommend, then learn.

All sides take turns on the same contexts, each learning from its own choices, with alpha 1 and l2 1. Contexts
are normal, scaled to unit length; clicks follow a hidden logistic model at about 7%. Times are medians, without
the first third. A young model starts blank, and a mature one has first learned a million random impressions.
"""

import statistics
import time

import numpy as np
from contextualbandits.online import LinUCB
from mabwiser.mab import MAB, LearningPolicy
from river.bandit import LinUCBDisjoint
from vowpalwabbit import Workspace

from benchmarks.tables import header, row
from linucb import Bandit

HISTORY, HISTORY_BATCH = 1_000_000, 50_000


def ours(arms, dimension):
    bandit = Bandit(range(arms), dimension, alpha=1, seed=0)
    return lambda X: bandit.recommend(X).arms, bandit.learn


def contextualbandits(arms, method="sm"):
    peer = LinUCB(arms, alpha=1.0, fit_intercept=False, use_float=True, method=method, ucb_from_empty=True, njobs=1)
    return peer.predict, peer.partial_fit


def mabwiser(arms, dimension):
    peer = MAB(list(range(arms)), LearningPolicy.LinUCB(alpha=1))
    peer.fit([0], [0], np.zeros((1, dimension)))
    return lambda X: [peer.predict(X)], lambda X, chosen, rewards: peer.partial_fit(chosen, rewards, X)


def river(arms):
    peer, ids = LinUCBDisjoint(), list(range(arms))
    return (
        lambda X: [peer.pull(ids, dict(enumerate(X[0].tolist())))],
        lambda X, chosen, rewards: peer.update(chosen[0], dict(enumerate(X[0].tolist())), rewards[0]),
    )


def vowpalwabbit(arms):
    """It has no LinUCB; this is its cheapest contextual bandit, a gradient step that keeps no matrices."""
    peer = Workspace(f"--cb {arms} --quiet")

    def text(X):
        return " ".join(f"{column}:{value:.6f}" for column, value in enumerate(X[0].tolist()))

    return (
        lambda X: [peer.predict(f"| {text(X)}") - 1],
        lambda X, chosen, rewards: peer.learn(f"{chosen[0] + 1}:{-rewards[0]}:1 | {text(X)}"),
    )


def contexts(random, *shape):
    X = random.normal(size=shape)
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


def clicks(X, tastes, draws):
    return (draws < 1 / (1 + np.exp(3 - np.vecdot(X, tastes)))).astype(float)


def race(sides, arms, dimension, batch, rounds, turn=1, history=0):
    """Microseconds a context for each side. A side runs `turn` batches before the next one's turn."""
    random = np.random.default_rng(0)
    tastes, times = random.normal(size=(arms, dimension)), {name: [] for name in sides}
    for _ in range(history // HISTORY_BATCH):
        X, shown = contexts(random, HISTORY_BATCH, dimension), random.integers(arms, size=HISTORY_BATCH)
        rewards = clicks(X, tastes[shown], random.random(HISTORY_BATCH))
        for _, learn in sides.values():
            learn(X, shown, rewards)
    for _ in range(rounds):
        batches, luck = contexts(random, turn, batch, dimension), random.random((turn, batch))
        for name, (recommend, learn) in sides.items():
            for X, draws in zip(batches, luck, strict=True):
                started = time.perf_counter()
                chosen = recommend(X)
                spent = time.perf_counter() - started
                rewards = clicks(X, tastes[np.asarray(chosen).astype(int)], draws)
                started = time.perf_counter()
                learn(X, chosen, rewards)
                times[name].append(spent + time.perf_counter() - started)
    return {name: statistics.median(spent[len(spent) // 3 :]) / batch * 1e6 for name, spent in times.items()}


def main():
    header("batches of 2,000, µs a context", "model", "linucb", "contextualbandits", "ratio")
    for arms, dimension, rounds in [(20, 6, 150), (100, 32, 60), (1000, 32, 21), (200, 128, 21)]:
        for age, history in {"young": 0, "mature": HISTORY}.items():
            sides = {"ours": ours(arms, dimension)} | {way: contextualbandits(arms, way) for way in ("sm", "chol")}
            spent = race(sides, arms, dimension, 2000, rounds, history=history)
            here, peer = spent["ours"], min(spent["sm"], spent["chol"])
            row(f"{arms} x {dimension}", age, f"{here:.2f}", f"{peer:.2f}", f"{peer / here:.1f}x")

    header("batches of 3, µs a batch", "linucb", "contextualbandits")
    for arms, dimension in [(100, 32), (1000, 32), (3000, 24)]:
        sides = {"ours": ours(arms, dimension), "peer": contextualbandits(arms)}
        spent = race(sides, arms, dimension, 3, 6, turn=10, history=HISTORY // 5)
        row(f"{arms} x {dimension}", *(f"{3 * each:,.0f}" for each in spent.values()))

    header("one at a time, µs", "linucb", "contextualbandits", "MABWiser", "river", "Vowpal Wabbit (not LinUCB)")
    for arms, dimension in [(20, 6), (100, 32)]:
        peers = contextualbandits(arms), mabwiser(arms, dimension), river(arms), vowpalwabbit(arms)
        spent = race(dict(enumerate([ours(arms, dimension), *peers])), arms, dimension, 1, 9, turn=50)
        row(f"{arms} x {dimension}", *(f"{each:.0f}" for each in spent.values()))
