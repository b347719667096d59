"""One input topic, whose offsets are committed only for records whose every output the broker has."""

import time

import numpy as np
from confluent_kafka import KafkaException, Message, TopicPartition

from linucb.bandit.arrays import Ints
from linucb.kafka.cluster import Cluster, now_ms
from linucb.kafka.membership import GROUPS, Member
from linucb.kafka.sending import Sender
from linucb.telemetry.logs import log

BATCH_RECORDS = 8000
_COMMIT_SECONDS = 0.1


class Intake:
    """Offsets are stored here and committed by librdkafka, which knows not to commit in mid-rebalance."""

    def __init__(self, cluster: Cluster, role: str, outputs: Sender) -> None:
        self._cluster, self._role, self._outputs = cluster, role, outputs
        self._handled: dict[int, int] = {}
        self._stored: dict[int, int] = {}
        self._next_store = 0.0
        commits = {"enable.auto.commit": True, "auto.commit.interval.ms": round(_COMMIT_SECONDS * 1000)}
        self._member = Member(cluster, role, self._begin, self._end, {**commits, "auto.offset.reset": "earliest"})

    def take(self, timeout_seconds: float) -> list[Message]:
        """Call `handled` before the next `take`."""
        messages = self._member.take(BATCH_RECORDS, timeout_seconds)
        if not any(map(Message.error, messages)):
            return messages
        for error in filter(None, map(Message.error, messages)):
            self._member.report(error)
        return [message for message in messages if not message.error()]

    def handled(self, *, any_taken: bool) -> None:
        """Says that the journal has all that was taken, and that its answers are with the outputs' sender."""
        is_due = time.monotonic() >= self._next_store
        if any_taken or is_due:
            # The position also passes the markers that a transactional producer leaves.
            owned = [TopicPartition(self._member.topic, partition) for partition in self._handled]
            positions = self._member.consumer.position(owned) if owned else []
            self._handled.update({each.partition: each.offset for each in positions if each.offset >= 0})
        if is_due:
            self._store()

    def close(self) -> None:
        self._member.close()

    def _store(self) -> None:
        self._next_store = time.monotonic() + _COMMIT_SECONDS
        if self._handled == self._stored:
            return
        self._outputs.wait()
        offsets = [TopicPartition(self._member.topic, *each) for each in self._handled.items()]
        try:
            self._member.consumer.store_offsets(offsets=offsets)
            self._stored = dict(self._handled)
        except KafkaException as error:
            self._member.report(error.args[0])

    def _begin(self, partitions: list[int]) -> dict[int, int]:
        offsets = self._cluster.patiently(lambda: self._starting_offsets(partitions))
        self._handled.update(offsets)
        return offsets

    def _starting_offsets(self, partitions: list[int]) -> dict[int, int]:
        cluster, topic = self._cluster, self._member.topic
        offsets = cluster.committed(GROUPS[self._role], topic, partitions)
        for partition, start in cluster.starts(topic, list(offsets)).items():
            if (missed := start - offsets[partition]) > 0:
                log.warning("a gap: input was deleted unread", topic=topic, partition=partition, records=missed)
                offsets[partition] = start
        new = [partition for partition in partitions if partition not in offsets]
        return offsets | cluster.offsets_at(topic, new, now_ms() - cluster.settings.rewards.window_ms)

    def _end(self, partitions: list[int], is_ours: bool) -> None:
        if is_ours:
            self._store()
        for partition in partitions:
            del self._handled[partition]
            self._stored.pop(partition, None)


def times_of(messages: list[Message], now: int) -> Ints:
    """Kafka timestamps in milliseconds. A record without one counts as new."""
    times = np.array([time_ms for _, time_ms in map(Message.timestamp, messages)], np.int64)
    times[times < 0] = now
    return times
