"""Reads records of the journal. No group is joined, so a running service never notices."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from confluent_kafka import Message

from linucb.core.journal.records import JournalRecord
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import read_partition

_SLICE_RECORDS = 500


def journal_record(message: Message) -> JournalRecord:
    return JournalRecord(message.offset() or 0, message.timestamp()[1], message.value())


def read_journal(cluster: Cluster, partition: int, offsets: range) -> Iterator[JournalRecord]:
    """Yields a partition's records at these offsets. Raises OutOfRange if retention overtakes the reader."""
    records = map(journal_record, read_partition(cluster, cluster.topic("journal"), partition, offsets.start))
    return takewhile(lambda record: record.offset < offsets.stop, records)


def in_slices(records: Iterable[JournalRecord], slice_bytes: int = 2**19) -> Iterator[list[JournalRecord]]:
    """Groups records into lists of about that size, each of which is quick to join."""
    part, size = [], 0
    for record in records:
        part.append(record)
        size += len(record.value or b"")
        if size >= slice_bytes or len(part) == _SLICE_RECORDS:
            yield part
            part, size = [], 0
    if part:
        yield part


def extents(cluster: Cluster, since_ms: int) -> dict[int, range]:
    """Returns the offsets from a time up to now, for each partition that has any."""
    topic = cluster.topic("journal")
    partitions = cluster.partitions(topic)
    starts, ends = cluster.offsets_at(topic, partitions, since_ms), cluster.ends(topic, partitions)
    return {each: range(starts[each], ends[each]) for each in partitions if starts[each] < ends[each]}
