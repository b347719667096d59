"""Lost clicks on one front page through a replica and a real broker, beside those of `Bandit` on the same page."""

import time
from contextlib import closing

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.learning.players import lost, ours
from benchmarks.learning.problems import episodes_of
from benchmarks.learning.report import mean_and_error
from benchmarks.stage import PARTITIONS, staged
from benchmarks.tables import header, row
from linucb.admin.arms import publish
from linucb.events import Arm
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.settings.loading import load_settings
from tests.support.broker import real_broker
from tests.support.waiting import until

PAGE = "40 live, topics, late clicks, 2%"
PER_SECOND, PATIENCE_SECONDS = 2000, 60


class Application:
    """A player that reaches the service through its topics. It waits for catalogue edits, but never for learning."""

    def __init__(self, service, answers):
        self.service, self.answers = service, answers
        self.cluster = Cluster(load_settings(service.config()))
        self.changelog = Changelog(self.cluster, restore(self.cluster))
        self.edits, self.event_ids, self.next_batch = [], {}, 0.0

    def add(self, arm, features):
        self.edits.append(Arm(str(arm), "active", features.tolist()))

    def retire(self, arm):
        self.edits.append(Arm(str(arm), "retired"))

    def choose(self, X, live):
        if self.edits:
            self.edit_catalogue()
        time.sleep(max(self.next_batch - time.monotonic(), 0))
        self.next_batch, first, arms = time.monotonic() + len(X) / PER_SECOND, len(self.event_ids), {}
        for event_id, x in enumerate(X, first):
            self.event_ids[x.tobytes()] = event_id
            self.send("contexts", {"event_id": event_id, "features": x.tolist()})
        while len(arms) < len(X):
            answer = orjson.loads(self.answers.poll(PATIENCE_SECONDS).value())
            arms[int(answer["event_id"])] = int(answer["arm"])
        return np.array([arms[event_id] for event_id in range(first, first + len(X))])

    def show(self, X, arms, clicked):
        self.click(X[clicked], arms[clicked])

    def click(self, X, arms):
        for x in X:
            self.send("rewards", {"event_id": self.event_ids[x.tobytes()], "reward": 1})

    def send(self, role, event):
        self.service.producer.produce(self.service.topic(role), orjson.dumps(event))
        self.service.producer.poll(0)

    def edit_catalogue(self):
        ends, model = publish(self.cluster, self.edits), self.changelog.model
        while any(model.state.arms_offsets.get(partition, 0) < end for partition, end in ends.items()):
            self.changelog.poll(0.01)
        until(lambda: self.service.metric("model_version") >= model.version)
        self.edits.clear()


def lost_through_kafka(address, episode, seed):
    with (
        staged(address, 0, episode.batches[0].X.shape[1], policy={"alpha": "auto", "model": "hybrid"}) as (service, _),
        closing(Consumer({**service.client, "group.id": "readers", "fetch.queue.backoff.ms": 2})) as answers,
    ):
        topic = service.topic("recommendations")
        answers.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)])
        application = Application(service, answers)
        with closing(application.changelog):
            clicks = lost(episode, lambda *_: application, seed)
        service.producer.flush()
        return clicks


def main():
    episodes = episodes_of(PAGE)
    header("problem", "`Bandit`", f"Kafka, up to {PER_SECOND:,} contexts a second")
    with real_broker() as address:
        through_kafka = [lost_through_kafka(address, episode, seed) for seed, episode in episodes.items()]
    row(PAGE, mean_and_error(ours(episodes)["lost"]), mean_and_error(through_kafka))
