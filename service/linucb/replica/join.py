"""Runs Join on this replica's partitions of the journal, and writes the updates."""

import time
from collections import defaultdict
from collections.abc import Iterator

from confluent_kafka import OFFSET_END, Message

from linucb.core.join.writer import PartitionState, next_update
from linucb.core.journal.records import JournalRecord, offset_of, position_of
from linucb.core.model.updates import Gap, PositionRange
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster, is_out_of_range
from linucb.kafka.config import GATHERING
from linucb.kafka.consumer import Member
from linucb.replica.topic_watch import identify
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

_POLL_SECONDS = 0.005
_RECORDS_A_POLL = 4000
_SLICE_BYTES, _SLICE_RECORDS = 2**20, 500
_MOST_UNWRITTEN_BYTES = 2**25  # past this, the journal waits in Kafka


class JoinTask:
    """Two tasks for the replica's loop. Each yields after a slice of work: True if it has more to do at once."""

    def __init__(self, cluster: Cluster, changelog: Changelog, metrics: Metrics) -> None:
        self._cluster, self._changelog, self._metrics = cluster, changelog, metrics
        self._shares: dict[int, PartitionState] = {}
        self._is_folding = self._is_identified = False
        self.closable: dict[int, int] = {}  # for the marker's thread: by partition, the offset for a mark
        self._member = Member(cluster, "journal", self._begin, self._end, pace=GATHERING)

    def folding(self) -> Iterator[bool]:
        most_unwritten = _MOST_UNWRITTEN_BYTES // (8 * self._changelog.model.arms.layout.width + 64)
        while True:
            due = time.monotonic() + _POLL_SECONDS
            while sum(share.unwritten(self._changelog.model) for share in self._shares.values()) > most_unwritten:
                yield False
            messages = self._member.take(_RECORDS_A_POLL)
            is_behind = len(messages) == _RECORDS_A_POLL or sum(map(len, messages)) > 8 * _SLICE_BYTES
            by_partition, out_of_range = self._sort(messages)
            # The client follows a topic that is made anew without a word, and shows it only in these two ways.
            if not self._is_identified or out_of_range or any(each[0][0] == 0 for each in by_partition.values()):
                self.closable = {}
                yield from identify(self._cluster, self._changelog, "journal")
                self._is_identified = True
            if any(share.is_outdated(self._changelog.model) for share in self._shares.values()):
                self._member.restart(sorted(self._member.owned))
            else:
                yield from self._fold(by_partition)
                for partition in out_of_range & self._shares.keys():
                    yield from self._jump_gap(partition)
            self._publish()
            yield is_behind
            while not is_behind and time.monotonic() < due:
                yield False

    def writing(self) -> Iterator[bool]:
        """Has one update in flight. While a cycle's partitions are being folded it waits, to cover them all."""
        while True:
            if self._is_folding or not (
                written := next_update(self._changelog.model, self._shares, self._cluster.clock.now_ms())
            ):
                yield False
            elif (yield from self._changelog.settled(written[0])):
                self._metrics.count(written[1])

    def close(self) -> None:
        self._member.close()

    def _sort(self, messages: list[Message]) -> tuple[dict[int, list[JournalRecord]], set[int]]:
        """Returns each partition's records, and the partitions whose next record is gone."""
        by_partition: defaultdict[int, list[JournalRecord]] = defaultdict(list)
        out_of_range = set()
        for message in messages:
            partition = message.partition() or 0
            if not (error := message.error()):
                by_partition[partition].append(
                    JournalRecord(message.offset() or 0, message.timestamp()[1], message.value())
                )
            elif is_out_of_range(error):
                out_of_range.add(partition)
            else:
                self._member.report(error)
        messages.clear()
        return by_partition, out_of_range

    def _fold(self, by_partition: dict[int, list[JournalRecord]]) -> Iterator[bool]:
        self._is_folding = True
        for partition in by_partition.keys() & self._shares.keys():
            for records in _slices(by_partition.pop(partition)):
                self._shares[partition].fold(self._changelog.model, records)
                yield True
        self._is_folding = False

    def _jump_gap(self, partition: int) -> Iterator[bool]:
        cluster, topic = self._cluster, self._member.topic
        first, end = cluster.retry(
            lambda: (cluster.starts(topic, [partition])[partition], cluster.ends(topic, [partition])[partition])
        )
        state = self._changelog.model.state
        if not first <= state.recovery_offsets[partition] <= end:
            start = state.positions[partition]
            resume = min(max(start, position_of(first)), position_of(end))
            log.error("a gap: the journal has lost records that the model needs", partition=partition)
            yield from self._changelog.settled(Gap(PositionRange(partition, start, resume, offset_of(resume))))
        self._member.restart([partition])

    def _publish(self) -> None:
        now, joins = self._cluster.clock.now_ms(), {partition: share.join for partition, share in self._shares.items()}
        self._metrics.pending_impressions.set(sum(join.pending for join in joins.values()))
        self.closable = {partition: below for partition, join in joins.items() if (below := join.closable_below(now))}

    def _begin(self, partitions: list[int]) -> dict[int, int]:
        model, self._is_identified = self._changelog.model, False
        # Partitions that were added to the topic later are never written to.
        shares = {each: PartitionState(model, each) for each in partitions if each < len(model.state.positions)}
        self._shares.update(shares)
        return {each: shares[each].first_offset if each in shares else OFFSET_END for each in partitions}

    def _end(self, partitions: list[int], _: bool) -> None:
        for partition in partitions:
            self._shares.pop(partition, None)


def _slices(records: list[JournalRecord]) -> Iterator[list[JournalRecord]]:
    """Short enough that contexts never wait long behind one."""
    start = size = 0
    for end, (_, _, value) in enumerate(records, 1):
        size += len(value or b"")
        if size >= _SLICE_BYTES or end - start == _SLICE_RECORDS or end == len(records):
            yield records[start:end]
            start, size = end, 0
