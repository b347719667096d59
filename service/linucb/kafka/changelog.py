"""The updates topic, which is the model's changelog."""

import os
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import TypeVar

from confluent_kafka import Message, TopicPartition

from linucb.core.model.model import Model
from linucb.core.model.updates import FORMAT, ModelRecord
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import COMPRESSING, SELDOM_ASSIGNED
from linucb.kafka.consumer import is_out_of_range
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.restore import apply_record, decode_update, restore
from linucb.kafka.retry import report
from linucb.telemetry.logs import log

Result = TypeVar("Result")

_RECORDS_A_POLL = 32


class Changelog:
    """Keeps a model in step with the updates topic, and appends records to that topic."""

    def __init__(self, cluster: Cluster, model: Model) -> None:
        self.model = model  # replaced by `advance_to`, or when it has to be restored from a snapshot
        self.served = model  # what a replica answers from, which lags while the engine for a new `model` is prepared
        self._cluster, self._topic = cluster, cluster.topic("updates")
        self._producer = ReliableProducer(cluster, defaults=COMPRESSING)
        self._consumer = cluster.consumer(pace=SELDOM_ASSIGNED)
        self._pending: dict[bytes | None, Future[bool]] = {}
        self._unapplied: list[tuple[Message, ModelRecord | None]] = []
        self._in_use = threading.Lock()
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
        """Applies the records that have arrived to the model, and returns whether it applied any."""
        return bool(self.fetch(timeout_seconds)) and self.apply()

    def fetch(self, timeout_seconds: float = 0) -> list[ModelRecord | None]:
        """Returns the next few records that the model lacks, with None for a damaged one."""
        self._producer.poll()
        room = _RECORDS_A_POLL - len(self._unapplied)
        for message in self._consumer.consume(room, timeout_seconds) if room else ():
            if not (error := message.error()):
                self._unapplied.append((message, decode_update(message)))
            elif is_out_of_range(error):
                self._start_again()
                break
            else:
                report(error)
        return [record for _, record in self._unapplied]

    def apply(self) -> bool:
        """Applies the fetched records in place. Returns False, and applies none, while a thread is in `read`."""
        if not self._in_use.acquire(blocking=False):
            return False
        try:
            self.advance_to(self.model, self._apply_to(self.model))
        finally:
            self._in_use.release()
        return True

    def applied_to_copy(self) -> tuple[Model, list[bool]]:
        """Applies the fetched records to a copy, for `advance_to`. Any thread may call it, while no other fetches."""
        model = self.model.successor()
        return model, self._apply_to(model)

    def advance_to(self, model: Model, accepted: list[bool]) -> None:
        """Takes a model that has the fetched records. `accepted` says of each whether it counted."""
        applied, self._unapplied, self.model = self._unapplied, [], model
        for (message, _), is_accepted in zip(applied, accepted, strict=True):
            if pending := self._pending.pop(message.key(), None):
                pending.set_result(is_accepted)

    def read(self, reader: Callable[[Model], Result]) -> Result:
        """Calls `reader` with the model, which stands still meanwhile. It is for threads other than the loop's."""
        with self._in_use:
            return reader(self.model)

    def flush(self) -> None:
        """Blocks until Kafka has every record that was appended."""
        self._producer.flush()

    def close(self) -> None:
        self._consumer.close()

    def _apply_to(self, model: Model) -> list[bool]:
        return [apply_record(self._cluster, model, each.offset() or 0, record) for each, record in self._unapplied]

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
