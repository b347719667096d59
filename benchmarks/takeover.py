"""Takeover: a killed replica, a rolling restart, and a new owner of millions of open events."""

import argparse
import tempfile
import time
from contextlib import closing, contextmanager

import numpy as np

from benchmarks.tables import header, row
from linucb.bandit.arrays import strings
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import Clock
from linucb.core.journal.packing import Entries, pack
from linucb.core.journal.records import ROW
from linucb.settings.loading import load_settings
from tests.faults.caller import Caller
from tests.faults.watching import members
from tests.support.broker import real_broker
from tests.support.deployment import Deployment
from tests.support.oracle import joined
from tests.support.waiting import until

RATE, BATCH = 500, 20_000
ARMS = [f"arm-{number}" for number in range(20)]
SETTINGS = {
    "arms": ARMS,
    "topics": {"partitions": 6},
    "journal": {"partitions": 12},
    "rewards": {"window_seconds": 600},
}


@contextmanager
def deployed(address, replicas):
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(address, folder, **SETTINGS)) as service:
        for replica in [service.launch() for _ in range(replicas)]:
            replica.ready()
        settle(service)
        yield service


def settle(service):
    """Until every running replica has its share of the work."""

    def is_shared(group):
        shares = members(service, group) or []
        return len(shares) == len(service.running()) and min(shares) > 0

    until(lambda: all(map(is_shared, ("decide", "forward", "join"))))


@contextmanager
def asking(service, prefix):
    """Steady traffic, which has all been answered when the block is left."""
    with closing(Caller(service, RATE, 1, resent_share=0, prefix=prefix)) as caller:
        until(lambda: len(caller.events) > RATE)
        yield caller.events
        caller.stop_asking()
        until(caller.is_answered)


def worst_delay(events):
    return f"{max(event.answered_at - event.asked_at for event in events.values()):.1f} s"


def rolling_restart(service):
    """As a Deployment of Kubernetes rolls: the old replica is stopped as soon as its successor is ready."""
    with asking(service, "rolling") as events:
        for old in service.running():
            service.start()
            assert old.stop() == 0
        settle(service)
    void = sum(event.is_void for join in joined(service.read("journal"), 6) for event in join.originals)
    row("rolling restart of 3 replicas: worst delay of an answer", worst_delay(events))
    row(f"the same: void events, of {len(events):,}", void)
    row("the same: events answered twice", sum(len(event.answers) > 1 for event in events.values()))


def kill(service):
    with asking(service, "kill") as events:
        service.running()[0].kill()
        killed_at, asked = time.time(), len(events)
        until(lambda: len(events) > asked + RATE)
    last_answer = max(event.answered_at for event in events.values())
    row("SIGKILL of 1 replica in 3: until its contexts are answered again", f"{last_answer - killed_at:.1f} s")


def fill_journal(service, count):
    settings, random, arms = load_settings(service.config()), np.random.default_rng(1), strings(ARMS)
    for first in range(0, count, BATCH):
        event_ids = [f"open-{number}" for number in range(first, min(first + BATCH, count))]
        rows = np.zeros(n := len(event_ids), ROW)
        rows["key"], rows["time_ms"] = hashes_of(event_ids), time.time() * 1000
        rows["value"] = rows["weight"] = rows["slots"] = 1
        entries = Entries(rows, strings(event_ids), random.choice(arms, n), random.random((n, 6)), {})
        for record in pack(entries, settings, 0, Clock()):
            service.producer.produce(service.topic("journal"), record.value, partition=record.partition)
        assert service.producer.flush(60) == 0


def take_over(service, count):
    """The only replica stops, and one that has never seen the journal takes all of it."""
    fill_journal(service, count)
    until(lambda: service.metric("impressions_total") == count, 300)
    service.running()[0].stop()
    launched_at, heir = time.time(), service.start()
    with closing(Caller(service, RATE, 1, resent_share=0)) as caller:
        # Caught up: it holds the old events, and all but the last half second of the new.
        until(lambda: heir.metric("pending_impressions") >= count + len(caller.events) - RATE // 2, 300)
        seconds = time.time() - launched_at
        caller.stop_asking()
        until(caller.is_answered)
    row(f"taking over {count:,} open events, from the launch of the process", f"{seconds:.1f} s")
    row(f"the same: worst delay of the {len(caller.events):,} answers meanwhile", worst_delay(caller.events))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open-events", type=int, default=5_000_000)
    open_events = parser.parse_args().open_events
    header(f"at {RATE} contexts a second", "measured")
    with real_broker() as address:
        with deployed(address, 3) as service:
            rolling_restart(service)
            kill(service)
        with deployed(address, 1) as service:
            take_over(service, open_events)


if __name__ == "__main__":
    main()
