"""The cost of editors' rules: five slots with a filter, a pin and at_most, beside five plain slots.

Both engines have learned the same impressions, in which readers favour some of ten categories, so at_most has work
to do. Each context allows five categories of its own choosing, the pinned arm's among them. The pin is to slot 3, and
an answer takes at most two arms of a category. The sides take turns, and times are medians of the CPU time.
"""

import statistics
import time
from dataclasses import replace

import numpy as np

from benchmarks.tables import header, row
from linucb.bandit.engine import Engine
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.events import Arm
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy

CATEGORIES = [f"category-{number}" for number in range(10)]
SLOTS, PINNED_SLOT, AT_MOST = 5, 3, {"category": 2}
HISTORY_BATCH = 50_000


def contexts(random, n, width):
    return np.column_stack([np.ones(n), random.normal(size=(n, width - 1)) / width**0.5])


def engines(arms, width, history):
    """Returns an engine without rules, and one with a pin and at_most."""
    random = np.random.default_rng(0)
    table = Arms(Layout(dimension=width), Layout(named={"category": {"type": "category", "values": CATEGORIES}}))
    categories = np.arange(arms) % len(CATEGORIES)
    for arm, category in enumerate(categories):
        table.put(Arm(str(arm), features={"category": CATEGORIES[category]}))
    tastes = 0.03 * (random.normal(size=(len(CATEGORIES), width))[categories] + random.normal(size=(arms, width)))
    for start in range(0, history, HISTORY_BATCH):
        n = min(HISTORY_BATCH, history - start)
        X, shown = contexts(random, n, width), random.integers(arms, size=n)
        table.add_rows(shown, X, amounts_of(1.0, 1.0 * (random.random(n) < 0.1 + np.vecdot(X, tastes[shown]))))
    pinned, policy = table.copy(), Policy(alpha=0.3, l2=1.0, model="disjoint", epsilon=0.02)
    pinned.put(Arm("0", pin=PINNED_SLOT))
    return Engine(table, policy), Engine(pinned, policy, at_most=AT_MOST)


def batches(random, n, width):
    """Returns the same contexts without a filter and with one."""
    plain = Requests(contexts(random, n, width), random.bit_generator.random_raw(n), np.full(n, SLOTS))
    others = random.permuted(np.tile(CATEGORIES[1:], (n, 1)), axis=1)[:, :4].tolist()
    return plain, replace(plain, where={row: {"category": [CATEGORIES[0], *each]} for row, each in enumerate(others)})


def microseconds(sides, width, batch, rounds):
    random, times = np.random.default_rng(1), ([], [])
    for _ in range(rounds):
        for engine, requests, taken in zip(sides, batches(random, batch, width), times, strict=True):
            start = time.process_time()
            picks, _ = engine.recommend(requests)
            taken.append((time.process_time() - start) / batch * 1e6)
            assert len(picks.arms) == batch * SLOTS
    return map(statistics.median, times)


def main(arms=1000, widths=(6, 32), histories=(20_000, 1_000_000), sizes=((3, 200), (100, 60), (2000, 15))):
    header("columns", "impressions learned", "batch", "plain, µs a context", "with rules, µs", "ratio")
    for width in widths:
        for history in histories:
            sides = engines(arms, width, history)
            for batch, rounds in sizes:
                plain, ruled = microseconds(sides, width, batch, rounds)
                row(width, f"{history:,}", f"{batch:,}", f"{plain:.1f}", f"{ruled:.1f}", f"{ruled / plain:.2f}")
