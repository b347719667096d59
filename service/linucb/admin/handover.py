"""Carries the input offsets of an exported bandit to a new name, so that no input is handled twice."""

from contextlib import closing

from confluent_kafka import KafkaException

from linucb.core.model.model import Model
from linucb.core.model.state import State
from linucb.core.model.updates import Bookmark, bookmark_update
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import bookmark_name, group_of
from linucb.telemetry.logs import log


def refresh_bookmarks(cluster: Cluster, model: Model) -> None:
    """Updates the model's bookmarks, which can lag by a second, to the offsets that the groups have committed."""
    for role in cluster.settings.inputs:
        topic, name = cluster.topic(role), bookmark_name(cluster.settings, role)
        try:
            offsets = cluster.committed(group_of(role), topic, cluster.partitions(topic))
            model.state.note_bookmarks({name: Bookmark(cluster.topic_id(topic), offsets)} if offsets else {})
        except KafkaException as error:
            log.warning(
                "kept the model's own offsets, since the group's cannot be read", topic=topic, detail=str(error)
            )


def take_over_inputs(cluster: Cluster, model: Model, exported: State) -> None:
    """Makes the new bandit read its inputs from where the exported one stopped, but at most one window back."""
    earliest_ms, bookmarks = cluster.clock.now_ms() - cluster.settings.rewards.window_ms, {}
    for role in cluster.settings.inputs:
        topic, name = cluster.topic(role), bookmark_name(cluster.settings, role)
        partitions, topic_id = cluster.partitions(topic), cluster.topic_id(topic)
        if (theirs := exported.bookmarks.get(name)) and theirs.topic_id == topic_id:
            earliest = cluster.offsets_at(topic, partitions, earliest_ms)
            offsets = {each: max(offset, theirs.offsets.get(each, 0)) for each, offset in earliest.items()}
            bookmarks[name] = Bookmark(topic_id, offsets)
        elif not exported.bookmarks:  # an earlier release kept only the time of the last update
            offsets = cluster.offsets_at(topic, partitions, max(exported.time_ms, earliest_ms))
            bookmarks[name] = Bookmark(topic_id, offsets)
    if bookmarks:
        with closing(Changelog(cluster, model)) as changelog:
            changelog.append_and_wait(bookmark_update(bookmarks))
