"""A backlog of a front page's traffic, through one replica and through a plain loop around contextualbandits.

Both sides are frozen while a backlog is written, and then drain it in turn. A backlog holds new contexts, the tracking
events that follow each side's own answers to the backlog before, and a change of stories. The clock stops when all is
answered and, for the service, learned.
"""

import os
import signal
import subprocess
import sys
from contextlib import closing
from statistics import median

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.front_page.workload import CLICK, SETTINGS, SLOTS, FrontPage, trace_headers
from benchmarks.stage import PARTITIONS, seconds_to_drain, staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker

SIZE, BACKLOGS = 60_000, 5
TRACKING = {"recommendations": "rewards", "peer": "peer-tracking"}  # by the role of a side's answers


def rates(address, candidates):
    """Each backlog's contexts a second, for the service and for the peer."""
    page = FrontPage(candidates)
    settings = SETTINGS | {"arms": page.stories, "rewards": {"events": [CLICK]}}
    with staged(address, 0, 0, **settings) as (service, sides):
        for role in ("peer", "peer-tracking"):
            service.create(role, PARTITIONS)
        command = [sys.executable, "-m", "benchmarks.front_page.peer", address, service.name]
        sides["peer"] = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"})
        try:
            sides["peer"].stdout.readline()
            return list(_backlogs(service, sides, page))
        finally:
            sides["peer"].kill()


def _backlogs(service, sides, page):
    producer = Producer({**service.client, "queue.buffering.max.messages": 0})
    for process in sides.values():
        process.send_signal(signal.SIGSTOP)
    for turn in range(BACKLOGS):
        numbers = range(turn * SIZE, (turn + 1) * SIZE)
        for role in sides if turn else ():
            for event in page.tracking(_answers(service, role, numbers.start)):
                producer.produce(service.topic(TRACKING[role]), event)
        for story, value in page.replace_stories() if turn else ():
            producer.produce(service.topic("arms"), value, story)
        for number, value in zip(numbers, page.contexts(numbers), strict=True):
            producer.produce(service.topic("contexts"), value, b"user-%d" % number, headers=trace_headers(number))
        producer.flush()
        yield [
            SIZE / seconds_to_drain(service, role, process, numbers.stop, impressions=SLOTS * numbers.stop)
            for role, process in sides.items()
        ]


def _answers(service, role, total):
    """A side's answers to the latest backlog."""
    with closing(Consumer({**service.client, "group.id": "readers", "fetch.queue.backoff.ms": 2})) as reader:
        reader.assign([TopicPartition(service.topic(role), each, OFFSET_BEGINNING) for each in range(PARTITIONS)])
        values = []
        while len(values) < total:
            values += [message.value() for message in reader.consume(total - len(values), 0.1)]
    latest = (value for value in values if int(value[21 : value.index(b'"', 21)]) >= total - SIZE)
    return list(map(orjson.loads, latest))


def main():
    header("contexts a second", "backlog", "linucb", "plain loop", "ratio")
    with real_broker() as address:
        for title, candidates in {"front page": 0, "with 50 candidates": 50}.items():
            first, *later = rates(address, candidates)
            for backlog, (ours, plain) in {"first": first, "later": map(median, zip(*later, strict=True))}.items():
                row(title, backlog, f"{round(ours, -2):,.0f}", f"{round(plain, -2):,.0f}", f"{ours / plain:.1f}x")
