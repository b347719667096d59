"""The gateway and a replica, beside FastAPI services around contextualbandits and Vowpal Wabbit. Needs wrk.

The model has 100 arms x 32 features, and one answer in 20 is followed by a click. The sides take turns, and each figure
is the median of its turns. Rates count answered recommendations, while latencies and failures cover the rewards too.
CPU time runs until all that was answered is learned. That of the broker is shown apart, and that of wrk not at all.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.http_peers import PEERS, WINDOW_SECONDS
from benchmarks.stage import contexts, staged
from benchmarks.tables import header, row
from tests.support.broker import free_port, real_broker
from tests.support.deployment import LINUCB
from tests.support.waiting import until

ARMS, DIMENSION, RATE, CONNECTIONS = 100, 32, 1000, 256
OURS = "linucb gateway + replica"


class Side(NamedTuple):
    port: int
    pids: list[int]
    learned: Callable[[str], float]  # how many "impressions" or "clicks" so far


def get(port, path):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
        return response.read()


@contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@contextmanager
def ours(service):
    # The peers have no deadline, so a request that is merely slow must not fail here either.
    port = free_port()
    config = service.config(gateway={"port": port, "timeout_ms": 5000}, log={"level": "warning"})
    with running(*LINUCB, "gateway", "--config", config) as pid:
        until(lambda: get(port, "/readyz"))
        yield Side(port, [pid, service.replicas[0].process.pid], lambda what: service.metric(f"{what}_total"))


@contextmanager
def peer(kind):
    port = free_port()
    with running(sys.executable, "-m", "benchmarks.http_peers", kind, port, ARMS) as pid:
        until(lambda: get(port, "/learned"))
        yield Side(port, [pid], lambda what: json.loads(get(port, "/learned"))[what])


def cpu_seconds(pids):
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def turn(bodies, broker, side, seconds, rate=""):
    """One run of wrk: what gateway.lua reports, and the CPU seconds of the side and of the broker."""
    impressions, before = side.learned("impressions"), (cpu_seconds(side.pids), cpu_seconds(broker))
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s", f"-s{Path(__file__).with_suffix('.lua')}"]
    variables = os.environ | {"CONTEXTS": str(bodies), "RATE": str(rate)}
    printed = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{side.port}"], env=variables)
    found = json.loads(printed.splitlines()[-1])
    time.sleep(WINDOW_SECONDS + 0.3)
    until(lambda: side.learned("impressions") >= impressions + found["answers"], 20)
    return found | {"cpu": cpu_seconds(side.pids) - before[0], "broker_cpu": cpu_seconds(broker) - before[1]}


def report(name, peaks, steadies, clicks, broker):
    def answers_per(key, turns):
        return f"{median(each['answers'] / each[key] for each in turns):,.0f}"

    broker_share = f"{median(each['broker_cpu'] / each['cpu'] for each in peaks):+.0%}" if broker else "not measured"
    row(
        name,
        answers_per("seconds", peaks),
        answers_per("cpu", peaks),
        broker_share if name == OURS else "none",
        answers_per("seconds", steadies),
        *(f"{median(each[key] for each in steadies):.1f} ms" for key in ("median_ms", "p99_ms")),
        sum(each["failures"] for each in peaks + steadies),
        f"{clicks:,.0f} of {sum(each['rewards'] for each in peaks + steadies):,} sent",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=4, help="of each turn")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    if not shutil.which("wrk"):
        raise SystemExit("wrk is not installed; Debian's package has that name")
    with ExitStack() as stack:
        address = stack.enter_context(real_broker())
        broker = [child.pid for child in psutil.Process().children(recursive=True) if child.name() == "java"]
        service, _ = stack.enter_context(staged(address, ARMS, DIMENSION))
        sides = {OURS: stack.enter_context(ours(service))}
        sides |= {f"FastAPI + {kind}": stack.enter_context(peer(kind)) for kind in PEERS}
        bodies = service.folder / "contexts.jsonl"
        features = (json.loads(context)["features"] for context in contexts(range(5000), DIMENSION))
        bodies.write_text("\n".join(json.dumps({"features": each}) for each in features))

        run, peaks, steadies = partial(turn, bodies, broker), {}, {}
        for name, side in sides.items():
            run(side, options.seconds * (3 if name == OURS else 1))  # a new JVM is slow at first
        warm = {name: side.learned("clicks") for name, side in sides.items()}
        for name, side in list(sides.items()) * options.turns:
            peaks.setdefault(name, []).append(run(side, options.seconds))
            steadies.setdefault(name, []).append(run(side, options.seconds, RATE))

        at_rate = (f"at {RATE:,} a second: held", "median", "99th percentile")
        header("", "most a second", "per CPU second", "broker's CPU on top", *at_rate, "failed", "clicks learned")
        for name, side in sides.items():
            report(name, peaks[name], steadies[name], side.learned("clicks") - warm[name], broker)


if __name__ == "__main__":
    main()
