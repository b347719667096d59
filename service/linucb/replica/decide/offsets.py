"""Chooses where each input partition starts, and keeps bookmarks: offsets that outlast the group's own."""

import time

from linucb.core.model.updates import Bookmark, bookmark_update
from linucb.errors import Failure
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import bookmark_name, group_of
from linucb.telemetry.logs import log

_BOOKMARK_SECONDS = 1


class InputPositions:
    def __init__(self, cluster: Cluster, role: str, changelog: Changelog) -> None:
        self._cluster, self._role, self._changelog, self._topic = cluster, role, changelog, cluster.topic(role)
        self._group, self._name = group_of(role), bookmark_name(cluster.settings, role)
        self._topic_id, state = cluster.topic_id(self._topic), changelog.model.state
        self._started_ms, self._last_update_ms = cluster.clock.now_ms(), state.time_ms
        bookmark = state.bookmarks.get(self._name)
        self._is_made_anew = bookmark is not None and not self._is_of_this_topic(bookmark)
        self._next_bookmark = 0.0

    def bookmark_if_due(self, offsets: dict[int, int]) -> None:
        if time.monotonic() >= self._next_bookmark:
            self.bookmark(offsets)

    def bookmark(self, offsets: dict[int, int]) -> None:
        """Writes the offsets to the updates topic, unless the model has them already. It does not block."""
        if not offsets.items() <= self._bookmarked().items():
            self._next_bookmark = time.monotonic() + _BOOKMARK_SECONDS
            self._changelog.append(bookmark_update({self._name: Bookmark(self._topic_id, dict(offsets))}))

    def starting_offsets(self, partitions: list[int], handled: dict[int, int]) -> dict[int, int]:
        """Returns where to start. `handled` holds this replica's own positions, which are ahead of the commits."""
        cluster, topic = self._cluster, self._topic
        if cluster.has(topic) and cluster.topic_id(topic) != self._topic_id:
            raise Failure(f"topic {topic} was made anew")
        offsets = self._known_offsets([partition for partition in partitions if partition not in handled])
        offsets |= {partition: handled[partition] for partition in handled.keys() & partitions}
        ends = cluster.ends(topic, offsets)
        for partition, start in cluster.starts(topic, offsets).items():
            if (missed := start - offsets[partition]) > 0:
                log.warning("a gap: input was deleted unread", topic=topic, partition=partition, records=missed)
                offsets[partition] = start
            elif offsets[partition] > ends[partition]:
                log.warning("input was cut or made anew; reading all of it", topic=topic, partition=partition)
                offsets[partition] = start
        new = [partition for partition in partitions if partition not in offsets]
        return offsets | (cluster.offsets_at(topic, new, self._first_wanted_ms()) if new else {})

    def _known_offsets(self, partitions: list[int]) -> dict[int, int]:
        """Returns the later of the committed offset and the bookmark. Neither counts if the topic was made anew."""
        offsets, bookmarked = self._cluster.committed(self._group, self._topic, partitions), self._bookmarked()
        if missing := sorted(bookmarked.keys() & partitions - offsets.keys()):
            log.warning("the group has no offsets; going on from the bookmark", topic=self._topic, partitions=missing)
        # A group commits nothing while it rebalances, but its members go on answering and bookmarking.
        offsets |= {each: max(bookmarked[each], offsets.get(each, 0)) for each in bookmarked.keys() & partitions}
        if self._is_made_anew and (unread := sorted(partitions - bookmarked.keys())):
            log.warning("input was made anew; reading all of it", topic=self._topic, partitions=unread)
            offsets |= dict.fromkeys(unread, 0)
        return offsets

    def _first_wanted_ms(self) -> int:
        """Returns the time from which a partition with neither an offset nor a bookmark is read."""
        cluster, topic, window_ms = self._cluster, self._topic, self._cluster.settings.rewards.window_ms
        if self._bookmarked() or cluster.committed(self._group, topic, cluster.partitions(topic)):
            # The partition was added to a topic in use, and may have been unread for long. So reading starts a
            # window before the oldest journal record or update, which precedes every open event and any outage.
            roles = () if cluster.is_embedded else ("journal", "updates")
            return min((cluster.oldest_ms(cluster.topic(role)) for role in roles), default=0) - window_ms
        if not self._last_update_ms:
            return self._started_ms - window_ms
        log.warning("the group has no offsets; going on from the time of the last update", topic=topic)
        # A reward that is read twice does no harm, but a context would be answered twice.
        return self._last_update_ms if self._role == "contexts" else self._last_update_ms - window_ms

    def _bookmarked(self) -> dict[int, int]:
        bookmark = self._changelog.model.state.bookmarks.get(self._name)
        return bookmark.offsets if bookmark and self._is_of_this_topic(bookmark) else {}

    def _is_of_this_topic(self, bookmark: Bookmark) -> bool:
        """Compares topic ids. An empty id, as from a broker that has no topic ids, matches any other."""
        return bookmark.topic_id == self._topic_id or not (bookmark.topic_id and self._topic_id)
