"""Notices topics that are deleted, or made anew under the same name.

`TopicWatch` compares them with what this process has seen, and `identify` with what the model has recorded.
"""

import time
from collections.abc import Iterator

from confluent_kafka import KafkaException
from msgspec.structs import replace

from linucb.core.journal.records import offset_of
from linucb.core.model.state import State
from linucb.core.model.updates import ModelRecord, NewTopic, bookmark_update
from linucb.errors import Failure
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.retry import report, retry
from linucb.kafka.topics.checks import prepare
from linucb.kafka.topics.specs import topics_of
from linucb.replica.scheduler import idle
from linucb.telemetry.logs import log

GRACE_SECONDS = 10  # whoever deleted a topic may be about to create it with settings of their own
_RETRY_SECONDS = 0.5


class TopicWatch:
    """Recreates deleted topics, and stops a run whose topics were made anew. It outlives the runs."""

    def __init__(self, cluster: Cluster) -> None:
        self._own = [topic.role for topic in topics_of(cluster.settings)]
        self._names = {role: cluster.topic(role) for role in (*self._own, *cluster.settings.further_reward_roles)}
        self._missing_since: dict[str, float] = {}
        retry(cluster, lambda: self.remember(cluster))

    def remember(self, cluster: Cluster) -> None:
        """Records the topics' ids. No position depends on the dead-letter topic, so it is left out."""
        self._ids = {role: cluster.topic_id(name) for role, name in self._names.items() if role != "dead-letters"}

    def create_missing(self, cluster: Cluster) -> list[str]:
        """Creates all missing topics once one has been gone for GRACE_SECONDS. Until then, returns their roles."""
        now = time.monotonic()
        missing = [role for role in self._own if not cluster.has(self._names[role])]
        for role in set(missing) - self._missing_since.keys():
            log.error("a topic has been deleted, and will be created again", topic=self._names[role])
        self._missing_since = {role: self._missing_since.get(role, now) for role in missing}
        if missing and now - min(self._missing_since.values()) >= GRACE_SECONDS:
            prepare(cluster)
            return []
        return missing

    def is_made_anew(self, cluster: Cluster, role: str) -> bool:
        return cluster.has(self._names[role]) and cluster.topic_id(self._names[role]) != self._ids[role]

    def check(self, cluster: Cluster) -> None:
        """Stops the run if a topic has been made anew, since the clients' positions in it no longer hold."""
        try:
            self.create_missing(cluster)
        finally:
            for role in self._ids:
                if self.is_made_anew(cluster, role):
                    cluster.health.stop(Failure(f"topic {self._names[role]} was made anew"))


def identify(cluster: Cluster, changelog: Changelog, role: str) -> Iterator[bool]:
    """Yields until the model's offsets for the journal or the arms topic refer to the topic that exists now."""
    while True:
        try:
            record = _correction(cluster, changelog.model.state, role)
        except KafkaException as error:
            report(error.args[0])
            yield from idle(_RETRY_SECONDS)
            continue
        if record is None:
            return
        if (yield from changelog.append_and_yield(record)):
            event = "a gap: the journal was made anew" if role == "journal" else "the arms topic was made anew"
            log.error(f"{event}; the model is kept, and reads it from its start", topic=cluster.topic(role))


def _correction(cluster: Cluster, state: State, role: str) -> ModelRecord | None:
    topic = cluster.topic(role)
    known, found = state.topic_ids.get(role), cluster.topic_id(topic)
    if known and found:
        return None if known == found else NewTopic(role, found, state.epoch)
    # Without two ids to compare, a new topic shows only while it is shorter than the old one.
    taken = state.arms_offsets if role == "arms" else dict(enumerate(map(offset_of, state.positions)))
    if any(end < taken.get(partition, 0) for partition, end in cluster.ends(topic).items()):
        return NewTopic(role, found, state.epoch)
    return replace(bookmark_update({}), topic_ids={role: found}) if found and known is None else None
