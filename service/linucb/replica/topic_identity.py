"""Notices that the journal or the arms topic is no longer the one in which the model keeps its place."""

from collections.abc import Iterator

from confluent_kafka import KafkaException
from msgspec.structs import replace

from linucb.core.journal.records import offset_of
from linucb.core.model.model import State
from linucb.core.model.updates import NewTopic, Record, bookmarking
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.replica.scheduler import idle
from linucb.telemetry.logs import log

_RETRY_SECONDS = 0.5


def identify(cluster: Cluster, changelog: Changelog, role: str) -> Iterator[bool]:
    """A step for a task of the replica's loop. It ends once the model's offsets count in the topic that exists now."""
    while True:
        try:
            record = _correction(cluster, changelog.model.state, role)
        except KafkaException as error:
            cluster.report(error.args[0])
            yield from idle(_RETRY_SECONDS)
            continue
        if record is None:
            return
        if (yield from changelog.settled(record)):
            event = "a gap: the journal was made anew" if role == "journal" else "the arms topic was made anew"
            log.error(f"{event}; the model is kept, and reads it from its start", topic=cluster.topic(role))


def _correction(cluster: Cluster, state: State, role: str) -> Record | None:
    topic = cluster.topic(role)
    known, found = state.topic_ids.get(role), cluster.topic_id(topic)
    if known and found:
        return None if known == found else NewTopic(role, found, state.epoch)
    # Without two ids to compare, a new topic shows only while it is shorter than the old one.
    taken = state.arms_offsets if role == "arms" else dict(enumerate(map(offset_of, state.positions)))
    if any(end < taken.get(partition, 0) for partition, end in cluster.ends(topic).items()):
        return NewTopic(role, found, state.epoch)
    return replace(bookmarking({}), topic_ids={role: found}) if found and known is None else None
