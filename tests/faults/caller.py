"""An application that keeps to the contract, and remembers all that it sent and was told."""

import heapq
import math
import random
import threading
import time
from dataclasses import dataclass, field
from functools import partial

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from tests.support.waiting import until

EXPIRED = "expired"
_EARLY_CLICK_SHARE = 0.02


@dataclass
class Event:
    features: list[float]
    asked_at: float
    times_sent: int
    has_click: bool = False
    click_delay: float | None = None  # None where the click goes ahead of the context
    answers: list[str] = field(default_factory=list)  # an arm, or the code of a refusal
    answered_at: float | None = None
    stored_at: dict[str, float] = field(default_factory=dict)  # when Kafka acknowledged "context" and "click"

    def was_clicked_within(self, seconds):
        """By the acknowledgements, which are never earlier than the arrival."""
        return "click" in self.stored_at and max(self.stored_at.values()) - self.asked_at <= seconds


class Caller:
    """Asks at a steady rate on a thread of its own. Clicks come early, soon, or as late as the window allows."""

    def __init__(self, service, rate, seed, resent_share=0.005, prefix="e", *, holds_clicks=False):
        """With `holds_clicks`, only the early clicks are sent before `send_held_clicks` is called."""
        self.events, self.failed_writes = {}, []
        self._service, self._rate, self._random = service, rate, random.Random(seed)
        self._resent_share, self._prefix = resent_share, prefix
        self._due_clicks, self._is_asking, self._is_listening = [], True, True
        self._clicks_due_by = (lambda: -math.inf) if holds_clicks else time.time
        client = {**service.client, "log_level": 0, "reconnect.backoff.max.ms": 500, "error_cb": lambda _: None}
        patient = {"enable.idempotence": True, "message.timeout.ms": 0, "topic.metadata.refresh.interval.ms": 1000}
        self._producer = Producer({**client, **patient})
        self._reader = Consumer({**client, "group.id": "caller", "enable.auto.commit": False})
        partitions = range(service.settings["topics"]["partitions"])
        self._reader.assign([TopicPartition(service.topic("recommendations"), p, OFFSET_BEGINNING) for p in partitions])
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop_asking(self):
        self._is_asking = False

    def send_held_clicks(self):
        self._clicks_due_by = lambda: math.inf

    def is_answered(self):
        return all(event.answers for event in list(self.events.values()))

    def is_done(self):
        return self.is_answered() and not self._due_clicks and not len(self._producer)

    def close(self):
        self._is_listening = False
        until(lambda: not self._thread.is_alive())

    def _run(self):
        started = time.time()
        while self._is_listening:
            while self._is_asking and len(self.events) < (time.time() - started) * self._rate:
                self._ask(f"{self._prefix}{len(self.events)}")
            for message in self._reader.consume(1000, 0.04):
                if not message.error():
                    self._hear(orjson.loads(message.value()))
            while self._due_clicks and self._due_clicks[0][0] <= self._clicks_due_by():
                self._reward(self._due_clicks[0][1], 1)
                heapq.heappop(self._due_clicks)
            self._producer.poll(0)
        self._reader.close()

    def _ask(self, event_id):
        draw = self._random.random
        event = Event([draw() for _ in range(6)], time.time(), 2 if draw() < self._resent_share else 1)
        self.events[event_id] = event
        if draw() < _EARLY_CLICK_SHARE:
            self._reward(event_id, 1)
        elif draw() < 0.4 * event.features[0]:
            event.click_delay = self._service.window_seconds * draw() ** 3
        context = orjson.dumps({"event_id": event_id, "features": event.features})
        for _ in range(event.times_sent):
            stored = partial(self._stored, event, "context")
            self._producer.produce(self._service.topic("contexts"), context, f"user-{draw()}", on_delivery=stored)

    def _hear(self, answer):
        event_id = answer["event_id"]
        if event := self.events.get(event_id):
            event.answered_at = event.answered_at or time.time()
            if not event.answers and "error" in answer:
                self._reward(event_id, -1)
            elif not event.answers and event.click_delay is not None:
                heapq.heappush(self._due_clicks, (event.asked_at + event.click_delay, event_id))
            event.answers.append(answer.get("arm") or answer["error"]["code"])

    def _reward(self, event_id, reward):
        event, value = self.events[event_id], orjson.dumps({"event_id": event_id, "reward": reward})
        event.has_click |= reward > 0
        stored = partial(self._stored, event, "click" if reward > 0 else None)
        self._producer.produce(self._service.topic("rewards"), value, on_delivery=stored)

    def _stored(self, event, what, error, _):
        if error:
            self.failed_writes.append(error.str())
        elif what:
            event.stored_at[what] = time.time()
