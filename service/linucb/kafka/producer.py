"""Writes records to Kafka."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import cast
from weakref import WeakSet

from confluent_kafka import KafkaError, KafkaException, Message

from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import ANY_PARTITION, PRODUCER, Properties

Headers = Sequence[tuple[str, bytes | None]]
Outgoing = tuple[str, bytes | None, bytes | None, int, Headers | None]  # topic, value, key, partition, headers
OnAck = Callable[[Message], None]
_TOLERATED_SKEW_MS = 50

_producers: WeakSet["ReliableProducer"] = WeakSet()


class ReliableProducer:
    """An idempotent producer that retries each write through any outage, and raises Failure for a refused one."""

    def __init__(
        self,
        cluster: Cluster,
        *,
        delivery_reports: bool = True,
        defaults: Properties = PRODUCER,
        fixed: Properties | None = None,
    ) -> None:
        """With `delivery_reports` off, only failed writes get a callback, which saves a Python call a record."""
        self.cluster = cluster
        self._failure: Failure | None = None
        reports = {"delivery.report.only.error": not delivery_reports, "on_delivery": self._on_delivery}
        self.client = cluster.producer(reports | (fixed or {}), defaults)
        _producers.add(self)

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int = ANY_PARTITION,
        on_ack: OnAck | None = None,
    ) -> None:
        """Queues a record, and blocks only while the queue is full. `on_ack` is called from `flush` or `poll`."""
        if error := self._produce((topic, value, key, partition, None), partial(self._on_delivery, on_ack=on_ack)):
            self._on_refusal(topic, value, error)

    def send_all(self, records: Iterable[Outgoing]) -> None:
        """Sends many records faster than `send` would."""
        produce = self.client.produce
        if timestamp := self._timestamp():
            produce = partial(produce, timestamp=timestamp)
        for topic, value, key, partition, headers in records:
            try:
                if headers:
                    produce(topic, value, key, partition, headers=headers)  # type: ignore[arg-type]
                else:
                    produce(topic, value, key, partition)  # a keyword would make the call a third slower
            except (BufferError, KafkaException):
                if error := self._produce((topic, value, key, partition, headers), self._on_delivery):
                    self._on_refusal(topic, value, error)

    def is_idle(self) -> bool:
        self.poll()
        return not len(self.client)

    def poll(self) -> None:
        """Raises Failure if Kafka has refused a write since the last such Failure."""
        self.client.poll(0)
        self._raise_refusal()

    def flush(self) -> None:
        """Blocks, through any outage, until Kafka has taken or refused all that was sent. Raises as `poll` does."""
        while self.client.flush(0.2):
            self.cluster.health.beat()
        self._raise_refusal()

    def _produce(self, record: Outgoing, callback: Callable[[KafkaError | None, Message], None]) -> KafkaError | None:
        """Returns the error if the client refuses the record at once, as it does for a topic known to be missing."""
        while True:
            try:
                self.client.produce(*record[:4], callback, timestamp=self._timestamp(), headers=record[4])  # type: ignore[arg-type]
                return None
            except BufferError:
                if not self._make_room():
                    return KafkaError(KafkaError._QUEUE_FULL, "the topic takes nothing, and the queue for it is full")
            except KafkaException as refusal:
                return cast(KafkaError, refusal.args[0])

    def _make_room(self) -> bool:
        """Waits while the queue is full, and returns whether to try again."""
        self.flush()
        return True

    def _timestamp(self) -> int:
        """Returns the broker's time if the local clock is wrong, and otherwise 0, which lets the client stamp it."""
        clock = self.cluster.clock
        return clock.now_ms() if abs(clock.skew_ms) > _TOLERATED_SKEW_MS else 0

    def _on_delivery(self, error: KafkaError | None, message: Message, on_ack: OnAck | None = None) -> None:
        if error:
            self._on_refusal(str(message.topic()), message.value(), error)
        elif on_ack:
            on_ack(message)

    def _on_refusal(self, topic: str, _value: bytes | None, error: KafkaError, /) -> None:
        cause = f"Kafka refused a write to {topic}: {error.str()}"
        self._failure = self._failure or Failure(f"{cause}; `linucb check` names what is missing")

    def _raise_refusal(self) -> None:
        if failure := self._failure:
            self._failure = None
            raise failure


def discard_unsent(cluster: Cluster) -> None:
    """Purges all of a connection's producers, which would otherwise retry their writes for ever."""
    for producer in list(_producers):
        if producer.cluster is cluster:
            with suppress(KafkaException):
                producer.client.purge(blocking=False)
                producer.client.flush(0.1)
