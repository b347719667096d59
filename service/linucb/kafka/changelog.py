"""Keeps a model in step with the updates topic, and writes to that topic."""

import os
from collections.abc import Generator
from dataclasses import dataclass

from confluent_kafka import TopicPartition

from linucb.core.model.model import Model
from linucb.core.model.updates import FORMAT, ModelRecord
from linucb.kafka.cluster import Cluster, is_out_of_range
from linucb.kafka.config import SELDOM_ASSIGNED
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.restore import apply, restore
from linucb.telemetry.logs import log

_RECORDS_A_POLL = 32


@dataclass
class PendingWrite:
    """The fate of a record that was submitted."""

    is_settled: bool = False
    counted: bool = False  # also False if this replica fell so far behind that it cannot tell


class Changelog:
    def __init__(self, cluster: Cluster, model: Model) -> None:
        self.model = model  # replaced if the follower has to start again from a snapshot
        self._cluster, self._topic = cluster, cluster.topic("updates")
        self._sender, self._consumer = ReliableProducer(cluster), cluster.consumer(pace=SELDOM_ASSIGNED)
        self._tickets: dict[bytes | None, PendingWrite] = {}
        self._seek()

    def submit(self, record: ModelRecord) -> PendingWrite:
        """Does not block. `poll` settles the ticket when the record comes back."""
        key = os.urandom(12)
        self._tickets[key] = ticket = PendingWrite()
        self._sender.send(self._topic, FORMAT.encode(record), key, 0)
        return ticket

    def settled(self, record: ModelRecord) -> Generator[bool, None, bool]:
        """`submit` for a task of the replica's loop: idles until the fate is known, and returns it."""
        ticket = self.submit(record)
        while not ticket.is_settled:
            yield False
        return ticket.counted

    def append_and_wait(self, record: ModelRecord) -> bool:
        """`submit` for a command: blocks until the fate is known, and returns it."""
        ticket = self.submit(record)
        while not ticket.is_settled:
            self._cluster.health.beat()
            self.poll(0.01)
        return ticket.counted

    def poll(self, timeout_seconds: float = 0) -> bool:
        """Folds the records that have come, and returns whether there were any."""
        self._sender.poll()
        messages = self._consumer.consume(_RECORDS_A_POLL, timeout_seconds)
        for message in messages:
            if not (error := message.error()):
                counted = apply(self._cluster, self.model, message)
                if ticket := self._tickets.pop(message.key(), None):
                    ticket.is_settled, ticket.counted = True, counted
            elif is_out_of_range(error):
                self._start_again()
                break
            else:
                self._cluster.report(error)
        return bool(messages)

    def flush(self) -> None:
        """Blocks until Kafka has all that was submitted."""
        self._sender.flush()

    def close(self) -> None:
        self._consumer.close()

    def _start_again(self) -> None:
        log.warning("the updates after this replica's model are gone; loading a snapshot", version=self.model.version)
        self._sender.flush()
        self.model = restore(self._cluster)
        while self._tickets:
            self._tickets.popitem()[1].is_settled = True
        self._seek()

    def _seek(self) -> None:
        self._consumer.assign([TopicPartition(self._topic, 0, self.model.version + 1)])
