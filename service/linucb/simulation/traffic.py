"""Simulates readers on Kafka, who send contexts, read the answers, and click a little later."""

import heapq
import math
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson
from confluent_kafka import Consumer, TopicPartition

from linucb.admin.arms import record_of
from linucb.bandit.arrays import Floats
from linucb.core.codec.encode import shaped_context, shaped_reward
from linucb.events import Arm
from linucb.kafka.cluster import Cluster
from linucb.kafka.producer import ReliableProducer
from linucb.simulation.environment import Environment

_PATIENCE_SECONDS = 10
_MOST_A_TURN = 2000


def story(number: int) -> str:
    return f"story-{number:02}"


@dataclass
class Score:
    """A simulation's running totals. The last three are expected clicks, which vary less than the actual ones."""

    seconds: float = 0.0
    contexts: int = 0
    answers: int = 0
    refusals: int = 0
    clicks: int = 0
    new_arms: int = 0
    chosen: float = 0.0
    random: float = 0.0
    perfect: float = 0.0


@dataclass
class Simulator:
    """Plays an application and its readers against a running service, and scores the service's choices."""

    cluster: Cluster
    arms: Sequence[str]
    per_second: float
    seconds: float
    seed: int
    click_delay_seconds: float = 0.2  # on average
    as_candidates: bool = False  # for a service whose catalogue lacks the arms
    new_arm_seconds: float = math.inf  # how often a new story takes the place of the oldest arm

    def __post_init__(self) -> None:
        self._world = Environment(self.cluster.settings.features, self.seed)
        self._producer = ReliableProducer(self.cluster, delivery_reports=False)
        self._prefix = f"sim-{uuid.uuid4().hex[:8]}-"
        self._waiting: dict[str, tuple[float, Floats]] = {}  # by event id, oldest first: when sent, and interests
        self._rewards: list[tuple[float, str, int]] = []  # a heap, ordered by when each reward is due
        self._score = Score()

    def run(self, report_seconds: float) -> Iterator[Score]:
        """Yields the totals now and then, and once more when all is answered and every reward sent."""
        cluster, score = self.cluster, self._score
        topic = cluster.topic("recommendations")
        with closing(cluster.consumer(fixed={"auto.offset.reset": "earliest"})) as answers:
            ends = cluster.ends(topic)
            answers.assign([TopicPartition(topic, *end) for end in ends.items()])
            started, next_report = time.monotonic(), report_seconds
            while score.seconds < self.seconds or self._waiting or self._rewards:
                if cluster.health.stopping.is_set():
                    break
                score.seconds = time.monotonic() - started
                self._turn_over()
                self._ask(min(int(min(score.seconds, self.seconds) * self.per_second) - score.contexts, _MOST_A_TURN))
                self._read(answers)
                self._reward()
                if next_report <= score.seconds < self.seconds:
                    next_report += report_seconds
                    yield replace(score)
        self._producer.flush()
        yield replace(score)

    def _turn_over(self) -> None:
        score = self._score
        if (score.new_arms + 1) * self.new_arm_seconds <= score.seconds < self.seconds:
            score.new_arms += 1
            new = story(len(self.arms) + score.new_arms)
            for key, value in map(record_of, (Arm(new), Arm(self.arms[0], "retired"))):
                self._producer.send(self.cluster.topic("arms"), value, key)
            self.arms = [*self.arms[1:], new]

    def _ask(self, count: int) -> None:
        if count <= 0:
            return
        features, interests = self._world.readers(count)
        extra = {"candidates": self.arms} if self.as_candidates else {}
        is_experiment = self.cluster.settings.experiment.holdout is not None
        if is_experiment:  # an editor's best single page: the arm that suits the average reader
            extra["baseline"] = [self.arms[self._world.click_rates(self.arms).mean(axis=1).argmax()]]
        for own, mix in zip(features, interests, strict=True):
            event_id = f"{self._prefix}{self._score.contexts}"
            self._score.contexts += 1
            self._waiting[event_id] = self._score.seconds, mix
            user = {"user_id": event_id} if is_experiment else {}
            self._send("contexts", {"event_id": event_id, "features": own, **user, **extra})

    def _read(self, consumer: Consumer) -> None:
        score, world = self._score, self._world
        shown: list[tuple[str, str, Floats]] = []
        for message in consumer.consume(_MOST_A_TURN, 0.005):
            answer = {} if message.error() else orjson.loads(message.value() or b"{}")
            if asked := self._waiting.pop(answer.get("event_id", ""), None):
                if "arm" in answer:
                    shown.append((answer["event_id"], answer["arm"], asked[1]))
                else:
                    score.refusals += 1
        if not shown:
            return
        event_ids, arms, mixes = zip(*shown, strict=True)
        interests = np.array(mixes)
        rates, of_all = np.vecdot(interests, world.click_rates(arms)), interests @ world.click_rates(self.arms).T
        clicked = world.random.random(len(shown)) < rates
        score.answers, score.clicks = score.answers + len(shown), score.clicks + int(clicked.sum())
        score.chosen += float(rates.sum())
        score.random += float(of_all.mean(axis=1).sum())
        score.perfect += float(of_all.max(axis=1).sum())
        delays = world.random.uniform(0, 2 * self.click_delay_seconds, len(shown))
        for event_id, click, delay in zip(event_ids, clicked.tolist(), delays.tolist(), strict=True):
            if click or self.cluster.settings.rewards.silence == "ignore":
                heapq.heappush(self._rewards, (score.seconds + delay, event_id, int(click)))

    def _reward(self) -> None:
        now = self._score.seconds
        while self._waiting and self._waiting[oldest := next(iter(self._waiting))][0] < now - _PATIENCE_SECONDS:
            del self._waiting[oldest]
            heapq.heappush(self._rewards, (now, oldest, -1))
        while self._rewards and self._rewards[0][0] <= now:
            _, event_id, reward = heapq.heappop(self._rewards)
            self._send("rewards", {"event_id": event_id, "reward": reward})
        self._producer.poll()

    def _send(self, role: str, fields: dict[str, Any]) -> None:
        event = (shaped_reward if role == "rewards" else shaped_context)(fields, self.cluster.settings)
        self._producer.send(self.cluster.topic(role), orjson.dumps(event, option=orjson.OPT_SERIALIZE_NUMPY))
