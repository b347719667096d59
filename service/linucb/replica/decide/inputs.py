"""Consumes the contexts, or one topic of rewards, at least once."""

import time
from operator import itemgetter

import numpy as np
from confluent_kafka import KafkaException, Message, TopicPartition

from linucb.bandit.arrays import Ints
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import Properties
from linucb.kafka.consumer import GroupConsumer
from linucb.kafka.retry import retry
from linucb.replica.decide.delay import Delay
from linucb.replica.decide.offsets import InputPositions
from linucb.replica.decide.outputs import Outputs

BATCH_RECORDS = 20_000
_COMMIT_SECONDS = 0.1


class InputConsumer:
    """Stores a record's offset once all its outputs have settled. librdkafka commits it, outside rebalances."""

    def __init__(self, cluster: Cluster, role: str, outputs: Outputs, changelog: Changelog, delay: Delay) -> None:
        self._cluster, self._outputs = cluster, outputs
        self.topic, self.delay = cluster.topic(role), delay
        self._positions = InputPositions(cluster, role, changelog)
        self._handled: dict[int, int] = {}
        self._unstored: tuple[int, dict[int, int]] | None = None  # offsets that wait for a checkpoint of the outputs
        self._next_store = self._next_look = 0.0
        commits: Properties = {"enable.auto.commit": True, "auto.commit.interval.ms": round(_COMMIT_SECONDS * 1000)}
        self._consumer = GroupConsumer(cluster, role, self._on_assign, self._on_revoke, commits)

    def consume(self, timeout_seconds: float, most: int = BATCH_RECORDS) -> list[Message]:
        """Returns the next batch. Call `handled` before asking for another."""
        records, out_of_range = self._consumer.without_errors(self._consumer.consume(most, timeout_seconds))
        if out_of_range:
            self._consumer.reassign(sorted(out_of_range))
            records = [record for record in records if record.partition() not in out_of_range]
        if admitted := self.delay.admit(records, self._consumer.client):
            self._next_look = 0.0
        return admitted

    def handled(self) -> None:
        """Notes that the last batch is in the journal, and that its answers have been sent."""
        # The position also passes the markers that a transactional producer leaves, so it can move without records.
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _COMMIT_SECONDS
        owned = [TopicPartition(self._consumer.topic, partition) for partition in self._handled]
        positions = self._consumer.client.position(owned) if owned else []
        self._handled.update({each.partition: each.offset for each in positions if each.offset >= 0})
        self._handled.update({partition: offset for (_, partition), offset in self.delay.first_offsets().items()})

    def store_if_due(self) -> None:
        """Stores the offsets when they are due and no output is in flight. If they are overdue, it flushes first."""
        overdue = time.monotonic() - self._next_store
        if overdue >= _COMMIT_SECONDS or (overdue >= 0 and self._outputs.is_idle()):
            self._store()

    def close(self) -> None:
        self._consumer.close()

    def _store(self) -> None:
        """Stores the offsets whose outputs have settled, for librdkafka to commit.

        Unchanged offsets are stored again, because the client silently ignores a partition that it is not fetching yet.
        """
        self._next_store = time.monotonic() + _COMMIT_SECONDS
        if not self._handled:
            return
        checkpoint, offsets = self._unstored = self._unstored or (self._outputs.checkpoint(), dict(self._handled))
        if not self._outputs.has_settled(checkpoint):
            return
        self._unstored = None
        self._positions.bookmark_if_due(offsets)
        try:
            self._consumer.client.store_offsets(
                offsets=[TopicPartition(self._consumer.topic, *each) for each in offsets.items()]
            )
        except KafkaException as error:
            self._consumer.report(error.args[0])

    def _on_assign(self, partitions: list[int]) -> dict[int, int]:
        offsets = retry(self._cluster, lambda: self._positions.starting_offsets(partitions, self._handled))
        self._drop_delayed(partitions)
        self._handled.update(offsets)
        self._unstored = None
        return offsets

    def _on_revoke(self, partitions: list[int], is_ours: bool) -> None:
        self._unstored = None
        try:
            if is_ours and self._handled and self._outputs.flush():
                self._store()
                if not self._cluster.health.error:
                    self._positions.bookmark(self._handled)
        finally:
            self._drop_delayed(partitions)
            for partition in partitions:
                del self._handled[partition]

    def _drop_delayed(self, partitions: list[int]) -> None:
        self.delay.drop([(self.topic, partition) for partition in partitions], self._consumer.client)


def times_of(messages: list[Message], now: int) -> Ints:
    """Returns the Kafka timestamps in milliseconds. A record without one counts as new."""
    times = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages))
    times[times < 0] = now
    return times
