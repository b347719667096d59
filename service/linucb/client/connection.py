"""One process's link to Kafka: a producer, and a thread that hands each answer to the caller who waits for it.

An answer goes to its context's partition number, modulo the partition count. So a connection sends all its contexts
to one number that both topics have, and reads only that partition. Adding partitions later does not move it.
No call here waits for Kafka, except `wait_until_ready` and `close`.

Deadlines and record timestamps follow the local clock, until a refusal as `expired` shows that it is behind the
service's. From then on they follow the service's time.
"""

import logging
import math
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
import orjson
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from linucb.core.codec.encode import shaped
from linucb.errors import Refusal, quoted
from linucb.events import Context, Id, Recommendation, Refused
from linucb.kafka import config
from linucb.kafka.clients import new_client
from linucb.kafka.clock import BrokerClock
from linucb.kafka.config import ANY_PARTITION, Properties
from linucb.settings.service import Settings

_TURN_SECONDS, _ASK_SECONDS, _FLUSH_SECONDS = 0.1, 2, 5
_QUEUE_KILOBYTES = 65_536
_LONGEST_MS = 2**31 - 1
_SKEW_TOLERANCE_MS = 10
_OPTIONS = frozenset(Context.__struct_fields__) - {"features", "deadline_ms"}

# The application's logging, not the service's.
_log = logging.getLogger("linucb.client")

Kind = TypeVar("Kind")


class _Waiter(NamedTuple):
    """A context whose caller is waiting for the answer."""

    context: bytes
    answer: Future[Recommendation]
    deadline_ms: int  # as written in the context
    gives_up_at: float  # the same moment by `time.monotonic()`

    def left_ms(self) -> int:
        return round((self.gives_up_at - time.monotonic()) * 1000)


class _Heading(msgspec.Struct):
    event_id: str
    error: msgspec.Raw = msgspec.Raw()


class Connection:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._trouble = settings, "no broker has answered"
        # The service takes repeats in its stride, so the producer need not wait for an idempotent one's id.
        lifetime_ms = min(max(settings.rewards.window_ms, 1000 * _FLUSH_SECONDS), _LONGEST_MS)
        sending = {"enable.idempotence": False, "message.timeout.ms": lifetime_ms, "delivery.report.only.error": True}
        queue = {"queue.buffering.max.kbytes": _QUEUE_KILOBYTES}
        self._producer = self._client(Producer, config.PRODUCER | queue, sending)
        reading = {"group.id": f"{settings.name}.reader", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        self._consumer = self._client(Consumer, config.CONSUMER | config.PROMPT, reading)
        self._service_clock: BrokerClock | None = None
        self._lock = threading.Lock()  # over the next two
        self._waiters: dict[str, _Waiter] = {}
        self._partition: int | None = None  # until it is known, contexts stay with their waiters
        self._ready, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="linucb-client", daemon=True)
        self._thread.start()

    def wait_until_ready(self, timeout_seconds: float) -> None:
        if not self._ready.wait(timeout_seconds):
            raise TimeoutError(self._unanswered(timeout_seconds))

    @contextmanager
    def asking(self, features: object, options: Mapping[str, Any], timeout: float) -> Iterator[Future[Recommendation]]:
        """Sends a context. Leaving by any exception but a plain refusal tells the service that nothing was shown."""
        context = _context(features, options, timeout)
        deadline_ms, gives_up_at = self._now_ms() + round(timeout * 1000), time.monotonic() + timeout
        value = self._encode(context | {"deadline_ms": deadline_ms}, is_reward=False)
        event_id, waiter = str(context["event_id"]), _Waiter(value, Future(), deadline_ms, gives_up_at)
        waiter.answer.set_running_or_notify_cancel()
        with self._lock:
            if event_id in self._waiters:
                raise ValueError(f"event_id {quoted(event_id)} is already waiting for its answer")
            self._waiters[event_id] = waiter
            if self._partition is not None:
                self._send_context(waiter, self._partition)
        try:
            yield waiter.answer
        except BaseException as error:
            if self._forget(event_id) and not (isinstance(error, Refusal) and error.code != "expired"):
                self._cancel(event_id)
            if isinstance(error, TimeoutError):
                raise TimeoutError(self._unanswered(timeout)) from None
            raise
        self._forget(event_id)

    def reward(self, event_id: str | int, reward: float, arm: str | int | None) -> None:
        fields = {"event_id": event_id, "reward": reward} | ({} if arm is None else {"arm": arm})
        self._send("rewards", self._encode(fields, is_reward=True), ANY_PARTITION, _report_lost)

    def close(self) -> None:
        self._closing.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(2 * _FLUSH_SECONDS)

    def _now_ms(self) -> int:
        return self._service_clock.now_ms() if self._service_clock else int(time.time() * 1000)

    def _forget(self, event_id: str) -> bool:
        """Returns whether the context may have been sent."""
        with self._lock:
            return self._waiters.pop(event_id, None) is not None and self._partition is not None

    def _cancel(self, event_id: str) -> None:
        try:
            self.reward(event_id, -1, None)
        except ConnectionError as error:
            _log.warning("an event that was given up could not be cancelled: %s", error)

    def _encode(self, fields: Mapping[str, Any], *, is_reward: bool) -> bytes:
        event = shaped(fields, self._settings.fields, is_reward=is_reward)
        return orjson.dumps(event, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)

    def _send_context(self, waiter: _Waiter, partition: int) -> None:
        def refused(error: KafkaError, message: Message) -> None:
            with self._lock:
                _settle(answer, ConnectionError(f"Kafka did not take a write to {message.topic()}: {error.str()}"))

        answer = waiter.answer
        try:
            self._send("contexts", waiter.context, partition, refused)
        except ConnectionError as error:
            _settle(answer, error)

    def _send(self, role: str, value: bytes, partition: int, on_error: Callable[[Any, Message], None]) -> None:
        topic = self._settings.topic(role)
        try:
            self._producer.produce(topic, value, partition=partition, timestamp=self._now_ms(), on_delivery=on_error)
        except BufferError:
            raise ConnectionError(f"the queue for Kafka is full: {self._trouble}") from None
        except KafkaException as error:
            raise ConnectionError(f"cannot write to {topic}: {error.args[0].str()}") from None

    def _run(self) -> None:
        with closing(self._consumer):
            while not self._closing.is_set():
                try:
                    self._producer.poll(0)
                    self._read() if self._ready.is_set() else self._begin()
                except KafkaException as error:
                    self._on_error(error.args[0])
                    self._consumer.poll(5 * _TURN_SECONDS)
            with self._lock:
                waiters, self._waiters = self._waiters, {}
                for waiter in waiters.values():
                    _settle(waiter.answer, ConnectionError("the client was closed"))
            for event_id in waiters if self._ready.is_set() else ():
                self._cancel(event_id)
            if unsent := self._producer.flush(_FLUSH_SECONDS):
                _log.warning("closed with %d events unsent: %s", unsent, self._trouble)

    def _begin(self) -> None:
        """Reads from the partition's end as it was before any context was sent, so that no answer is missed."""
        contexts, answers = self._settings.topic("contexts"), self._settings.topic("recommendations")
        count = min(_partition_count(self._producer, contexts), _partition_count(self._consumer, answers))
        # Workers that seed `random` alike would otherwise all pick the same partition.
        partition = random.SystemRandom().randrange(count)
        _, end = self._consumer.get_watermark_offsets(TopicPartition(answers, partition), _ASK_SECONDS)
        self._consumer.assign([TopicPartition(answers, partition, end)])
        with self._lock:
            self._partition, self._trouble = partition, "is `linucb serve` running with these settings?"
            for waiter in self._waiters.values():
                self._send_context(waiter, partition)
        self._ready.set()

    def _read(self) -> None:
        message = self._consumer.poll(_TURN_SECONDS)
        if message is None:
            return
        if error := message.error():
            raise KafkaException(error)
        value = message.value() or b""
        with suppress(ValueError, RecursionError), self._lock:  # anyone may have written to the topic
            heading = msgspec.json.decode(value, type=_Heading)
            if (waiter := self._waiters.get(heading.event_id)) and not waiter.answer.done():
                outcome, (_, timestamp_ms) = _outcome(value, is_refusal=bool(heading.error)), message.timestamp()
                if _expired_by_skew(waiter, outcome, timestamp_ms):
                    self._adopt_service_time(timestamp_ms)
                    self._resend(heading.event_id, waiter)
                else:
                    _settle(waiter.answer, outcome)

    def _adopt_service_time(self, timestamp_ms: int) -> None:
        """Moves the connection's clock forward to a time that the service is known to have reached."""
        if timestamp_ms > self._now_ms():
            clock = BrokerClock()
            clock.observe(timestamp_ms, time.monotonic())
            self._service_clock = clock

    def _resend(self, event_id: str, waiter: _Waiter) -> None:
        """Sends a context again, with the time that its caller has left as the deadline. Called under the lock."""
        if (left_ms := waiter.left_ms()) <= 0 or self._partition is None:
            return
        deadline_ms = self._now_ms() + left_ms
        # The record is edited rather than encoded afresh, because the caller may have changed its features since.
        at_root = self._settings.fields.model_copy(update={"features": "."})
        event = shaped({"features": orjson.loads(waiter.context), "deadline_ms": deadline_ms}, at_root, is_reward=False)
        self._waiters[event_id] = waiter = waiter._replace(context=orjson.dumps(event), deadline_ms=deadline_ms)
        self._send_context(waiter, self._partition)

    def _unanswered(self, seconds: float) -> str:
        what = "no answer" if self._ready.is_set() else "not connected to Kafka"
        return f"{what} after {seconds:g} s: {self._trouble}"

    def _on_error(self, error: KafkaError) -> None:
        """Keeps the cause, rather than the time-outs that follow from it."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN and not error.str().startswith("Failed to get metadata"):
            self._trouble = f"the last fault was: {error.str()}"

    def _client(self, kind: Callable[[dict[str, Any]], Kind], defaults: Properties, fixed: Mapping[str, Any]) -> Kind:
        own = {**fixed, "allow.auto.create.topics": False}
        return new_client(kind, self._settings, defaults, own, _log, self._on_error)


def _context(features: object, options: Mapping[str, Any], timeout: float) -> dict[str, Any]:
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"recommend() has no option {min(unknown)!r}; it has {', '.join(sorted(_OPTIONS))}")
    if not 0 < timeout < math.inf:
        raise ValueError(f"timeout is {timeout}; it must be a number of seconds above 0")
    given = {name: value for name, value in options.items() if value is not None}
    context = {"event_id": uuid.uuid4().hex, "features": features}
    try:
        # The service cannot answer a context whose id it cannot read.
        msgspec.convert(given.get("event_id", context["event_id"]), Id)
    except msgspec.ValidationError as error:
        raise ValueError(f"event_id is {quoted(given['event_id'])}: {error}") from None
    return context | given


def _plain(value: object) -> object:
    """What orjson does not write by itself: sets, other mappings, strided arrays, decimals."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else msgspec.to_builtins(value)


def _partition_count(client: Producer | Consumer, topic: str) -> int:
    metadata = client.list_topics(topic, _ASK_SECONDS).topics[topic]
    if metadata.error:
        cause = f"topic {topic}: {metadata.error.str()}; run `linucb serve`, or check `name`"
        raise KafkaException(KafkaError(metadata.error.code(), cause))
    return len(metadata.partitions)


def _outcome(value: bytes, *, is_refusal: bool) -> Recommendation | Refusal:
    if is_refusal:
        reason = msgspec.json.decode(value, type=Refused).error
        return Refusal(reason.code, reason.message)
    return msgspec.json.decode(value, type=Recommendation)


def _expired_by_skew(waiter: _Waiter, outcome: Recommendation | Refusal, timestamp_ms: int) -> bool:
    """Whether a refusal as `expired` was written at a time that the context's own clock has not reached yet.

    If the clocks agree, the service is shedding load, and sending the context again would only add to it.
    """
    now_ms = waiter.deadline_ms - waiter.left_ms()
    return isinstance(outcome, Refusal) and outcome.code == "expired" and timestamp_ms > now_ms + _SKEW_TOLERANCE_MS


def _settle(answer: Future[Recommendation], outcome: Recommendation | Exception) -> None:
    """The first outcome stands. Called under the lock."""
    if not answer.done():
        answer.set_exception(outcome) if isinstance(outcome, Exception) else answer.set_result(outcome)


def _report_lost(error: KafkaError, message: Message) -> None:
    _log.warning("a reward did not reach %s: %s", message.topic(), error.str())
