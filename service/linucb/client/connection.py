"""One process's connection to Kafka: it sends events, and hands each answer to the caller who waits for it.

One thread reads answers, and another serves the producers' delivery reports. Only `wait_until_ready` and `close`
block. Contexts have a producer of their own, so a backlog of them never crowds out a reward.

Deadlines and record timestamps follow the local clock, until a refusal as `expired` shows that it is behind the
service's. From then on they follow the service's time.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

from linucb.client.outcomes import Future, Outcome, deliver
from linucb.client.records import EventEncoder, decode_answer
from linucb.client.replies import ReplyReader, partition_count, reply_topic
from linucb.errors import Refusal, quoted
from linucb.events import Reward
from linucb.kafka import config
from linucb.kafka.clients import new_client
from linucb.kafka.clock import BrokerClock
from linucb.kafka.config import Properties
from linucb.kafka.headers import REPLY_PARTITION, REPLY_TOPIC
from linucb.settings.service import Settings

_POLL_SECONDS, _RETRY_SECONDS, _FLUSH_SECONDS = 0.1, 0.5, 5
_QUEUE_KILOBYTES = 65_536
_MAX_MESSAGE_TIMEOUT_MS = 2**31 - 1
_SKEW_TOLERANCE_MS = 10

# The application's logging, not the service's.
_log = logging.getLogger("linucb.client")

Kind = TypeVar("Kind")
Headers = Sequence[tuple[str, bytes]]


class RecordTooLarge(ConnectionError):
    """Kafka does not take a record of this size."""


class Request(msgspec.Struct):
    """A context whose caller is waiting for the answer."""

    event_id: str
    context: bytes
    headers: Headers
    has_fallback: bool
    answer: Future
    deadline_ms: int  # as written in the context
    gives_up_at: float  # the same moment by `time.monotonic()`
    reply_partition: int | None = None  # None until the context has been sent

    def left_ms(self) -> int:
        return round((self.gives_up_at - time.monotonic()) * 1000)


class Connection:
    def __init__(self, settings: Settings, linger_ms: int) -> None:
        self._settings, self._last_fault = settings, "no broker has answered"
        self._contexts_topic, self.encoder = settings.topic("contexts"), EventEncoder(settings)
        defaults: Properties = {"linger.ms": linger_ms, "queue.buffering.max.kbytes": _QUEUE_KILOBYTES}
        lifetime_ms = min(max(settings.rewards.window_ms, 1000 * _FLUSH_SECONDS), _MAX_MESSAGE_TIMEOUT_MS)
        # The service ignores repeats, so a producer need not wait for the id that idempotence takes.
        fixed = {"acks": "all", "enable.idempotence": False, "message.timeout.ms": lifetime_ms}
        self._context_producer = self._client(Producer, defaults, fixed | {"delivery.report.only.error": True})
        # One request at a time keeps the edits of an arm in order through retries.
        self._producer = self._client(Producer, defaults | {"max.in.flight": 1}, fixed)
        reading = {"group.id": settings.group("reader"), "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        self._consumer = self._client(Consumer, config.CONSUMER | config.PROMPT, reading)
        self._replies = ReplyReader(self._consumer, topic := reply_topic(settings))
        self._reply_headers = [] if topic == settings.topic("recommendations") else [(REPLY_TOPIC, topic.encode())]
        self._service_clock: BrokerClock | None = None
        self._polled_at = 0.0
        self._lock = threading.Lock()  # guards the next three
        self._requests: dict[str, Request] = {}
        self._sent_count = 0
        self.is_ready = False  # until it is, contexts wait in their requests
        self._ready, self._closing = threading.Event(), threading.Event()
        self._reader = threading.Thread(target=self._read_answers, name="linucb-answers", daemon=True)
        self._reporter = threading.Thread(target=self._serve_reports, name="linucb-reports", daemon=True)
        self._reader.start()
        self._reporter.start()

    def wait_until_ready(self, timeout: float) -> None:
        if not self._ready.wait(timeout):
            raise self.timeout_error("no answer", timeout)

    def ask(
        self, context: dict[str, Any], headers: Headers, has_fallback: bool, timeout: float, answer: Future
    ) -> Request:
        """Sends a context with its deadline. The caller waits on `answer`, and then calls `finish` or `give_up`."""
        now, event_id = time.monotonic(), str(context["event_id"])
        context["deadline_ms"] = deadline_ms = self.now_ms() + round(timeout * 1000)
        value = self.encoder.context(context)
        request = Request(event_id, value, _checked(headers), has_fallback, answer, deadline_ms, now + timeout)
        with self._lock:
            if self._closing.is_set():
                raise ConnectionError("the client is closed")
            if self._requests.setdefault(event_id, request) is not request:
                raise ValueError(f"event_id {quoted(event_id)} is already waiting for its answer")
            if self.is_ready:
                self._send_context(request)
        # Each delivery report takes the GIL, which is cheap here and slow for a thread that must compete for it.
        if now - self._polled_at > _POLL_SECONDS / 4:
            self._poll_context_producer()
        return request

    def finish(self, request: Request) -> bool:
        """Forgets a request, and returns whether its context may have reached the service."""
        with self._lock:
            return self._requests.pop(request.event_id, None) is not None and request.reply_partition is not None

    def give_up(self, request: Request, error: BaseException) -> None:
        """Forgets a request that ended in `error`, and tells the service that no answer was shown."""
        if self.finish(request) and not (isinstance(error, Refusal) and error.code != "expired"):
            self._cancel(request.event_id, request.has_fallback)

    def send_reward(self, reward: Reward) -> None:
        """Queues a reward that nobody waits for. Raises ConnectionError if the queue is full."""
        self._produce(self._producer, self._settings.topic("rewards"), self.encoder.reward(reward), _log_if_lost)

    def write(self, role: str, records: Sequence[tuple[bytes | None, bytes]], headers: Headers, done: Future) -> None:
        """Queues (key, value) records. `done` completes once Kafka has them all, or has refused one."""
        topic, pending, headers = self._settings.topic(role), len(records), _checked(headers)

        def on_delivery(error: KafkaError | None, _: Message) -> None:
            nonlocal pending
            pending -= 1
            if error or not pending:
                deliver([(done, _write_error(topic, error) if error else None)])

        for key, value in records:
            self._produce(self._producer, topic, value, on_delivery, key, headers)
        if not records:
            deliver([(done, None)])

    def timeout_error(self, what: str, timeout: float) -> TimeoutError:
        what = what if self.is_ready else "not connected to Kafka"
        return TimeoutError(f"{what} after {timeout:g} s: {self._last_fault}")

    def now_ms(self) -> int:
        return self._service_clock.now_ms() if self._service_clock else int(time.time() * 1000)

    def close(self) -> None:
        """Gives up on the open requests, and waits a few seconds for queued rewards to reach Kafka."""
        with self._lock:
            self._closing.set()
            requests, self._requests = self._requests.values(), {}
            for request in requests:
                if request.reply_partition is not None:
                    self._cancel(request.event_id, request.has_fallback)
        deliver((request.answer, ConnectionError("the client was closed")) for request in requests)
        # The garbage collector can call this on any thread.
        if threading.current_thread() not in (self._reader, self._reporter):
            self._reporter.join(2 * _FLUSH_SECONDS)
            self._reader.join(_FLUSH_SECONDS)

    def _cancel(self, event_id: str, has_fallback: bool) -> None:
        try:
            self.send_reward(Reward(event_id, -1, fallback=has_fallback or None))
        except ConnectionError as error:
            _log.warning("an event that was given up could not be cancelled: %s", error)

    def _send_context(self, request: Request) -> None:
        """Called under the lock. Without a key, the producer picks a new random partition every few milliseconds."""
        partition = self._replies.partition
        headers = [(REPLY_PARTITION, partition.to_bytes(4)), *self._reply_headers, *request.headers]
        on_error = partial(_fail, request.answer)
        try:
            self._produce(self._context_producer, self._contexts_topic, request.context, on_error, None, headers)
        except ConnectionError as error:
            deliver([(request.answer, error)])
        else:
            request.reply_partition = partition
            self._sent_count += 1

    def _produce(
        self,
        producer: Producer,
        topic: str,
        value: bytes,
        on_delivery: Callable[[Any, Message], None],
        key: bytes | None = None,
        headers: Any = None,
    ) -> None:
        try:
            producer.produce(
                topic, value, key, on_delivery=on_delivery, timestamp=self.now_ms(), headers=headers or None
            )
        except BufferError:
            raise ConnectionError(f"the queue for Kafka is full: {self._last_fault}") from None
        except KafkaException as error:
            raise _write_error(topic, error.args[0]) from None

    def _poll_context_producer(self) -> None:
        self._polled_at = time.monotonic()
        self._context_producer.poll(0)

    def _serve_reports(self) -> None:
        while not self._closing.is_set():
            try:
                self._producer.poll(_POLL_SECONDS)
                if time.monotonic() - self._polled_at > _POLL_SECONDS / 2:
                    self._poll_context_producer()
            except KafkaException as error:
                self._on_error(error.args[0])
        with self._lock:  # `close` holds it until its cancellations are queued
            deadline = time.monotonic() + _FLUSH_SECONDS
        if unsent := self._producer.flush(_FLUSH_SECONDS):
            _log.warning("closed with %d events unsent: %s", unsent, self._last_fault)
        self._context_producer.flush(max(deadline - time.monotonic(), 0))

    def _read_answers(self) -> None:
        with closing(self._consumer):
            while not self.is_ready and not self._closing.is_set():
                try:
                    self._start()
                except KafkaException as error:
                    self._on_error(error.args[0])
                    with suppress(KafkaException):
                        self._consumer.poll(_RETRY_SECONDS)
            while not self._closing.is_set():
                try:
                    deliver(self._match(self._replies.read(_POLL_SECONDS)))
                    self._replies.review(self._sent_count, self._is_awaited)
                except KafkaException as error:
                    self._on_error(error.args[0])

    def _start(self) -> None:
        partition_count(self._context_producer, self._contexts_topic)
        self._replies.start()
        with self._lock:
            self.is_ready, self._last_fault = True, "is `linucb serve` running with these settings?"
            for request in self._requests.values():
                self._send_context(request)
        self._ready.set()

    def _is_awaited(self, partition: int) -> bool:
        with self._lock:
            return any(request.reply_partition == partition for request in self._requests.values())

    def _match(self, messages: list[Message]) -> list[Outcome]:
        """Pairs the answers among `messages` with the futures of those who wait for them."""
        outcomes: list[Outcome] = []
        for message in messages:
            if error := message.error():
                self._on_error(error)
            elif (found := decode_answer(message.value() or b"")) and (request := self._requests.get(found[0])):
                answer = found[1]
                if isinstance(answer, Refusal) and _expired_by_skew(request, answer, message.timestamp()[1]):
                    self._adopt_service_time(message.timestamp()[1])
                    self._resend(request)
                else:
                    outcomes.append((request.answer, answer))
        return outcomes

    def _adopt_service_time(self, timestamp_ms: int) -> None:
        """Moves the connection's clock forward to a time that the service is known to have reached."""
        if timestamp_ms > self.now_ms():
            clock = BrokerClock()
            clock.observe(timestamp_ms, time.monotonic())
            self._service_clock = clock

    def _resend(self, request: Request) -> None:
        """Sends a context again, with the time that its caller has left as the deadline."""
        with self._lock:
            if self._requests.get(request.event_id) is request and (left_ms := request.left_ms()) > 0:
                request.deadline_ms = self.now_ms() + left_ms
                request.context = self.encoder.with_deadline(request.context, request.deadline_ms)
                self._send_context(request)

    def _on_error(self, error: KafkaError) -> None:
        """Keeps the cause for later error messages, rather than the timeouts that follow from it."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN and not error.str().startswith("Failed to get metadata"):
            self._last_fault = f"the last fault was: {error.str()}"

    def _client(self, kind: Callable[[dict[str, Any]], Kind], defaults: Properties, fixed: Mapping[str, Any]) -> Kind:
        own = {**fixed, "allow.auto.create.topics": False}
        return new_client(kind, self._settings, defaults, own, _log, self._on_error)


def _checked(headers: Headers) -> Headers:
    """Raises TypeError now, because a context may be sent later by the thread that reads everyone's answers."""
    pairs = list(headers)
    for pair in pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) and isinstance(pair[1], bytes)):
            raise TypeError('headers must be a list of (str, bytes) pairs, such as [("traceparent", b"00-...")]')
    return pairs


def _expired_by_skew(request: Request, refusal: Refusal, timestamp_ms: int) -> bool:
    """Whether a refusal as `expired` shows that the service's clock is ahead of the one that set the deadline.

    If the clocks agree, the service is shedding load, and sending the context again would only add to it.
    """
    now_ms = request.deadline_ms - request.left_ms()
    return refusal.code == "expired" and timestamp_ms > now_ms + _SKEW_TOLERANCE_MS


def _write_error(topic: str | None, error: KafkaError) -> ConnectionError:
    kind = RecordTooLarge if error.code() == KafkaError.MSG_SIZE_TOO_LARGE else ConnectionError
    return kind(f"Kafka did not take a write to {topic}: {error.str()}")


def _fail(answer: Future, error: KafkaError, message: Message) -> None:
    deliver([(answer, _write_error(message.topic(), error))])


def _log_if_lost(error: KafkaError | None, message: Message) -> None:
    if error:
        _log.warning("a reward did not reach %s: %s", message.topic(), error.str())
