"""The longest wait for an answer at the largest allowed models, through each kind of heavy work.

One caller sends a context 20 ms after each answer. An event is timed from when its record is written until an answer
shows it. The records are written from here, since the commands that write them would compete for the cores.
"""

import sys
import threading
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition
from msgspec.structs import replace

from benchmarks.stage import PARTITIONS, staged
from benchmarks.tables import header, row
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.prior_fit import fit_prior
from linucb.bandit.model.statistics import amounts_of
from linucb.core.model import updates
from linucb.core.model.eviction import arm_limit_for
from linucb.core.model.snapshots import restorable
from linucb.kafka.cluster import Cluster
from linucb.kafka.snapshot_store import SnapshotStore
from linucb.settings.layout import Layout
from linucb.settings.loading import load_settings
from tests.support.broker import real_broker
from tests.support.waiting import until

WIDTHS, ROWS_AN_ARM = (32, 512), 20
PAUSE_SECONDS, QUIET_SECONDS, PATIENCE_SECONDS = 0.02, 2, 180
RANDOM = np.random.default_rng(0)


def readers(count, width):
    return RANDOM.normal(size=(count, width)) / np.sqrt(width)


def trained(arms, width, policy):
    table, ids = Arms(Layout(dimension=width)), [str(arm) for arm in range(arms)]
    indexes = table.enter(ids)
    table.status[indexes] = Status.ACTIVE
    shown = indexes.repeat(ROWS_AN_ARM)
    table.add_rows(shown, readers(len(shown), width), amounts_of(1.0, 1.0 * (RANDOM.random(len(shown)) < 0.05)))
    table.prior = fit_prior(table, policy)
    return ModelFile(table, policy)


def full_update(arms, width):
    """As many rows as one record holds, spread over the arms, for a model that has had one import."""
    count = updates.MAX_UPDATE_BYTES // (8 * width + 60)
    named = [str(arm) for arm in RANDOM.permutation(arms)[:count]]
    return replace(
        updates.bookmark_update({}),
        epoch=1,
        arms=named,
        row_arms=(np.arange(count) % len(named)).astype("<i4").tobytes(),
        row_features=readers(count, width).tobytes(),
        row_amounts=amounts_of(1.0, np.zeros(count)).tobytes(),
    )


class Caller:
    def __init__(self, service, width):
        self._topic, self._width, self.version = service.topic("contexts"), width, -1
        self._producer = Producer({**service.client, "linger.ms": 0})
        self._reader = Consumer({**service.client, "group.id": "timer", "enable.auto.commit": False})
        answers = service.topic("recommendations")
        self._reader.assign([TopicPartition(answers, each, OFFSET_END) for each in range(PARTITIONS)])
        self._reader.poll(0.7)

    def ask(self):
        """Returns the seconds until the answer."""
        context = {"event_id": uuid.uuid4().hex, "features": readers(1, self._width)[0].tolist()}
        started = time.perf_counter()
        self._producer.produce(self._topic, orjson.dumps(context), partition=0)
        while (answer := orjson.loads(self._reader.poll(60).value()))["event_id"] != context["event_id"]:
            pass
        self.version = answer["model_version"]
        return time.perf_counter() - started

    @contextmanager
    def through(self, size, event):
        """Keeps asking until the block has ended, and prints a row."""
        waits, has_ended, started = [], threading.Event(), time.perf_counter()

        def trickle():
            while not has_ended.wait(PAUSE_SECONDS):
                waits.append(self.ask())

        (thread := threading.Thread(target=trickle)).start()
        try:
            yield
            seconds = time.perf_counter() - started
            time.sleep(0.3)
        finally:
            has_ended.set()
            thread.join()
        row(size, event, f"{max(waits) * 1000:.0f} ms", f"{np.median(waits) * 1000:.0f} ms", f"{seconds:.1f} s")

    def close(self):
        self._producer.flush()
        self._reader.close()


def active_arms(replica):
    """Parsing all the metrics would hold up the caller's thread."""
    return float(replica.get("/metrics")[1].partition("\nlinucb_arms ")[2].split(maxsplit=1)[0])


def measure(service, caller, arms, width):
    size, cluster = f"{arms:,} x {width}", Cluster(load_settings(service.config()))
    store, file = SnapshotStore(cluster), trained(arms, width, cluster.settings.policy)
    imported, prior = store.write(file, "import", 0), file.arms.prior
    del file

    def take(event, *records):
        with caller.through(size, event):
            for record in records:
                service.send("updates", updates.FORMAT.encode(record), partition=0)
            end = cluster.ends(service.topic("updates"), [0])[0]
            until(lambda: caller.version >= end - 1, PATIENCE_SECONDS)

    def edit(event, edits):
        active = active_arms(replica)
        with caller.through(size, event):
            for each in edits:
                service.producer.produce(service.topic("arms"), orjson.dumps(each), each["arm"])
            service.producer.flush()
            until(lambda: time.sleep(0.2) or active_arms(replica) <= active - len(edits) * 0.9, PATIENCE_SECONDS)

    caller.ask()
    take("an import", updates.Replace(imported.name, True))
    service.replicas[0].stop()
    replica = service.start(snapshots={"interval_seconds": 1})
    row(size, "from `/readyz` to the first answer", f"{caller.ask() * 1000:.0f} ms", "", "")
    with caller.through(size, "a snapshot"):
        written = len(replica.logs("wrote a snapshot"))  # the next one may be nearly done
        until(lambda: len(replica.logs("wrote a snapshot")) > written + 1, PATIENCE_SECONDS)
    replica.stop()
    snapshot, replica = restorable(store.manifests())[0], service.start()
    caller.ask()
    with caller.through(size, "nothing"):
        time.sleep(QUIET_SECONDS)
    take("three full updates", *[full_update(arms, width) for _ in range(3)])
    take("a decay step", replace(updates.bookmark_update({}), epoch=1, clock=Clock(1)))
    take("a new prior", updates.prior_update(prior, caller.version))
    take("a pause", updates.Pause("hand"))
    take("a resume", updates.Resume())
    edit("a catalogue edit", [{"arm": "0", "status": "paused"}])
    edit("an eviction", [{"arm": str(arm + 1), "ends_at": "2020-01-01T00:00:00Z"} for arm in range(arms // 10 + 1)])
    take("a rollback", updates.Rewind(snapshot.name, True))
    take("new arm features", updates.ArmLayout(Layout(named={"fresh": {"type": "boolean"}}).declared()))
    peak_kb = Path(f"/proc/{replica.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    row(size, f"peak memory {int(peak_kb) / 1e6:.2f} GB; rule {0.3 + 90e-9 * arms * width**2:.2f} GB", "", "", "")


def main():
    """Sizes such as `500x32` may be given as arguments."""
    sizes = [tuple(map(int, each.split("x"))) for each in sys.argv[1:]]
    header("model", "through", "longest wait", "median wait", "until it shows")
    with real_broker() as address:
        for arms, width in sizes or [(arm_limit_for(width), width) for width in WIDTHS]:
            settings = {"policy": {"alpha": "auto"}, "snapshots": {"interval_seconds": 3600}, "kafka": {}}
            with staged(address, 1, width, **settings) as (service, _), closing(Caller(service, width)) as caller:
                measure(service, caller, arms, width)


if __name__ == "__main__":
    main()
