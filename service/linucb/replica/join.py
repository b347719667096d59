"""Runs Join on this replica's partitions of the journal, and writes the updates."""

import time
from collections import defaultdict
from collections.abc import Iterator

from confluent_kafka import OFFSET_END

from linucb.core.join.writer import PartitionState, next_update
from linucb.core.journal.records import JournalRecord, offset_of, position_of
from linucb.core.model.updates import Gap, PositionRange
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import GATHERING
from linucb.kafka.consumer import GroupConsumer
from linucb.kafka.journal import in_slices, journal_record
from linucb.kafka.retry import retry
from linucb.replica.topic_watch import identify
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

_POLL_SECONDS = 0.02
_RECORDS_A_POLL = 4000
_SLICE_BYTES = 2**20  # small enough that contexts never wait long behind a slice
_MOST_UNWRITTEN_BYTES = 2**25  # past this, the journal waits in Kafka


class JoinTask:
    """This replica's consumer of the journal. The scheduler runs `read` and `write` side by side."""

    def __init__(self, cluster: Cluster, changelog: Changelog, metrics: Metrics) -> None:
        self._cluster, self._changelog, self._metrics = cluster, changelog, metrics
        self._states: dict[int, PartitionState] = {}
        self._is_folding = self._is_identified = False
        self.closable: dict[int, int] = {}  # each partition's next mark, for the watermarks' thread
        self.consumer = GroupConsumer(cluster, "journal", self._on_assign, self._on_revoke, pace=GATHERING)

    def read(self) -> Iterator[bool]:
        """The scheduled task that consumes the journal, and folds it into each partition's state."""
        most_unwritten = _MOST_UNWRITTEN_BYTES // (8 * self._changelog.model.arms.layout.width + 64)
        while True:
            due = time.monotonic() + _POLL_SECONDS
            while sum(state.unwritten(self._changelog.model) for state in self._states.values()) > most_unwritten:
                yield False
            messages = self.consumer.consume(_RECORDS_A_POLL)
            is_behind = len(messages) == _RECORDS_A_POLL or sum(map(len, messages)) > 8 * _SLICE_BYTES
            messages, out_of_range = self.consumer.without_errors(messages)
            by_partition = defaultdict[int, list[JournalRecord]](list)
            for message in messages:
                by_partition[message.partition() or 0].append(journal_record(message))
            del messages  # the records hold copies, and this generator may wait long
            # The client reports no error for a recreated topic. The only signs are a bad offset, or a record at 0.
            if not self._is_identified or out_of_range or any(each[0].offset == 0 for each in by_partition.values()):
                self.closable = {}
                yield from identify(self._cluster, self._changelog, "journal")
                self._is_identified = True
            if any(state.is_outdated(self._changelog.model) for state in self._states.values()):
                self.consumer.reassign(sorted(self.consumer.owned))
            else:
                yield from self._fold(by_partition)
                for partition in out_of_range & self._states.keys():
                    yield from self._jump_gap(partition)
            self._publish()
            yield is_behind
            while not is_behind and time.monotonic() < due:
                yield False

    def write(self) -> Iterator[bool]:
        """The scheduled task that appends one update at a time. It starts none while a poll is only partly folded."""
        while True:
            if self._is_folding or not (
                written := next_update(self._changelog.model, self._states, self._cluster.clock.now_ms())
            ):
                yield False
            elif (yield from self._changelog.append_and_yield(written[0])):
                self._metrics.count(written[1])

    def _fold(self, by_partition: dict[int, list[JournalRecord]]) -> Iterator[bool]:
        self._is_folding = True
        for partition in by_partition.keys() & self._states.keys():
            for records in in_slices(by_partition.pop(partition), _SLICE_BYTES):
                self._states[partition].fold(self._changelog.model, records)
                yield True
        self._is_folding = False

    def _jump_gap(self, partition: int) -> Iterator[bool]:
        cluster, topic = self._cluster, self.consumer.topic
        first, end = retry(
            cluster,
            lambda: (cluster.starts(topic, [partition])[partition], cluster.ends(topic, [partition])[partition]),
        )
        state = self._changelog.model.state
        if not first <= state.recovery_offsets[partition] <= end:
            start = state.positions[partition]
            resume = min(max(start, position_of(first)), position_of(end))
            log.error("a gap: the journal has lost records that the model needs", partition=partition)
            yield from self._changelog.append_and_yield(Gap(PositionRange(partition, start, resume, offset_of(resume))))
        self.consumer.reassign([partition])

    def _publish(self) -> None:
        now, joins = self._cluster.clock.now_ms(), {partition: state.join for partition, state in self._states.items()}
        self._metrics.pending_impressions.set(sum(join.pending for join in joins.values()))
        self.closable = {partition: below for partition, join in joins.items() if (below := join.closable_below(now))}

    def _on_assign(self, partitions: list[int]) -> dict[int, int]:
        model, self._is_identified = self._changelog.model, False
        # Partitions that were added to the topic later are never written to.
        states = {each: PartitionState(model, each) for each in partitions if each < len(model.state.positions)}
        self._states.update(states)
        return {each: states[each].first_offset if each in states else OFFSET_END for each in partitions}

    def _on_revoke(self, partitions: list[int], _: bool) -> None:
        for partition in partitions:
            self._states.pop(partition, None)
