"""Reads the latest records of a topic, without joining a group or committing anything."""

from itertools import islice
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import Message

from linucb.core.codec.decode import record_refusal
from linucb.core.codec.envelope import json_in
from linucb.core.codec.paths import UNREADABLE
from linucb.errors import Refusal
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import read_partition
from linucb.registry import decode_samples

_MOST_PARTITIONS = 12  # each takes a connection of its own


class Sample(NamedTuple):
    events: list[dict[str, Any]]
    unreadable: list[Refusal]  # one for each record that is not an object


def sample_topic(cluster: Cluster, topic: str, most: int) -> Sample:
    """Decodes up to `most` records of a topic that exists. Empty records are left out."""
    settings, records, sample = cluster.settings, _latest_records(cluster, topic, most), Sample([], [])
    values = decode_samples(settings, records) if settings.schema_registry else map(Message.value, records)
    for value in values:
        if isinstance(value, Refusal):
            sample.unreadable.append(value)
        elif value:
            try:
                sample.events.append(msgspec.json.decode(json_in(value), type=dict))
            except UNREADABLE as error:
                sample.unreadable.append(record_refusal(value, error, {}))
    return sample


def _latest_records(cluster: Cluster, topic: str, most: int) -> list[Message]:
    """Takes an equal share from the end of the first partitions that have any records."""
    ends = cluster.ends(topic)
    starts = cluster.starts(topic, ends)
    partitions = [partition for partition in sorted(ends) if starts[partition] < ends[partition]][:_MOST_PARTITIONS]
    records: list[Message] = []
    for partition in partitions:
        share = most // len(partitions)
        first = max(starts[partition], ends[partition] - share)
        records += islice(read_partition(cluster, topic, partition, first), share)
    return records
