"""A window of 24 hours at 100 rankings of five slots a second, with 32 features and the default cap.

Join reads a day of the journal on a simulated clock, as a new owner would. Then the day's first ranking is clicked.
"""

import time

import numpy as np
import orjson
import psutil

from benchmarks.tables import header, row
from linucb.bandit.arrays import strings
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import Clock
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.rewards import Forward
from linucb.core.join.changes import Outcome
from linucb.core.join.join import Join
from linucb.core.journal.packing import Entries, pack
from linucb.core.journal.records import ROW, JournalRecord
from linucb.settings.rules import Rules

RATE, SLOTS, WIDTH, DAY_SECONDS, STEP_SECONDS = 100, 5, 32, 86_400, 100


def rankings(second, X):
    ids = [f"event-{second}-{number}" for number in range(len(X) // SLOTS)]
    rows = np.zeros(len(X), ROW)
    rows["key"], rows["time_ms"], rows["slot"] = hashes_of(ids).repeat(SLOTS), 1000 * second, np.arange(len(X)) % SLOTS
    rows["value"], rows["weight"], rows["slots"] = 1, 1, SLOTS
    return Entries(rows, strings(ids).repeat(SLOTS), strings(list("abcde"))[rows["slot"]], X, {})


def main():
    rules = Rules(features={"dimension": WIDTH}, rewards={"window_seconds": DAY_SECONDS})
    joins, offset, seconds = [Join(WIDTH, 0) for _ in range(rules.journal.partitions)], 0, 0
    X = np.random.default_rng(0).normal(size=(RATE * STEP_SECONDS, WIDTH)).repeat(SLOTS, axis=0)
    before = psutil.Process().memory_info().rss
    for second in range(0, DAY_SECONDS, STEP_SECONDS):
        records, started = pack(rankings(second, X), rules, 0, Clock()), time.perf_counter()
        for record in records:
            joins[record.partition].fold([JournalRecord(offset := offset + 1, 1000 * second, record.value)])
        seconds += time.perf_counter() - started
    held = psutil.Process().memory_info().rss - before
    click, now_ms = orjson.dumps({"event_id": "event-0-0", "arm": "c", "reward": 1}), 1000 * DAY_SECONDS
    (record,), _ = Forward(rules, JsonCodec(rules))([click], np.array([now_ms]))
    (outcome,) = joins[record.partition].fold([JournalRecord(offset + 1, now_ms, record.value)]).counts["outcome"]
    pending = sum(join.pending for join in joins)
    header("open impressions", "memory", "a slot, beside its ranking's features", "reading the day", "the last click")
    a_slot = held / pending - 8 * WIDTH / SLOTS
    row(f"{pending:,}", f"{held / 1e9:.1f} GB", f"{a_slot:.0f} B", f"{seconds:.0f} s", Outcome(outcome).name.lower())
