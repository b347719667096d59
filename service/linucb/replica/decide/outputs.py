"""Writes answers and dead letters, so that a fault in a reply topic or the dead-letter topic affects nothing else."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count

from confluent_kafka import KafkaError, Message, Producer

from linucb.errors import Refusal
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import ANY_PARTITION
from linucb.kafka.producer import Outgoing, ReliableProducer
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

_Drop = Callable[[str, bytes | None, KafkaError], None]

_INVALID = (KafkaError.INVALID_RECORD, KafkaError._INVALID_DIFFERENT_RECORD)
_LARGE_ANSWER_BYTES = 700_000  # with its key and headers, a smaller one fits any topic that `linucb check` accepts
_CUT_BYTES = 100_000  # a record that fitted its own topic may not fit the dead-letter topic
_MOST_UNDELIVERED = 200_000
_STALLED_SURVEYS = 3
_WAIT_SECONDS, _FULL_QUEUE_SECONDS = 3, 1
_ATTEMPTS, _KEYS_NEEDED_SECONDS = 3, 10


class Outputs:
    """The producers of answers and dead letters. A write has settled once Kafka has it, or it was dropped."""

    def __init__(self, cluster: Cluster, metrics: Metrics) -> None:
        self._metrics, self._serials = metrics, count()
        self._topic, self._dead_letter_topic = cluster.topic("recommendations"), cluster.topic("dead-letters")
        self._recommendations = _RecommendationProducer(cluster, self._drop)
        replies = set(cluster.settings.topics.replies) - {self._topic}
        self._has_replies = bool(replies)
        self._isolated = {
            topic: _IsolatedProducer(cluster, self._drop, self._serials)
            for topic in (*replies, self._dead_letter_topic)
        }
        self.undelivered: deque[bytes] = deque(maxlen=_MOST_UNDELIVERED)  # the answers that were dropped
        for topic in (self._topic, *self._isolated):
            metrics.refused_outputs.labels(topic)

    def producer(self, topic: str) -> Producer:
        return self._isolated.get(topic, self._recommendations).client

    def send_answers(self, records: Iterable[Outgoing]) -> None:
        if self._has_replies:
            records = list(records)
            for record in records:
                if record[0] != self._topic:
                    self._isolated[record[0]].send_or_drop(record)
            records = [record for record in records if record[0] == self._topic]
        self._recommendations.send_all(records)

    def send_dead_letters(self, messages: Sequence[Message], refusals: Mapping[int, Refusal]) -> None:
        """Copies the refused ones among `messages` to the dead-letter topic, counts them, and logs one line."""
        if not refusals:
            return
        topic = self._dead_letter_topic
        for index, refusal in sorted(refusals.items()):
            message = messages[index]
            key, value = message.key(), message.value()
            headers = [
                ("linucb-error-code", refusal.code.encode()),
                ("linucb-error-message", refusal.message.encode()),
                ("linucb-topic", str(message.topic()).encode()),
                ("linucb-partition", b"%d" % (message.partition() or 0)),
                ("linucb-offset", b"%d" % (message.offset() or 0)),
            ]
            key, value = key and key[:_CUT_BYTES], value and value[:_CUT_BYTES]
            self._isolated[topic].send_or_drop((topic, value, key, ANY_PARTITION, headers))
        reasons = Counter(refusal.code for refusal in refusals.values())
        for code, refused in reasons.items():
            self._metrics.dead_letters.labels(code).inc(refused)
        # The messages quote users' values, which belong in the dead letters and not in a log.
        log.warning("refused records", topic=messages[0].topic(), reasons=dict(reasons), see=topic)

    def is_idle(self) -> bool:
        """Returns whether `checkpoint` would return at once."""
        return self._recommendations.is_idle()

    def checkpoint(self) -> int:
        """Flushes the recommendations topic. Returns a number with which `has_settled` checks the other topics."""
        self._recommendations.flush()
        return next(self._serials)

    def has_settled(self, checkpoint: int) -> bool:
        for producer in self._isolated.values():
            producer.poll()
        return all(producer.oldest > checkpoint for producer in self._isolated.values())

    def flush(self) -> bool:
        """Waits for the recommendations topic, and a few seconds for the others. Returns whether all has settled."""
        checkpoint = self.checkpoint()
        for producer in self._isolated.values():
            producer.client.flush(_WAIT_SECONDS / len(self._isolated))
        return self.has_settled(checkpoint)

    def drop_stalled(self) -> None:
        """Drops writes that make no progress. Call it only when Kafka has just answered, so an outage drops none."""
        for producer in self._isolated.values():
            producer.drop_if_stalled()

    def _drop(self, topic: str, value: bytes | None, error: KafkaError) -> None:
        self._metrics.refused_outputs.labels(topic).inc()
        log.warning("Kafka refused an output, which is dropped", topic=topic, detail=error.str())
        if value and topic != self._dead_letter_topic:
            self.undelivered.append(value)


class _RecommendationProducer(ReliableProducer):
    """Drops an answer that is itself invalid or too large. Any other refusal is the topic's fault, and a Failure."""

    def __init__(self, cluster: Cluster, drop: _Drop) -> None:
        super().__init__(cluster, delivery_reports=False)
        self._drop = drop

    def _on_refusal(self, topic: str, value: bytes | None, error: KafkaError, /) -> None:
        is_too_large = error.code() == KafkaError.MSG_SIZE_TOO_LARGE and len(value or b"") > _LARGE_ANSWER_BYTES
        if is_too_large or error.code() in _INVALID:
            self._drop(topic, value, error)
        else:
            super()._on_refusal(topic, value, error)

    def _raise_refusal(self) -> None:
        # The failure is kept, so that no offset is ever stored past the answer that was lost.
        if self._failure:
            raise self._failure


class _IsolatedProducer(ReliableProducer):
    """The producer of a single topic. It drops whatever Kafka refuses."""

    def __init__(self, cluster: Cluster, drop: _Drop, serials: Iterator[int]) -> None:
        # By default the client holds the records of a missing topic for 30 seconds.
        super().__init__(cluster, fixed={"topic.metadata.propagation.max.ms": 2000})
        self._drop, self._serials = drop, serials
        self._unsettled: dict[int, Outgoing] = {}
        self._needs_keys_until, self._is_stalled = 0.0, False
        self._oldest_at_surveys: deque[float] = deque(maxlen=_STALLED_SURVEYS)

    @property
    def oldest(self) -> float:
        """The serial number of the first write that has not settled."""
        return min(self._unsettled, default=math.inf)

    def send_or_drop(self, record: Outgoing) -> None:
        serial = next(self._serials)
        self._unsettled[serial] = record
        self._attempt(serial)

    def drop_if_stalled(self) -> None:
        """Gives up on writes that the client would retry for ever, as to a topic with too few replicas in sync."""
        self._oldest_at_surveys.append(oldest := self.oldest)
        if oldest < math.inf and self._oldest_at_surveys.count(oldest) == _STALLED_SURVEYS:
            self.client.purge(blocking=False)

    def _make_room(self) -> bool:
        """Waits only for a topic that takes records, since all other callers wait meanwhile."""
        waiting, deadline = len(self._unsettled), time.monotonic() + _FULL_QUEUE_SECONDS * (not self._is_stalled)
        self.client.poll(0)
        while len(self._unsettled) == waiting and time.monotonic() < deadline:
            self.client.poll(0.01)
        self._is_stalled = len(self._unsettled) == waiting
        return not self._is_stalled

    def _attempt(self, serial: int, attempt: int = 1) -> None:
        topic, value, key, _, _ = record = self._unsettled[serial]
        if key is None and time.monotonic() < self._needs_keys_until:
            del self._unsettled[serial]
            self._drop(topic, value, KafkaError(KafkaError.INVALID_RECORD, "the topic takes no record without a key"))
        elif error := self._produce(record, partial(self._settle, serial, attempt)):
            self._settle(serial, attempt, error)

    def _settle(self, serial: int, attempt: int, error: KafkaError | None, _: Message | None = None) -> None:
        topic, value, key, _partition, _headers = self._unsettled[serial]
        if error and error.code() in _INVALID:
            # A compacted topic refuses a whole batch for one record without a key. Those are kept out for a while,
            # so that the others can pass.
            if key is None:
                self._needs_keys_until = time.monotonic() + _KEYS_NEEDED_SECONDS
            elif attempt < _ATTEMPTS:
                self._attempt(serial, attempt + 1)
                return
        del self._unsettled[serial]
        if error:
            self._drop(topic, value, error)
        else:
            self._is_stalled = False
