"""Memory and snapshots through a year in which 300 items each live two days. Nothing here is a timing."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np

from benchmarks.tables import header, row
from tests.support.memory import Loop

DAY_SECONDS = 86_400


def bytes_held_by(root):
    """The size of every object that can be reached from `root`, apart from code."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            total += sys.getsizeof(each)
            waiting += gc.get_referents(each)
            if isinstance(each, np.ndarray):
                waiting += [each.base, *(each.flat if each.dtype == object else ())]
    return total


def churn(days, items_a_day, size, contexts):
    """Yields the loop after each day's new items and traffic."""
    named = {
        "category": {"type": "category", "buckets": 12},
        "price": {"type": "number", "min": 0, "max": 500},
        "embedding": {"type": "vector", "size": size},
    }
    random = np.random.default_rng(0)
    loop = Loop(arms=[], arm_features={"named": named}, policy={"model": "disjoint"}, journal={"partitions": 1})
    for day in range(days):
        ids, ends_at = [f"item-{day:03}-{n:03}" for n in range(items_a_day)], loop.now_ms + 2000 * DAY_SECONDS
        embeddings = random.normal(size=(items_a_day, size)).round(3).tolist()
        features = [{"category": n % 12, "price": n, "embedding": each} for n, each in enumerate(embeddings)]
        entries = zip(ids, features, strict=True)
        assert not loop.edit(*({"arm": arm, "features": each, "ends_at": ends_at} for arm, each in entries))
        answers = loop.contexts([loop.context(random.random(6).tolist()) for _ in range(contexts)])
        loop.rewards([{"event_id": answer["event_id"], "reward": 1} for answer in answers[::10]])
        loop.wait(DAY_SECONDS)
        yield loop


def main():
    header("day", "arms in the table", "the model in memory", "snapshot")
    for day, loop in enumerate(churn(365, 150, 384, 300), 1):
        if day in (7, 30, 90, 180, 365):
            sizes = bytes_held_by(loop.model), len(loop.snapshot())
            row(day, len(loop.model.arms), *(f"{size / 1e6:.2f} MB" for size in sizes))
