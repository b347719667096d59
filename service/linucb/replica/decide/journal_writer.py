"""Writes to the journal. The broker stamps each record, and those stamps set the replica's clock."""

import time
from collections.abc import Iterable
from functools import partial

from confluent_kafka import Message

from linucb.core.journal.packing import PackedRecord
from linucb.core.journal.records import FORMAT, Mark
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import COMPRESSING
from linucb.kafka.producer import ReliableProducer


class JournalWriter:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._topic, self._latest_ms = cluster, cluster.topic("journal"), 0
        self._producer = ReliableProducer(cluster, defaults=COMPRESSING)

    def send(self, records: Iterable[PackedRecord]) -> None:
        """Queues the records, and returns at once."""
        on_ack = partial(self._on_ack, time.monotonic())
        for record in records:
            self._producer.send(self._topic, record.value, partition=record.partition, on_ack=on_ack)

    def flush(self) -> int:
        """Blocks until the broker has every record. Returns the current time, or their latest timestamp if later."""
        self._latest_ms = 0
        self._producer.flush()
        return max(self._cluster.clock.now_ms(), self._latest_ms)

    def _on_ack(self, sent_at: float, message: Message) -> None:
        if not self._cluster.is_embedded:  # its stamps are not times
            _, stamp_ms = message.timestamp()
            self._latest_ms = max(self._latest_ms, stamp_ms)
            self._cluster.clock.observe(stamp_ms, sent_at)


def set_clock(cluster: Cluster) -> None:
    """Asks the broker for its time, by writing a mark that closes nothing. Call it before the clock is relied on."""
    writer = JournalWriter(cluster)
    writer.send([PackedRecord(0, FORMAT.encode(Mark(0)), 0)])
    writer.flush()
