"""The memory and time of `linucb evaluate` as the log grows. ROWS sets the largest log."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import header, row

WRITE = """
import duckdb, sys
features = ", ".join(f"random() AS x{column}" for column in range(6))
duckdb.sql(f'''SELECT 'arm-' || floor(random() * 20)::INT AS arm, (random() < 0.04)::INT AS reward, 0.05 AS probability,
    {features} FROM range({int(sys.argv[2])})''').write_parquet(sys.argv[1])
"""


def measure(log):
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "linucb", "evaluate", log, "--json"], stdout=subprocess.PIPE) as child:
        rows = json.load(child.stdout)["impressions"]
        usage = os.wait4(child.pid, 0)[2]
    row(f"{rows:,}", f"{usage.ru_maxrss / 1024:.0f}", f"{time.perf_counter() - started:.1f}")


def main():
    largest = int(os.environ.get("ROWS", 2_000_000))
    header("rows of Parquet (20 arms, 6 features)", "peak memory, MB", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (largest // 10, largest):
            log = Path(folder, "log.parquet")
            # In a process of its own, since a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, "-c", WRITE, log, str(rows)], check=True, stdout=subprocess.DEVNULL)
            measure(log)
