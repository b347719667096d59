"""How fast a log is read and encoded in each format, with a list of features and with named ones."""

import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.tables import header, row
from linucb.offline.logs.reader import read_log
from linucb.settings.rules import Rules

SHARED = """'event-' || i AS event_id, TIMESTAMP '2025-01-01' + to_seconds(i) AS time, i % 20 AS arm,
    (i % 10 = 0)::INTEGER AS reward, 0.05::DOUBLE AS probability"""
NAMED = {
    "age": {"type": "number", "min": 0, "max": 100},
    "city": {"type": "category", "buckets": 8},
    "member": {"type": "boolean"},
}
LOGS = {
    "six numbers": (", ".join(f"random() AS x{nth}" for nth in range(6)), {}),
    "three named features": ("i % 90 AS age, 'city ' || i % 50 AS city, i % 3 = 0 AS member", {"named": NAMED}),
}
FORMATS = ("csv", "jsonl", "parquet")


def rate(path, rules):
    started = time.perf_counter()
    return sum(map(len, read_log(path, rules))) / (time.perf_counter() - started)


def main(count=300_000):
    header("rows a second", *FORMATS)
    with tempfile.TemporaryDirectory() as folder:
        for name, (columns, features) in LOGS.items():
            paths = [Path(folder, f"log.{ending}") for ending in FORMATS]
            for path in paths:
                duckdb.sql(f"COPY (SELECT {SHARED}, {columns} FROM range({count}) AS rows(i)) TO '{path}'")
            row(name, *(f"{rate(path, Rules(features=features)):,.0f}" for path in paths))
