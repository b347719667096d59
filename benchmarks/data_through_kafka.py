"""What the loop's lag costs: labelled data through the service at a steady rate, and one row at a time.

Both sides get the same rows in the same order, with the default policy. A click is sent as soon as its answer is read.
"""

import time
from contextlib import closing

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks import learning
from benchmarks.stage import PARTITIONS, staged
from benchmarks.tables import header, row
from linucb import Bandit
from linucb.bandit.features.encoder import Encoder
from linucb.settings.layout import Layout
from tests.support.broker import real_broker

RATES, SEED = (1000, 5000), 0
PATIENCE_SECONDS = 60


def lost_through(service, contexts, labels, per_second):
    producer, sent, misses, answered = service.producer, 0, 0, set()
    with closing(Consumer({**service.client, "group.id": "readers", "fetch.queue.backoff.ms": 2})) as answers:
        topic = service.topic("recommendations")
        answers.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)])
        # A first exchange, which teaches nothing, so that connecting is not taken for lag.
        service.send("contexts", {"event_id": "hello", "features": {}, "candidates": []})
        assert answers.poll(PATIENCE_SECONDS)
        started = time.monotonic()
        while len(answered) < len(contexts):
            seconds = time.monotonic() - started
            assert seconds < len(contexts) / per_second + PATIENCE_SECONDS, "the service stopped answering"
            for context in contexts[sent : int(seconds * per_second)]:
                producer.produce(service.topic("contexts"), context)
                sent += 1
            for message in answers.consume(1000, 0.002):
                answer = orjson.loads(message.value())
                answered.add(number := int(answer["event_id"]))
                if answer["arm"] == str(labels[number]):
                    producer.produce(service.topic("rewards"), orjson.dumps({"event_id": number, "reward": 1}))
                else:
                    misses += 1
            producer.poll(0)
    producer.flush()
    return misses


def compare(address, name):
    rows, named, classes = learning.labelled(name)
    arms, labels = np.unique(classes, return_inverse=True)
    X = Encoder(Layout(named=named))(rows)[0]
    lost = [learning.lost(Bandit(range(len(arms)), X.shape[1], seed=SEED), X, labels.astype(str), SEED)]
    drawn = np.random.default_rng(SEED).integers(len(rows), size=learning.ROUNDS)
    contexts = [orjson.dumps({"event_id": number, "features": rows[index]}) for number, index in enumerate(drawn)]
    for per_second in RATES:
        with staged(address, len(arms), None, features={"named": named}, policy={"alpha": "auto"}) as (service, _):
            lost.append(lost_through(service, contexts, labels[drawn], per_second))
    return lost


def main():
    header(
        f"clicks lost in {learning.ROUNDS:,} rows", "one at a time", *(f"Kafka, {each:,} a second" for each in RATES)
    )
    with real_broker() as address:
        for name in ("mushroom", "segment"):
            row(name, *compare(address, name))
