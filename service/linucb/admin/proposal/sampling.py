"""Reads the latest records of a topic as samples, without joining a group or committing anything."""

from contextlib import suppress
from itertools import islice

import orjson
from confluent_kafka import Message

from linucb.admin.proposal.event_types import Source
from linucb.core.codec.envelope import json_in
from linucb.errors import Failure, Refusal
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import read_partition
from linucb.registry import decode_samples, is_framed


def sample_topic(cluster: Cluster, topic: str, most: int) -> Source:
    """Returns those of about `most` records that are objects. Raises Failure if none is."""
    records = _latest_records(cluster, topic, most)
    has_registry = bool(cluster.settings.schema_registry)
    values = decode_samples(cluster.settings, records) if has_registry else map(Message.value, records)
    events = []
    for value in values:
        with suppress(ValueError):
            if not isinstance(value, Refusal) and isinstance(event := orjson.loads(json_in(value, True)), dict):
                events.append(event)
    if events:
        return Source(topic, events)
    if not has_registry and any(map(is_framed, records)):
        raise Failure(f"topic {topic} was written through a schema registry; name it with --schema-registry")
    raise Failure(f"topic {topic} has no events to sample")


def _latest_records(cluster: Cluster, topic: str, most: int) -> list[Message]:
    """Takes an equal share from the end of each partition that has any records."""
    if not cluster.has(topic):
        raise Failure(f"topic {topic} does not exist")
    ends = cluster.ends(topic)
    filled = {partition: start for partition, start in cluster.starts(topic, ends).items() if start < ends[partition]}
    share = -(-most // max(len(filled), 1))
    starts = {partition: max(start, ends[partition] - share) for partition, start in filled.items()}
    return [record for each in starts.items() for record in islice(read_partition(cluster, topic, *each), share)]
