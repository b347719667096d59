"""The updates topic, which is the model's changelog."""

import os
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future

from confluent_kafka import Message, TopicPartition

from linucb.core.model.model import Model
from linucb.core.model.updates import FORMAT, ModelRecord
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import SELDOM_ASSIGNED
from linucb.kafka.consumer import is_out_of_range
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.restore import apply_record, decode_update, restore
from linucb.kafka.retry import report
from linucb.telemetry.logs import log

_RECORDS_A_POLL = 32


class Changelog:
    """Keeps a model in step with the updates topic, and appends records to that topic."""

    def __init__(self, cluster: Cluster, model: Model) -> None:
        self.model = model  # replaced when it has to be restored from a snapshot
        self._cluster, self._topic = cluster, cluster.topic("updates")
        self._producer, self._consumer = ReliableProducer(cluster), cluster.consumer(pace=SELDOM_ASSIGNED)
        self._pending: dict[bytes | None, Future[bool]] = {}
        self._unapplied: deque[tuple[Message, ModelRecord | None]] = deque()
        self._seek()

    @property
    def served(self) -> Model:
        """The model that answers come from."""
        return self.model

    def append(self, record: ModelRecord) -> Future[bool]:
        """Sends a record without blocking. Once `poll` reads it back, the future says whether the model accepted it.

        It also says False if this replica fell so far behind that it cannot tell.
        """
        key = os.urandom(12)
        self._pending[key] = accepted = Future[bool]()
        self._producer.send(self._topic, FORMAT.encode(record), key, 0)
        return accepted

    def append_and_yield(self, record: ModelRecord) -> Generator[bool, None, bool]:
        """Appends from a scheduled task: yields until the record is read back, and returns whether it was accepted."""
        accepted = self.append(record)
        while not accepted.done():
            yield False
        return accepted.result()

    def append_and_wait(self, record: ModelRecord) -> bool:
        """Appends from a command: blocks until the record is read back, and returns whether it was accepted."""
        accepted = self.append(record)
        while not accepted.done():
            self._cluster.health.beat()
            self.poll(0.01)
        return accepted.result()

    def poll(
        self, timeout_seconds: float = 0, is_ready_for: Callable[[ModelRecord | None], bool] = lambda _: True
    ) -> bool:
        """Applies the records that have arrived to the model, and returns whether any have just come or been applied.

        A record that `is_ready_for` refuses is held back, with all after it, and offered again at the next call.
        """
        self._producer.poll()
        is_busy = not self._unapplied and self._fetch(timeout_seconds)
        while self._unapplied and is_ready_for(self._unapplied[0][1]):
            (message, record), is_busy = self._unapplied.popleft(), True
            is_accepted = apply_record(self._cluster, self.model, message.offset() or 0, record)
            if accepted := self._pending.pop(message.key(), None):
                accepted.set_result(is_accepted)
        return is_busy

    def flush(self) -> None:
        """Blocks until Kafka has every record that was appended."""
        self._producer.flush()

    def close(self) -> None:
        self._consumer.close()

    def _fetch(self, timeout_seconds: float) -> bool:
        messages = self._consumer.consume(_RECORDS_A_POLL, timeout_seconds)
        for message in messages:
            if not (error := message.error()):
                self._unapplied.append((message, decode_update(message)))
            elif is_out_of_range(error):
                self._start_again()
                break
            else:
                report(error)
        return bool(messages)

    def _start_again(self) -> None:
        log.warning("the updates after this replica's model are gone; loading a snapshot", version=self.model.version)
        self._producer.flush()
        self._unapplied.clear()
        self.model = restore(self._cluster)
        while self._pending:
            self._pending.popitem()[1].set_result(False)
        self._seek()

    def _seek(self) -> None:
        self._consumer.assign([TopicPartition(self._topic, 0, self.model.version + 1)])
