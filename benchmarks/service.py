"""One replica beside a JSON echo and a plain loop around contextualbandits, on a real broker.

For a backlog, all sides are frozen while it is written, and then drain it in turn: the clock stops when all is
answered and, for the service, learned. One context in 20 is clicked. The best of three backlogs counts.
"""

import signal
import statistics
import threading
import time
from contextlib import closing

import numpy as np
import orjson
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks.stage import PARTITIONS, click, contexts, records_in, staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker

RATE, SECONDS = 2000, 5


def drain(service, sides, ids, dimension, click_every=20):
    """Contexts a second, by side."""
    for process in sides.values():
        process.send_signal(signal.SIGSTOP)
    producer, topic = Producer({**service.client, "queue.buffering.max.messages": 0}), service.topic("contexts")
    for number, value in zip(ids, contexts(ids, dimension), strict=True):
        producer.produce(topic, value, b"user-%d" % (number % 50_000))
        if number % click_every == 0:
            producer.produce(service.topic("rewards"), click(number))
    producer.flush()
    rates = {}
    for role, process in sides.items():
        started = time.perf_counter()
        process.send_signal(signal.SIGCONT)
        while records_in(service, role) < ids.stop:
            time.sleep(0.02)
        while role == "recommendations" and service.metric("clicks_total") < ids.stop // click_every:
            time.sleep(0.02)
        while role == "recommendations" and service.metric("impressions_total") < ids.stop:
            time.sleep(0.02)
        rates[role] = len(ids) / (time.perf_counter() - started)
        process.send_signal(signal.SIGSTOP)
    return rates


def round_trips(service, role, ids, dimension):
    """Milliseconds from sending each context, at a steady rate, to reading its answer."""
    producer, values = Producer({**service.client, "linger.ms": 0}), contexts(ids, dimension)
    sent, trips = {}, []

    def send():
        started = time.perf_counter()
        for nth, (number, value) in enumerate(zip(ids, values, strict=True)):
            time.sleep(max(started + nth / RATE - time.perf_counter(), 0))
            sent[f"event-{number}"] = time.perf_counter()
            producer.produce(service.topic("contexts"), value, partition=number % PARTITIONS)
            if number % 20 == 0:
                producer.produce(service.topic("rewards"), click(number - 100))
            producer.poll(0)
        producer.flush()

    with closing(Consumer({**service.client, "group.id": "timer", "enable.auto.commit": False})) as reader:
        reader.assign([TopicPartition(service.topic(role), each, OFFSET_END) for each in range(PARTITIONS)])
        while reader.poll(1):
            pass
        (sender := threading.Thread(target=send)).start()
        while len(trips) < len(ids):
            if started := sent.get(orjson.loads(reader.poll(20).value())["event_id"]):
                trips.append(time.perf_counter() - started)
        sender.join()
    return np.array(trips[RATE // 2 :]) * 1000


def backlogs(address):
    header("draining a backlog, contexts a second", "linucb", "plain loop", "ratio", "JSON echo")
    for arms, dimension, size in [(20, 6, 400_000), (100, 32, 250_000), (1000, 32, 100_000)]:
        with staged(address, arms, dimension, ["plain-loop", "echo"]) as (service, sides):
            runs = [drain(service, sides, range(n * size, (n + 1) * size), dimension) for n in range(3)]
        ours, plain, echo = (max(run[role] for run in runs) for role in sides)
        row(f"{arms} x {dimension}", f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:.1f}x", f"{echo:,.0f}")


def latencies(address):
    header("round trip at 2,000 a second, 100 x 32, ms", "median", "99th percentile")
    size, found = RATE * SECONDS, {}
    with staged(address, 100, 32, ["journaling-echo"], snapshots={"interval_seconds": 2}) as (service, sides):
        for turn, role in enumerate(list(sides) * 3):
            for other, process in sides.items():
                process.send_signal(signal.SIGCONT if other == role else signal.SIGSTOP)
            trips = round_trips(service, role, range(turn * size, (turn + 1) * size), 32)
            found.setdefault(role, []).append(np.percentile(trips, [50, 99]))
    for title, turns in zip(
        ["linucb, with a snapshot every 2 s", "echo that journals first"], found.values(), strict=True
    ):
        row(title, *(f"{statistics.median(column):.1f}" for column in zip(*turns, strict=True)))


def main():
    with real_broker() as address:
        backlogs(address)
        latencies(address)
