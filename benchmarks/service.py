"""One replica beside a JSON echo and a plain loop around contextualbandits, on a real broker.

For a backlog, all sides are frozen while it is written, and then drain it in turn: the clock stops when all is
answered and, for the service, learned. One context in 20 is clicked. The model starts blank, and the first
backlog is shown beside the best of four. A fifth has headers, which only the service copies.
"""

import signal
import threading
import time
from contextlib import closing

import numpy as np
import orjson
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks.stage import PARTITIONS, click, contexts, seconds_to_drain, staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker

RATE = 2000
TRACED = [("traceparent", b"00-%032x-%016x-01" % (1, 2)), ("__TypeId__", b"com.example.Context")]


def drain(service, sides, ids, dimension, click_every=20, headers=None):
    """Contexts a second, by side."""
    for process in sides.values():
        process.send_signal(signal.SIGSTOP)
    producer, topic = Producer({**service.client, "queue.buffering.max.messages": 0}), service.topic("contexts")
    for number, value in zip(ids, contexts(ids, dimension), strict=True):
        producer.produce(topic, value, b"user-%d" % (number % 50_000), headers=headers)
        if number % click_every == 0:
            producer.produce(service.topic("rewards"), click(number))
    producer.flush()
    learned = {"clicks": ids.stop // click_every, "impressions": ids.stop}
    return {role: len(ids) / seconds_to_drain(service, role, side, ids.stop, **learned) for role, side in sides.items()}


def round_trips(service, role, ids, dimension, rate=RATE):
    """Milliseconds from sending each context, at a steady rate, to reading its answer."""
    producer, values = Producer({**service.client, "linger.ms": 0}), contexts(ids, dimension)
    sent, trips = {}, []

    def send():
        started = time.perf_counter()
        for nth, (number, value) in enumerate(zip(ids, values, strict=True)):
            time.sleep(max(started + nth / rate - time.perf_counter(), 0))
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
    return np.array(trips[rate // 2 :]) * 1000


def backlogs(address):
    header("contexts a second", "backlog", "linucb", "plain loop", "ratio", "JSON echo")
    for arms, dimension, size in [(20, 6, 200_000), (100, 32, 150_000), (1000, 32, 60_000)]:
        with staged(address, arms, dimension, ["plain-loop", "echo"]) as (service, sides):
            runs = [drain(service, sides, range(n * size, (n + 1) * size), dimension) for n in range(4)]
            traced = drain(service, sides, range(4 * size, 5 * size), dimension, headers=TRACED)
        for title, among in {"first": runs[:1], "best": runs, "traced": [traced]}.items():
            ours, plain, echo = (round(max(run[role] for run in among), -3) for role in sides)
            row(f"{arms} x {dimension}", title, f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:.1f}x", f"{echo:,.0f}")


def main():
    with real_broker() as address:
        backlogs(address)
