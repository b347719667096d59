"""Each command that works on a running service, on a usual deployment and on one ten times its size."""

import signal
import time

import orjson

from benchmarks.service import drain
from benchmarks.stage import staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker
from tests.support.waiting import until

SIZES = [(300, 100_000), (3000, 1_000_000)]  # arms, and contexts in the journal
DIMENSION = 16


def timings(service, arms):
    """Seconds by command."""
    model, catalogue = service.folder / "model.linucb", service.folder / "arms.csv"
    address = service.client["bootstrap.servers"]
    catalogue.write_text("arm\n" + "".join(f"new-{number}\n" for number in range(arms)))
    commands = {
        "check": [],
        "ask": [orjson.dumps([0.25] * DIMENSION).decode()],
        "reward": ["event-1"],
        "learning pause": [],
        "learning resume": [],
        "snapshots": [],
        "arms list": [],
        "model show": [],
        "model export": [model],
        "model rollback": [service.replicas[0].logs("wrote a snapshot")[-1]["version"], "--yes"],
        "model import": [model, "--yes"],
        "model rebuild": ["--yes"],
        "log export": [service.folder / "log.parquet", "--open"],
        "train": [service.folder / "log.parquet", "--output", service.folder / "trained.linucb"],
        "init": ["--topic", service.topic("contexts"), "--bootstrap-servers", address, "--force"],
        "arms add": ["one-more"],
        "arms pin": ["one-more", 1],
        "arms import": [catalogue],
    }
    seconds = {}
    for command, arguments in commands.items():
        started = time.perf_counter()
        result = service.run(*command.split(), *arguments)
        seconds[command] = time.perf_counter() - started
        assert result.returncode == 0, result.stderr
    return seconds


def measured(address, arms, size):
    with staged(address, arms, DIMENSION, snapshots={"interval_seconds": 10}) as (service, sides):
        drain(service, sides, range(size), DIMENSION)
        sides["recommendations"].send_signal(signal.SIGCONT)
        until(lambda: service.replicas[0].logs("wrote a snapshot"))
        return timings(service, arms)


def main():
    with real_broker() as address:
        columns = [measured(address, *size) for size in SIZES]
    header("seconds", *(f"{arms:,} x {DIMENSION}, {size:,} contexts" for arms, size in SIZES))
    for command in columns[0]:
        row(f"`{command}`", *(f"{column[command]:.1f}" for column in columns))
