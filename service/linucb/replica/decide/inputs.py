"""One input topic, whose offsets are committed only for records whose every output has settled."""

import time
from operator import itemgetter

import numpy as np
from confluent_kafka import KafkaException, Message, TopicPartition

from linucb.bandit.arrays import Ints
from linucb.errors import Failure
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster, is_out_of_range
from linucb.kafka.config import Properties
from linucb.kafka.consumer import Member
from linucb.replica.decide.offsets import InputPositions
from linucb.replica.decide.outputs import Outputs

BATCH_RECORDS = 20_000
_COMMIT_SECONDS = 0.1


class InputConsumer:
    """Offsets are stored here and committed by librdkafka, which knows not to commit in mid-rebalance."""

    def __init__(self, cluster: Cluster, role: str, outputs: Outputs, changelog: Changelog) -> None:
        self._cluster, self._outputs = cluster, outputs
        self._positions = InputPositions(cluster, role, changelog)
        self._handled: dict[int, int] = {}
        self._unstored: tuple[int, dict[int, int]] | None = None  # offsets that wait for a checkpoint of the outputs
        self._next_store = 0.0
        commits: Properties = {"enable.auto.commit": True, "auto.commit.interval.ms": round(_COMMIT_SECONDS * 1000)}
        self._member = Member(cluster, role, self._begin, self._end, commits)

    def take(self, timeout_seconds: float, most: int = BATCH_RECORDS) -> list[Message]:
        """Call `handled` before the next `take`."""
        messages = self._member.take(most, timeout_seconds)
        if not any(map(Message.error, messages)):
            return messages
        out_of_range = set()
        for message in messages:
            if (error := message.error()) and is_out_of_range(error):
                out_of_range.add(message.partition() or 0)
            elif error:
                self._member.report(error)
        self._member.restart(sorted(out_of_range))
        return [message for message in messages if not message.error() and message.partition() not in out_of_range]

    def handled(self) -> None:
        """Says that the journal has all that was taken, and that its answers are with the outputs."""
        # The position also passes the markers that a transactional producer leaves.
        owned = [TopicPartition(self._member.topic, partition) for partition in self._handled]
        positions = self._member.consumer.position(owned) if owned else []
        self._handled.update({each.partition: each.offset for each in positions if each.offset >= 0})

    def store_if_due(self) -> None:
        """Takes a moment when no output is in flight, and waits for one only if none has come for a while."""
        overdue = time.monotonic() - self._next_store
        if overdue >= _COMMIT_SECONDS or (overdue >= 0 and self._outputs.is_idle()):
            self._store()

    def close(self) -> None:
        self._member.close()

    def _store(self) -> None:
        """Stores unchanged offsets too: the client silently skips a partition that it has yet to start fetching."""
        self._next_store = time.monotonic() + _COMMIT_SECONDS
        if not self._handled:
            return
        checkpoint, offsets = self._unstored = self._unstored or (self._outputs.checkpoint(), dict(self._handled))
        if not self._outputs.has_settled(checkpoint):
            return
        self._unstored = None
        self._positions.bookmark_if_due(offsets)
        try:
            self._member.consumer.store_offsets(
                offsets=[TopicPartition(self._member.topic, *each) for each in offsets.items()]
            )
        except KafkaException as error:
            self._member.report(error.args[0])

    def _begin(self, partitions: list[int]) -> dict[int, int]:
        offsets = self._cluster.retry(lambda: self._positions.starting_offsets(partitions, self._handled))
        self._handled.update(offsets)
        self._unstored = None
        return offsets

    def _end(self, partitions: list[int], is_ours: bool) -> None:
        health, self._unstored = self._cluster.health, None
        try:
            if is_ours and self._handled and self._outputs.wait():
                self._store()
                if not health.error:
                    self._positions.bookmark(self._handled)
        except Failure as error:
            health.stop(error)  # raising it here would cut the consumer's `close` short
        for partition in partitions:
            del self._handled[partition]


def times_of(messages: list[Message], now: int) -> Ints:
    """Kafka timestamps in milliseconds. A record without one counts as new."""
    times = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages))
    times[times < 0] = now
    return times
