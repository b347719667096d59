"""One replica under more contexts than it can answer, and under a flood of rewards.

Its capacity is the rate at which it answers and learns a backlog. Contexts then come at a multiple of that, each with
a deadline of 500 ms, and an answer is in time if the caller has read it by then. One answer in 20 is clicked, and the
caller sends a -1 for every refusal, as the Python client does. Each row is the middle one of three turns.
"""

import signal
import time
from contextlib import closing
from operator import itemgetter

import numpy as np
from confluent_kafka import OFFSET_END, Consumer, Message, Producer, TopicPartition

from benchmarks.service import drain
from benchmarks.stage import PARTITIONS, contexts, staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker
from tests.support.waiting import until

DIMENSION, BACKLOGS = 128, {300: 60_000, 1500: 15_000}  # by the number of arms
DEADLINE_MS, SECONDS, TURNS = 500, 6, 3
WARMING_TURNS = 5  # until then, a new broker's compiler takes most of a core
_ID = slice(len(b'{"event_id":"'), len(b'{"event_id":"') + 23)  # the deadline, then a serial number


def offer(service, rate, unmatched_rate=0):
    """How many contexts a second were sent, answered in time, answered late, and refused."""
    producer = Producer({**service.client, "linger.ms": 5, "queue.buffering.max.messages": 0})
    features = [value.partition(b",")[2] for value in contexts(range(20_000), DIMENSION)]
    contexts_topic, rewards_topic = service.topic("contexts"), service.topic("rewards")
    sent = unmatched = in_time = late = refused = 0
    with closing(Consumer({**service.client, "group.id": "caller", "fetch.queue.backoff.ms": 5})) as reader:
        reader.assign([TopicPartition(service.topic("recommendations"), p, OFFSET_END) for p in range(PARTITIONS)])
        reader.poll(1)
        started = time.time()
        while (elapsed := min(time.time() - started, SECONDS)) < SECONDS or in_time + late + refused < sent:
            deadline = int(time.time() * 1000) + DEADLINE_MS
            for number in range(sent, sent := int(elapsed * rate)):
                value = b'{"event_id":"%d%010d","deadline_ms":%d,%b' % (
                    deadline,
                    number,
                    deadline,
                    features[number % 20_000],
                )
                producer.produce(contexts_topic, value, None, number // 50 % PARTITIONS)
            for number in range(unmatched, unmatched := int(elapsed * unmatched_rate)):
                producer.produce(rewards_topic, b'{"event_id":"%d-%d","reward":1}' % (deadline, number))
            answers, now = reader.consume(20_000, 0.005), b"%d" % (time.time() * 1000)
            for answer in map(Message.value, answers):
                if b'"error"' in answer:
                    refused += 1
                    producer.produce(rewards_topic, b'{"event_id":"%b","reward":-1}' % answer[_ID])
                elif answer[_ID] < now:
                    late += 1
                elif (in_time := in_time + 1) % 20 == 0:
                    producer.produce(rewards_topic, b'{"event_id":"%b","reward":1}' % answer[_ID])
    producer.flush()
    return np.array([sent, in_time, late, refused]) / SECONDS


def main():
    header("model", "capacity", "load", "sent", "in time", "late", "refused", "in time, of the capacity")
    with real_broker() as address:
        for arms, size in BACKLOGS.items():
            with staged(address, arms, DIMENSION) as (service, sides):
                rates = [drain(service, sides, range(n * size, (n + 1) * size), DIMENSION) for n in range(3)]
                sides["recommendations"].send_signal(signal.SIGCONT)
                load_up(service, f"{arms} x {DIMENSION}", rates[-1]["recommendations"])


def turn(service, rate, unmatched_rate=0):
    figures = offer(service, rate, unmatched_rate)
    until(lambda: not service.metric("input_lag_records") and not service.metric("journal_lag_records"))
    return figures


def load_up(service, model, capacity):
    for _ in range(WARMING_TURNS):
        turn(service, 5 * capacity)
    for times, unmatched in [(2, 0), (5, 0), (0.5, 50_000)]:
        turns = [turn(service, times * capacity, unmatched) for _ in range(TURNS)]
        figures = sorted(turns, key=itemgetter(1))[TURNS // 2]
        load = f"{times}x" + (f", and {unmatched:,} unmatched rewards" if unmatched else "")
        row(model, f"{capacity:,.0f}", load, *(f"{each:,.0f}" for each in figures), f"{figures[1] / capacity:.0%}")
