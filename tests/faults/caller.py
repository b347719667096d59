"""An application that keeps to the contract, and remembers all that it sent and was told."""

import heapq
import math
import queue
import random
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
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
    is_of_burst: bool = False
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
        """With `holds_clicks`, only the early clicks are sent before `send_clicks_now` is called."""
        self.events, self.failed_writes = {}, []
        self._service, self._rate, self._random = service, rate, random.Random(seed)
        self._resent_share, self._prefix, self._holds_clicks = resent_share, prefix, holds_clicks
        self._due_rewards, self._is_asking, self._is_listening = [], True, True
        self._client = {**service.client, "log_level": 0, "reconnect.backoff.max.ms": 500, "error_cb": lambda _: None}
        self._producers = {role: self._new_producer() for role in ("contexts", "rewards")}
        self._held, self._requests, self._reader = set(), queue.SimpleQueue(), self._new_reader()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop_asking(self):
        self._call(setattr, self, "_is_asking", False)

    def burst(self, count, deadline_ms):
        self._call(lambda: [self._ask(deadline_ms) for _ in range(count)])

    def send_junk(self):
        """Sends a record that the service can only put among the dead letters."""
        self._call(self._producers["contexts"].produce, self._service.topic("contexts"), b"junk")

    def send_clicks_now(self):
        """Sends the clicks that are planned for later."""
        self._call(self._send_rewards, math.inf)

    @contextmanager
    def holding(self, role):
        """Writes nothing to an input, which may be made anew meanwhile. Rewards wait, and contexts are left out."""
        self._call(self._held.add, role)
        until(lambda: not len(self._producers[role]), 300)
        yield
        self._producers[role] = self._new_producer()
        self._held.remove(role)

    def read_anew(self):
        """Reads the answers from the start of a topic that was made anew."""

        def replace_reader():
            self._reader.close()
            self._reader = self._new_reader()

        self._call(replace_reader)

    def is_answered(self):
        return all(event.answers for event in list(self.events.values()))

    def is_done(self):
        return self._call(
            lambda: self.is_answered() and not any(map(len, [self._due_rewards, *self._producers.values()]))
        )

    def close(self):
        self._is_listening = False
        until(lambda: not self._thread.is_alive())

    def _call(self, function, *arguments):
        """Runs a function on the caller's own thread, and returns its result."""
        self._requests.put((result := Future(), partial(function, *arguments)))
        return result.result(120)

    def _new_producer(self):
        patient = {"enable.idempotence": True, "message.timeout.ms": 0, "topic.metadata.refresh.interval.ms": 1000}
        return Producer({**self._client, **patient})

    def _new_reader(self):
        reader = Consumer({**self._client, "group.id": "caller", "enable.auto.commit": False})
        partitions = range(self._service.settings["topics"]["partitions"])
        reader.assign([TopicPartition(self._service.topic("recommendations"), p, OFFSET_BEGINNING) for p in partitions])
        return reader

    def _run(self):
        next_context = time.time()
        while self._is_listening:
            while not self._requests.empty():
                result, request = self._requests.get()
                result.set_result(request())
            while self._is_asking and next_context <= time.time():
                next_context += 1 / self._rate
                if "contexts" not in self._held:
                    self._ask()
            for message in self._reader.consume(5000, 0.04):
                if not message.error():
                    self._hear(orjson.loads(message.value()))
            self._send_rewards(0 if self._holds_clicks else time.time())
            for producer in self._producers.values():
                producer.poll(0)
        self._reader.close()

    def _ask(self, deadline_ms=None):
        draw, event_id = self._random.random, f"{self._prefix}{len(self.events)}"
        times_sent = 2 if draw() < self._resent_share else 1
        event = self.events[event_id] = Event([draw() for _ in range(6)], time.time(), times_sent, bool(deadline_ms))
        if draw() < _EARLY_CLICK_SHARE:
            heapq.heappush(self._due_rewards, (0, event_id, 1))
            self._send_rewards(0)
        elif draw() < 0.4 * event.features[0]:
            event.click_delay = self._service.window_seconds * draw() ** 3
        deadline = {"deadline_ms": event.asked_at * 1000 + deadline_ms} if deadline_ms else {}
        context = orjson.dumps({"event_id": event_id, "features": event.features, **deadline})
        for _ in range(event.times_sent):
            self._produce("contexts", context, f"user-{draw()}", partial(self._stored, event, "context"))

    def _hear(self, answer):
        event_id = answer["event_id"]
        if event := self.events.get(event_id):
            event.answered_at = event.answered_at or time.time()
            if not event.answers and "error" in answer:
                heapq.heappush(self._due_rewards, (0, event_id, -1))
            elif not event.answers and event.click_delay is not None:
                heapq.heappush(self._due_rewards, (event.asked_at + event.click_delay, event_id, 1))
            event.answers.append(answer.get("arm") or answer["error"]["code"])

    def _send_rewards(self, due_by):
        while self._due_rewards and self._due_rewards[0][0] <= due_by and "rewards" not in self._held:
            _, event_id, reward = heapq.heappop(self._due_rewards)
            event, value = self.events[event_id], orjson.dumps({"event_id": event_id, "reward": reward})
            event.has_click |= reward > 0
            self._produce("rewards", value, None, partial(self._stored, event, "click" if reward > 0 else None))

    def _produce(self, role, value, key, on_delivery):
        self._producers[role].produce(self._service.topic(role), value, key, on_delivery=on_delivery)

    def _stored(self, event, what, error, _):
        if error:
            self.failed_writes.append(error.str())
        elif what:
            event.stored_at[what] = time.time()
