"""Memory, start-up, idling, and how soon a click is learned."""

import statistics
import subprocess
import threading
import time
import tracemalloc

import numpy as np

from benchmarks.service import RATE, round_trips
from benchmarks.stage import contexts, process_metric, staged
from benchmarks.tables import header, row
from linucb import Bandit
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.core.join.join import Join
from linucb.core.join.writer import PartitionState, next_update
from linucb.core.model import updates
from linucb.core.model.model import Model, genesis_for
from linucb.settings.rules import Rules
from tests.support.broker import real_broker
from tests.support.deployment import LINUCB
from tests.support.waiting import until


def journal(dimension, batches, batch):
    """A blank model of 100 arms, and journal records for it."""
    rules = Rules(features={"dimension": dimension}, policy={"l2": 1}, journal={"partitions": 1})
    model, responder = Model.begin(genesis_for(rules.features, 1)), Responder(rules, JsonCodec(rules))
    model.apply(1, updates.Starting([str(arm) for arm in range(100)]), None)
    values = (contexts(range(n * batch, (n + 1) * batch), dimension) for n in range(batches))
    drafts = (
        each
        for some in values
        for each in responder.decided_portions(lambda: model, some, np.zeros(batch, int), {}, int)
    )
    return model, [record.value for draft in drafts for record in draft.decision.records]


def bytes_an_open_impression():
    _, records = journal(6, 200, 5000)
    tracemalloc.start()
    join = Join(6, 0)
    for offset, value in enumerate(records):
        join.fold([(offset, 0, value)])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / join.pending - 8 * 6


def milliseconds_an_update(rows):
    """To decode, apply and solve another replica's update, at 100 x 32."""
    (model, records), times = journal(32, 20, rows), []
    share, solver = PartitionState(model, 0), Responder(Rules(), JsonCodec(Rules())).decide.engines.of(model).solver
    for offset, value in enumerate(records):
        share.fold(model, [(offset, 0, value)])
        encoded, started = updates.FORMAT.encode(next_update(model, {0: share}, 0)[0]), time.perf_counter()
        model.apply(model.version + 1, updates.FORMAT.decode(encoded), None)
        solver.refresh()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def click_to_model_ms(service):
    """Under load, until an answer's score shows the click."""
    load = threading.Thread(target=round_trips, args=(service, "recommendations", range(RATE * 12), 32))
    load.start()
    x, times = [1] + [0] * 31, []
    time.sleep(2)
    for probe in range(30):
        only = {"candidates": [f"probe-{probe}"]}
        first = service.ask(x, **only)
        time.sleep(0.1 + probe % 10 * 0.007)
        started = time.perf_counter()
        service.reward(first)
        while service.ask(x, **only, explain=True)["explanation"][0]["estimate"] == 0:
            pass
        times.append(time.perf_counter() - started)
    load.join()
    return statistics.median(times) * 1000


def share_of_a_core(replica, work):
    before = process_metric(replica, "cpu_seconds_total")
    seconds = timed(work)
    return (process_metric(replica, "cpu_seconds_total") - before) / seconds


def steady_load(service):
    (replica,), size = service.replicas, RATE * 30
    time.sleep(2)
    row("an idle replica", f"{share_of_a_core(replica, lambda: time.sleep(10)):.1%} of a core")
    busy = share_of_a_core(replica, lambda: round_trips(service, "recommendations", range(10**6, 10**6 + size), 32))
    row("a replica at 2,000 contexts a second", f"{busy:.0%} of a core")
    for role in ("recommendations", "journal", "updates"):
        row(f"the same: {role} topic", f"{sum(map(len, service.read(role))) / size:.0f} bytes a context")


def start_seconds(address):
    with staged(address, 0, 32, kafka={}, snapshots={"interval_seconds": 1}) as (service, _):
        bandit, random = Bandit(range(10_000), 32, l2=1), np.random.default_rng(0)
        bandit.learn(random.normal(size=(100_000, 32)), random.integers(10_000, size=100_000), np.ones(100_000))
        bandit.save(service.folder / "model")
        assert service.run("model", "import", service.folder / "model", "--yes").returncode == 0
        until(lambda: any(entry["bytes"] > 10**7 for entry in service.replicas[0].logs("wrote a snapshot")))
        service.replicas[0].stop()
        return timed(service.start)


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main():
    header("what", "measured")
    row("memory for an open impression, beside its features", f"{bytes_an_open_impression():.0f} bytes")
    for rows in (100, 2000):
        row(f"taking an update of {rows:,} impressions at 100 x 32", f"{milliseconds_an_update(rows):.1f} ms")
    helping = [timed(lambda: subprocess.run([*LINUCB, "--help"], capture_output=True)) for _ in range(5)]
    row("`linucb --help`", f"{statistics.median(helping):.2f} s")
    with real_broker() as address:
        with staged(address, 100, 32, kafka={}) as (service, _):
            steady_load(service)
            row("from a click to an answer that shows it, median, under load", f"{click_to_model_ms(service):.0f} ms")
        row("start with 10,000 arms x 32", f"{start_seconds(address):.1f} s")
