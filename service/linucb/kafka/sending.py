"""A producer whose writes either arrive or stop the caller."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from confluent_kafka import KafkaError, Message

from linucb.failures import Failure
from linucb.kafka.cluster import Cluster

Headers = Sequence[tuple[str, bytes | None]]
ANY_PARTITION = -1


class Sender:
    def __init__(self, cluster: Cluster, *, with_receipts: bool = True) -> None:
        """Without receipts, only failures are reported back, which saves a Python call a record."""
        self._pulse = cluster.pulse
        self._failure: Failure | None = None
        self.producer = cluster.producer(
            {"delivery.report.only.error": not with_receipts, "on_delivery": self._on_delivery}
        )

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
        callback = partial(self._on_delivery, receipt=receipt)
        while True:
            try:
                return self.producer.produce(topic, value, key, partition, callback, headers=headers)  # type: ignore[arg-type]
            except BufferError:
                self.wait()

    def send_all(self, records: Iterable[tuple[str, bytes, bytes | None, int, Headers | None]]) -> None:
        """(topic, value, key, partition, headers) for each; the fast way to send many."""
        produce = self.producer.produce
        for topic, value, key, partition, headers in records:
            try:
                if headers:
                    produce(topic, value, key, partition, headers=headers)  # type: ignore[arg-type]
                else:
                    produce(topic, value, key, partition)  # a keyword would make the call a third slower
            except BufferError:
                self.send(topic, value, key, partition, headers)

    def is_idle(self) -> bool:
        self.poll()
        return not len(self.producer)

    def poll(self) -> None:
        self.producer.poll(0)
        if self._failure:
            raise self._failure

    def wait(self) -> None:
        """Blocks, through any outage, until the broker has all that was sent. Raises Failure if it refused any."""
        while self.producer.flush(0.2):
            self._pulse.beat()
        if self._failure:
            raise self._failure

    def _on_delivery(
        self, error: KafkaError | None, message: Message, receipt: Callable[[Message], None] | None = None
    ) -> None:
        if error:
            cause = f"Kafka refused a write to {message.topic()}: {error.str()}"
            self._failure = self._failure or Failure(f"{cause}; `linucb check` names what is missing")
        elif receipt:
            receipt(message)
