"""The updates topic, which is the model's changelog."""

import os
from collections.abc import Generator
from concurrent.futures import Future

from confluent_kafka import TopicPartition

from linucb.core.model.model import Model
from linucb.core.model.updates import FORMAT, ModelRecord
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import SELDOM_ASSIGNED
from linucb.kafka.consumer import is_out_of_range
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.restore import apply_update, restore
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
        self._seek()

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

    def poll(self, timeout_seconds: float = 0) -> bool:
        """Applies the records that have arrived to the model, and returns whether there were any."""
        self._producer.poll()
        messages = self._consumer.consume(_RECORDS_A_POLL, timeout_seconds)
        for message in messages:
            if not (error := message.error()):
                is_accepted = apply_update(self._cluster, self.model, message)
                if accepted := self._pending.pop(message.key(), None):
                    accepted.set_result(is_accepted)
            elif is_out_of_range(error):
                self._start_again()
                break
            else:
                report(error)
        return bool(messages)

    def flush(self) -> None:
        """Blocks until Kafka has every record that was appended."""
        self._producer.flush()

    def close(self) -> None:
        self._consumer.close()

    def _start_again(self) -> None:
        log.warning("the updates after this replica's model are gone; loading a snapshot", version=self.model.version)
        self._producer.flush()
        self.model = restore(self._cluster)
        while self._pending:
            self._pending.popitem()[1].set_result(False)
        self._seek()

    def _seek(self) -> None:
        self._consumer.assign([TopicPartition(self._topic, 0, self.model.version + 1)])
