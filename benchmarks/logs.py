"""Export and training on a long log: time and peak memory, each in a process of its own.

The journal comes from the loop in memory, so the export's figures leave out Kafka and include making it.
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.tables import header, row
from linucb.bandit.arrays import strings
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import Clock
from linucb.core.history.impression_log import ImpressionLog
from linucb.core.history.period import Period
from linucb.core.journal.packing import Entries, pack
from linucb.core.journal.records import ROW, JournalRecord
from linucb.offline.logs.export import write_log
from linucb.offline.logs.reader import read_log
from linucb.offline.train import trained
from linucb.settings.rules import Rules

RULES, BATCH = Rules(journal={"partitions": 1, "max_open_events": 1_000_000}), 5000


def journal(count):
    """Impressions of 20 arms with six features, at times in no order."""
    random = np.random.default_rng(0)
    for offset in range(count // BATCH):
        ids, rows = [f"event-{offset}-{nth}" for nth in range(BATCH)], np.zeros(BATCH, ROW)
        rows["key"], rows["time_ms"] = hashes_of(ids), random.integers(10**8, size=BATCH)
        rows["value"] = rows["weight"] = rows["slots"] = 1
        arms = strings([f"arm-{nth % 20}" for nth in range(BATCH)])
        entries = Entries(rows, strings(ids), arms, random.random((BATCH, 6)), {})
        (record,) = pack(entries, RULES, 0, Clock())
        yield [JournalRecord(offset, 0, record.value)]


def export(path, count):
    settling = ImpressionLog(6, Period(), RULES.rewards.window_ms, with_open=True)
    write_log(path, RULES.features, settling.impressions(journal(count)))


def train(path, _):
    trained(read_log(path, RULES), RULES)


def measured(step, *arguments):
    started = time.perf_counter()
    step(*arguments)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(count=1_000_000):
    header(f"{count:,} rows as Parquet", "seconds", "peak MiB")
    with tempfile.TemporaryDirectory() as folder:
        for step in (export, train):
            with ProcessPoolExecutor(1) as pool:
                seconds, peak = pool.submit(measured, step, Path(folder, "log.parquet"), count).result()
            row(step.__name__, f"{seconds:.1f}", f"{peak:.0f}")
