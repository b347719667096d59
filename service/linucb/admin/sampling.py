"""Reads the latest records of a topic, without joining a group or committing anything."""

from contextlib import suppress
from itertools import islice
from typing import Any

import orjson
from confluent_kafka import Message

from linucb.core.codec.envelope import json_in
from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import read_partition
from linucb.registry import decode_samples, is_framed
from linucb.settings.service import Settings

_MOST_PARTITIONS = 12  # each takes a connection of its own


def latest_values(cluster: Cluster, topic: str, most: int) -> list[bytes]:
    """Returns the values of about `most` records, as JSON where the schema registry can read them."""
    return _values_of(cluster.settings, _latest_records(cluster, topic, most)) if cluster.has(topic) else []


def latest_events(cluster: Cluster, topic: str, most: int) -> list[dict[str, Any]]:
    """Returns those of about `most` records that are objects. Raises Failure if none is."""
    if not cluster.has(topic):
        raise Failure(f"topic {topic} does not exist")
    records, events = _latest_records(cluster, topic, most), []
    for value in _values_of(cluster.settings, records):
        with suppress(ValueError):
            if isinstance(event := orjson.loads(json_in(value)), dict):
                events.append(event)
    if events:
        return events
    if not cluster.settings.schema_registry and any(map(is_framed, records)):
        raise Failure(f"topic {topic} was written through a schema registry; name it with --schema-registry")
    raise Failure(f"topic {topic} has no events to sample")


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


def _values_of(settings: Settings, records: list[Message]) -> list[bytes]:
    values = decode_samples(settings, records) if settings.schema_registry else map(Message.value, records)
    return [value for value in values if isinstance(value, bytes)]
