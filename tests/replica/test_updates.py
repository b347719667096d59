"""A replica's threads for heavy records, on a real broker."""

import subprocess
import sys
import threading
from contextlib import closing

from msgspec.structs import replace

from linucb.bandit.model.forgetting import Clock
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.core.model.updates import Starting, bookmark_update
from linucb.kafka.bootstrap import load_or_create
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.kafka.topics.checks import prepare
from linucb.replica.scheduler import Scheduler
from linucb.replica.updates import UpdatesTask
from linucb.settings.loading import load_settings
from tests.faults.watching import throughout
from tests.support.waiting import until


class Gate:
    """Holds up a function, until it is opened."""

    def __init__(self, monkeypatch, owner, name):
        self.is_reached, self._opened, work = False, threading.Event(), getattr(owner, name)
        self.open = self._opened.set

        def wait_and_work(*arguments):
            self.is_reached = True
            assert self._opened.wait(60)
            return work(*arguments)

        monkeypatch.setattr(owner, name, wait_and_work)


def decay(tick):
    return replace(bookmark_update({}), epoch=0, clock=Clock(tick))


def test_the_loop_serves_the_model_before_while_threads_take_heavy_records(deploy, monkeypatch):
    cluster = Cluster(load_settings(deploy(features={"dimension": 96}).config()))
    prepare(cluster)
    with closing(Changelog(cluster, load_or_create(cluster))) as changelog:
        changelog.append_and_wait(Starting([str(arm) for arm in range(110)]))
        responder = Responder(cluster.settings, JsonCodec(cluster.settings))
        updates, engines = UpdatesTask(cluster.settings.policy, changelog, responder), responder.decide.engines
        tasks = Scheduler(updates.apply(), updates.solve())

        def run_until(condition):
            until(lambda: tasks.run(0) or condition())

        run_until(lambda: updates.has_engine)
        served, version = changelog.served, changelog.served.version
        engine = engines.of(served)
        applying = Gate(monkeypatch, changelog, "applied_to_copy")
        solving = Gate(monkeypatch, engines, "prepared")
        first = changelog.append(decay(1))
        run_until(lambda: applying.is_reached)
        assert changelog.model is served

        applying.open()
        run_until(lambda: solving.is_reached)
        second = changelog.append(decay(2))
        run_until(second.done)  # a heavy record does not wait for the engine
        light = changelog.append(bookmark_update({}))
        run_until(changelog.fetch)
        tasks.run(0)
        assert (first.result(), second.result(), light.done()) == (True, True, False)
        assert (changelog.served.version, changelog.served.arms.clock.tick) == (version, 0)
        assert engines.of(changelog.served) is engine

        solving.open()
        run_until(lambda: changelog.served.version == version + 3)
        policy = cluster.settings.policy
        assert changelog.served.to_file(policy).to_bytes() == restore(cluster).to_file(policy).to_bytes()

        changelog.append(bookmark_update({}))
        until(changelog.fetch)
        assert not changelog.read(lambda _: changelog.apply())
        assert changelog.apply()


def test_a_replica_that_sheds_contexts_takes_heavy_records_but_rests_before_it_solves_them(deploy, monkeypatch):
    monkeypatch.setattr("linucb.replica.updates._REST_SECONDS", 3600)
    cluster = Cluster(load_settings(deploy(features={"dimension": 96}).config()))
    prepare(cluster)
    with closing(Changelog(cluster, load_or_create(cluster))) as changelog:
        responder = Responder(cluster.settings, JsonCodec(cluster.settings))
        responder.admission.is_shedding = True
        updates = UpdatesTask(cluster.settings.policy, changelog, responder)
        tasks = Scheduler(updates.apply(), updates.solve())
        until(lambda: tasks.run(0) or updates.has_engine)

        heavy = changelog.append(Starting([str(arm) for arm in range(110)]))
        until(lambda: tasks.run(0) or heavy.done())

        throughout(0.5, lambda: tasks.run(0) or changelog.served.version < changelog.model.version)


def test_a_process_ends_with_its_status_while_a_thread_is_multiplying():
    program = """
import numpy as np
from linucb.replica.scheduler import exit_if_at_work, on_thread
exit_if_at_work(1)
next(on_thread(lambda: np.linalg.matrix_power(np.eye(900), 2**100_000)))
exit_if_at_work(7)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 7
