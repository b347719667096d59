"""A bandit on the real broker with its rivals beside it, all reading the same inputs."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import orjson
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.support.deployment import Deployment
from tests.support.waiting import until

PARTITIONS = 6


@contextmanager
def staged(address, arms, dimension, /, rivals=(), env=None, **settings):
    """Yields the deployment, and the processes by the role of the topic that each answers on."""
    settings = {
        "arms": list(range(arms)),
        "features": {"dimension": dimension},
        "topics": {"partitions": PARTITIONS},
        "journal": {"partitions": 12},
        "kafka": {"session.timeout.ms": 280_000},  # so that a side can be frozen while another is timed
    } | settings
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        service = Deployment(address, folder, **settings)
        stack.callback(_clear_away, service)
        replica = service.start(env)
        until(lambda: len(replica.logs("took partitions")) == 4)
        sides = {"recommendations": replica.process}
        for role in (*rivals, "echo-journal"):
            service.create(role, PARTITIONS)
        for kind in rivals:
            command = [sys.executable, "-m", "benchmarks.rivals", kind, address, service.name, str(arms)]
            sides[kind] = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"})
            stack.callback(sides[kind].kill)
            sides[kind].stdout.readline()
        yield service, sides


def _clear_away(service):
    service.close()
    ours = [topic for topic in service.admin.list_topics().topics if topic.startswith(service.name)]
    for future in service.admin.delete_topics(ours).values():
        future.result()


def contexts(ids, dimension):
    X = np.random.default_rng(ids[0]).normal(size=(len(ids), dimension))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).round(4)
    return [
        orjson.dumps({"event_id": f"event-{number}", "features": x}, option=orjson.OPT_SERIALIZE_NUMPY)
        for number, x in zip(ids, X, strict=True)
    ]


def click(number):
    return orjson.dumps({"event_id": f"event-{number}", "reward": 1})


def records_in(service, role):
    wanted = {TopicPartition(service.topic(role), each): OffsetSpec.latest() for each in range(PARTITIONS)}
    return sum(future.result().offset for future in service.admin.list_offsets(wanted).values())


def seconds_to_drain(service, role, process, answers, **learned):
    """Thaws a side until its topic holds `answers` records and the service has reached each count in `learned`."""
    started = time.perf_counter()
    process.send_signal(signal.SIGCONT)
    while records_in(service, role) < answers:
        assert process.poll() is None
        time.sleep(0.02)
    for name, total in learned.items():
        while role == "recommendations" and service.metric(f"{name}_total") < total:
            time.sleep(0.02)
    seconds = time.perf_counter() - started
    process.send_signal(signal.SIGSTOP)
    return seconds


def process_metric(replica, name):
    lines = replica.get("/metrics")[1].splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"process_{name} "))
