"""A producer that retries each write through any outage, and reports the writes that Kafka refuses."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakSet

from confluent_kafka import KafkaError, KafkaException, Message

from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import ANY_PARTITION, Properties

Headers = Sequence[tuple[str, bytes | None]]
Outgoing = tuple[str, bytes | None, bytes | None, int, Headers | None]  # topic, value, key, partition, headers
_TOLERATED_SKEW_MS = 50

_senders: WeakSet["ReliableProducer"] = WeakSet()


class ReliableProducer:
    def __init__(
        self, cluster: Cluster, *, with_delivery_reports: bool = True, fixed: Properties | None = None
    ) -> None:
        """Without receipts, only failures are reported back, which saves a Python call a record."""
        self.cluster = cluster
        self._failure: Failure | None = None
        reports = {"delivery.report.only.error": not with_delivery_reports, "on_delivery": self._on_delivery}
        self.producer = cluster.producer(reports | (fixed or {}))
        _senders.add(self)

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int = ANY_PARTITION,
        headers: Headers | None = None,
        receipt: Callable[[Message], None] | None = None,
    ) -> None:
        """Blocks while the local queue is full. `receipt` is called from `wait` or `poll`, once the broker has it."""
        if error := self._produce(topic, value, key, partition, headers, partial(self._on_delivery, receipt=receipt)):
            self._on_refusal(topic, value, error)

    def send_all(self, records: Iterable[Outgoing]) -> None:
        """Sends many records faster than `send` would."""
        produce = self.producer.produce
        if timestamp := self._timestamp():
            produce = partial(produce, timestamp=timestamp)
        for topic, value, key, partition, headers in records:
            try:
                if headers:
                    produce(topic, value, key, partition, headers=headers)  # type: ignore[arg-type]
                else:
                    produce(topic, value, key, partition)  # a keyword would make the call a third slower
            except (BufferError, KafkaException):
                self.send(topic, value, key, partition, headers)

    def is_idle(self) -> bool:
        self.poll()
        return not len(self.producer)

    def poll(self) -> None:
        """Raises Failure if Kafka has refused a write since the last such Failure."""
        self.producer.poll(0)
        self._raise_refusal()

    def flush(self) -> None:
        """Blocks, through any outage, until Kafka has taken or refused all that was sent. Raises as `poll` does."""
        while self.producer.flush(0.2):
            self.cluster.health.beat()
        self._raise_refusal()

    def _produce(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None,
        partition: int,
        headers: Headers | None,
        callback: Callable[[KafkaError | None, Message], None],
    ) -> KafkaError | None:
        """Returns the error if the client refuses the record at once, as it does for a topic known to be missing."""
        while True:
            try:
                self.producer.produce(
                    topic,
                    value,
                    key,
                    partition,
                    callback,
                    timestamp=self._timestamp(),
                    headers=headers,  # type: ignore[arg-type]
                )
                return None
            except BufferError:
                self.flush()
            except KafkaException as refusal:
                error: KafkaError = refusal.args[0]
                return error

    def _timestamp(self) -> int:
        """The broker's time if the local clock is wrong. Otherwise 0, which leaves the timestamp to the client."""
        clock = self.cluster.clock
        return clock.now_ms() if abs(clock.skew_ms) > _TOLERATED_SKEW_MS else 0

    def _on_delivery(
        self, error: KafkaError | None, message: Message, receipt: Callable[[Message], None] | None = None
    ) -> None:
        if error:
            self._on_refusal(str(message.topic()), message.value(), error)
        elif receipt:
            receipt(message)

    def _on_refusal(self, topic: str, _value: bytes | None, error: KafkaError, /) -> None:
        cause = f"Kafka refused a write to {topic}: {error.str()}"
        self._failure = self._failure or Failure(f"{cause}; `linucb check` names what is missing")

    def _raise_refusal(self) -> None:
        if failure := self._failure:
            self._failure = None
            raise failure


def discard_unsent(cluster: Cluster) -> None:
    """Empties the queue of each of a connection's senders, which would otherwise retry its writes for ever."""
    for sender in list(_senders):
        if sender.cluster is cluster:
            with suppress(KafkaException):
                sender.producer.purge(blocking=False)
                sender.producer.flush(0.1)
