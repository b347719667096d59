"""One input topic, whose offsets are committed only for records whose every output the broker has."""

import time
from operator import itemgetter

import numpy as np
from confluent_kafka import KafkaException, Message, TopicPartition

from linucb.bandit.arrays import Ints
from linucb.kafka.cluster import Cluster, is_out_of_range
from linucb.kafka.membership import GROUPS, Member
from linucb.kafka.properties import Properties
from linucb.kafka.sending import Sender
from linucb.telemetry.logs import log

BATCH_RECORDS = 20_000
_COMMIT_SECONDS = 0.1


class Intake:
    """Offsets are stored here and committed by librdkafka, which knows not to commit in mid-rebalance."""

    def __init__(self, cluster: Cluster, role: str, outputs: Sender) -> None:
        self._cluster, self._role, self._outputs = cluster, role, outputs
        self._handled: dict[int, int] = {}
        self._next_store, self._started_ms = 0.0, cluster.clock.now_ms()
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
        """Says that the journal has all that was taken, and that its answers are with the outputs' sender."""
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
        self._outputs.wait()
        offsets = [TopicPartition(self._member.topic, *each) for each in self._handled.items()]
        try:
            self._member.consumer.store_offsets(offsets=offsets)
        except KafkaException as error:
            self._member.report(error.args[0])

    def _begin(self, partitions: list[int]) -> dict[int, int]:
        offsets = self._cluster.patiently(lambda: self._starting_offsets(partitions))
        self._handled.update(offsets)
        return offsets

    def _starting_offsets(self, partitions: list[int]) -> dict[int, int]:
        cluster, topic = self._cluster, self._member.topic
        offsets = cluster.committed(GROUPS[self._role], topic, partitions)
        # A partition that is only being restarted is ahead of its last commit, or has had none yet.
        offsets |= {partition: self._handled[partition] for partition in self._handled.keys() & partitions}
        ends = cluster.ends(topic, offsets)
        for partition, start in cluster.starts(topic, offsets).items():
            if (missed := start - offsets[partition]) > 0:
                log.warning("a gap: input was deleted unread", topic=topic, partition=partition, records=missed)
                offsets[partition] = start
            elif offsets[partition] > ends[partition]:
                log.warning("input was cut or made anew; reading all of it", topic=topic, partition=partition)
                offsets[partition] = start
        new = [partition for partition in partitions if partition not in offsets]
        return offsets | (cluster.offsets_at(topic, new, self._first_wanted_ms()) if new else {})

    def _first_wanted_ms(self) -> int:
        """Where a partition without an offset starts: a window before this replica did, however long it took to join.

        One that was added to a topic in use may have waited for any length of time. The journal is older than any open
        event, and where it is empty, the oldest update is from before any outage.
        """
        cluster, topic, since = self._cluster, self._member.topic, self._started_ms
        if cluster.committed(GROUPS[self._role], topic, cluster.partitions(topic)) and not cluster.is_embedded:
            since = min(cluster.oldest_ms(cluster.topic(role)) for role in ("journal", "updates"))
        return since - cluster.settings.rewards.window_ms

    def _end(self, partitions: list[int], is_ours: bool) -> None:
        if is_ours:
            self._store()
        for partition in partitions:
            del self._handled[partition]


def times_of(messages: list[Message], now: int) -> Ints:
    """Kafka timestamps in milliseconds. A record without one counts as new."""
    times = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages))
    times[times < 0] = now
    return times
