"""Times each of the engine's speed tricks, with it and without: `python -m benchmarks.tricks [TRICK...]`.

A figure is the median process CPU time that `Bandit` takes to answer and learn one context, on one thread.
"""

import math
import sys
import time
from contextlib import ExitStack
from statistics import median
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from linucb import Bandit
from linucb.bandit import requests
from linucb.bandit.model import inverse, woodbury
from linucb.bandit.select import catalogue, ucb

# Each trick has the constants that switch it off, and a workload on which it pays.
TRICKS = {
    "woodbury": ([(woodbury, "FROM_WIDTH", math.inf)], {"arms": 100, "width": 512, "batch": 3, "turns": 3}),
    "screens": ([(catalogue, "_SCREEN_FROM_A_BATCH", math.inf)], {"arms": 1000, "width": 32}),
    "triangular-inverse": ([(inverse, "_BLOCKWISE_ABOVE", math.inf)], {"arms": 100, "width": 32, "turns": 3}),
    "skipping-zeros": (
        [(module, "is_sparse", lambda _: False) for module in (catalogue, ucb)],
        {"arms": 300, "width": 31, "count": 5, "is_one_hot": True},
    ),
    "skipping-zeros-when-large": (
        [(catalogue, "uses_few_pairs", lambda _: False)],
        {"arms": 2000, "width": 61, "batch": 3, "turns": 5, "is_one_hot": True},
    ),
    "string-check": ([(requests, "are_strings", lambda _: False)], {"arms": 100, "width": 6, "candidates": 20}),
    "candidates-at-once": (
        [(catalogue, "_PAIR_IN_SPARSE", 0)],
        {"arms": 300, "width": 31, "count": 5, "candidates": 150, "is_one_hot": True, "is_listed": True},
    ),
    "pairs-in-one-pass": ([(ucb, "_STEP_COST", 0)], {"arms": 50_000, "width": 6, "candidates": 5}),
}


def microseconds(arms, width, batch=2000, turns=1, candidates=0, count=1, is_one_hot=False, is_listed=False):
    """Trains a bandit, and then yields the cost of a context in one round after another."""
    random, ids = np.random.default_rng(0), np.arange(arms).astype(str).astype(object)
    bandit, tastes = Bandit(ids if is_listed or not candidates else [], width), random.normal(size=(arms, width)) * 0.05

    def contexts(n):
        if is_one_hot:  # three categories
            return np.column_stack([np.ones(n), *np.eye(width // 3)[random.integers(width // 3, size=(3, n))]])
        return np.column_stack([np.ones(n), random.normal(size=(n, width - 1)) / width**0.5])

    for _ in range(10):
        X, shown = contexts(arms * width // 8), random.integers(arms, size=arms * width // 8)
        bandit.learn(X, ids[shown], random.random(len(X)) < 0.05 + np.vecdot(X, tastes[shown]))
    while True:
        batches = [(contexts(batch), random.random((batch, count)) < 0.05) for _ in range(turns)]
        lists = ids[random.integers(arms, size=(batch, candidates))].tolist() if candidates else None
        start = time.process_time()
        for X, clicks in batches:
            bandit.learn(X, bandit.recommend(X, candidates=lists, count=count).arms, clicks)
        yield (time.process_time() - start) / (batch * turns) * 1e6


def main(names=()):
    print("| trick | workload | with, µs | without, µs | |\n| --- | --- | --- | --- | --- |")
    for name in names or TRICKS:
        switches, workload = TRICKS[name]
        fast, plain, rounds = microseconds(**workload), microseconds(**workload), []
        for _ in range(15):
            with_it = next(fast)
            with ExitStack() as stack:
                for switch in switches:
                    stack.enter_context(mock.patch.object(*switch))
                rounds.append((with_it, next(plain)))
        with_it, without = map(median, zip(*rounds[4:], strict=True))
        shape = ", ".join(f"{key} {value:,}" for key, value in workload.items())
        print(f"| {name} | {shape} | {with_it:,.2f} | {without:,.2f} | {without / with_it - 1:+.0%} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
