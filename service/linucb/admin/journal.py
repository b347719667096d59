"""Reads the journal's past for offline work. It joins no group, so a running service never notices."""

from collections.abc import Iterator
from itertools import takewhile

from linucb.core.journal.records import JournalRecord, offset_of
from linucb.core.model.model import Model
from linucb.kafka.cluster import Cluster

_SLICE_BYTES = 2**19


def extents(cluster: Cluster, since_ms: int) -> dict[int, range]:
    """By partition, the offsets from a time up to now."""
    topic = cluster.topic("journal")
    partitions = cluster.partitions(topic)
    starts, ends = cluster.offsets_at(topic, partitions, since_ms), cluster.ends(topic, partitions)
    return {each: range(starts[each], ends[each]) for each in partitions if starts[each] < ends[each]}


def slices(cluster: Cluster, partition: int, offsets: range) -> Iterator[list[JournalRecord]]:
    """Raises OutOfRange if retention overtakes the reader."""
    records: list[JournalRecord] = []
    size = 0
    for message in cluster.read(cluster.topic("journal"), partition, offsets.start):
        offset = message.offset() or 0
        if offset >= offsets.stop:
            break
        if size >= _SLICE_BYTES:
            yield records
            records, size = [], 0
        records.append(JournalRecord(offset, message.timestamp()[1], message.value()))
        size += len(message)
    if records:
        yield records


def records_up_to(cluster: Cluster, partition: int, offset: int, current: Model) -> Iterator[JournalRecord]:
    """A journal partition from an offset up to where the current model stands."""
    messages, end = cluster.read(cluster.topic("journal"), partition, offset), current.state.positions[partition]
    records = (JournalRecord(message.offset() or 0, message.timestamp()[1], message.value()) for message in messages)
    return takewhile(lambda record: record.offset < offset_of(end), records)
