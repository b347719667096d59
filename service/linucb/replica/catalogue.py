"""Copies the arms topic into the model's changelog, and runs the dead-feed guard on the keeper.

The keeper is the replica that owns the arms topic's first partition, in the group `keeper`. Two keepers at once do no
harm, because the model accepts each range of that topic only once.
"""

import time
from collections import defaultdict
from collections.abc import Generator, Iterator

from confluent_kafka import KafkaError, KafkaException, Message

from linucb.core.journal.records import position_of
from linucb.core.model.catalogue import RECORDS_PER_EDIT, edits_in, valid_arms
from linucb.core.model.guard import Guard
from linucb.core.model.updates import Catalogue
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import SELDOM_ASSIGNED, Properties
from linucb.kafka.consumer import GroupConsumer, input_ends, is_behind
from linucb.kafka.retry import report, retry
from linucb.replica.decide.outputs import Outputs
from linucb.replica.scheduler import idle
from linucb.replica.topic_watch import identify
from linucb.telemetry.logs import log

_CYCLE_SECONDS = 0.02
_BACKLOG_POLL_SECONDS = 0.5


class CatalogueTask:
    """This replica's consumer of the arms topic."""

    def __init__(self, cluster: Cluster, changelog: Changelog, outputs: Outputs) -> None:
        self._cluster, self._changelog, self._outputs = cluster, changelog, outputs
        self._is_identified = False
        self._guard = Guard(cluster.settings.rewards)
        self._offsets: dict[int, int] = {}
        topic = cluster.topic("arms")
        starts = retry(cluster, lambda: cluster.starts(topic, cluster.partitions(topic)))
        ends = retry(cluster, lambda: cluster.ends(topic, starts))
        self._ends_at_start = {partition: end for partition, end in ends.items() if end > starts[partition]}
        # The end-of-partition event carries the model past compacted records and transaction markers.
        fixed: Properties = {"auto.offset.reset": "earliest", "enable.partition.eof": True}
        self.consumer = GroupConsumer(cluster, "arms", self._on_assign, lambda *_: None, fixed, SELDOM_ASSIGNED)

    @property
    def is_leader(self) -> bool:
        return 0 in self.consumer.owned

    @property
    def has_catalogue(self) -> bool:
        """Whether the model has taken in all that the arms topic held when this replica started."""
        taken = self._changelog.model.state.arms_offsets
        return self._is_identified and all(taken.get(each, 0) >= end for each, end in self._ends_at_start.items())

    def run(self) -> Iterator[bool]:
        """The scheduled task: turns each batch of the arms topic into one Catalogue record."""
        yield from identify(self._cluster, self._changelog, "arms")
        self._is_identified = True
        guard = self._run_guard()
        while True:
            due = time.monotonic() + _CYCLE_SECONDS
            by_partition: defaultdict[int, list[Message]] = defaultdict(list)
            for message in self.consumer.consume(RECORDS_PER_EDIT):
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    self.consumer.report(error)
                else:
                    by_partition[message.partition() or 0].append(message)
            for partition, messages in by_partition.items():
                for part in edits_in([None if each.error() else each.value() for each in messages]):
                    if not (yield from self._edit(partition, messages[part])):
                        break
            next(guard)
            while not by_partition and time.monotonic() < due:
                yield False

    def _run_guard(self) -> Iterator[bool]:
        """Runs the guard, and pauses only if the clicks are still missing once every backlog has been learned."""
        while True:
            yield False
            now = time.monotonic()
            if not (self._guard.check(self._changelog.model.state, now) and self.is_leader):
                continue
            try:
                yield from self._await_backlogs()
            except KafkaException as error:
                report(error.args[0])
                yield from idle(_BACKLOG_POLL_SECONDS)
                continue
            pause = self._guard.check(self._changelog.model.state, now)
            if pause and (yield from self._changelog.append_and_yield(pause)):
                log.error("too few clicks for a whole window; learning is paused until they are back")

    def _await_backlogs(self) -> Iterator[bool]:
        """Yields until the model has every reward that is in Kafka now."""
        cluster = self._cluster
        reward_ends = input_ends(cluster, cluster.settings.reward_roles)
        while is_behind(cluster, reward_ends):
            yield from idle(_BACKLOG_POLL_SECONDS)
        ends = cluster.ends(cluster.topic("journal"), range(len(self._changelog.model.state.positions)))
        while any(self._changelog.model.state.positions[each] < position_of(end) for each, end in ends.items()):
            yield False

    def _edit(self, partition: int, messages: list[Message]) -> Generator[bool, None, bool]:
        """Appends one Catalogue record. Returns False if the model stands elsewhere, so that the rest is read again."""
        start, end = self._offsets[partition], (messages[-1].offset() or 0) + (not messages[-1].error())
        if end == start:
            return True
        yield from identify(self._cluster, self._changelog, "arms")
        if self._taken(partition) == start:
            records = [message for message in messages if not message.error()]
            pairs, now_ms = [(each.key(), each.value()) for each in records], self._cluster.clock.now_ms()
            arms, refusals = valid_arms(self._changelog.model, pairs, now_ms)
            self._outputs.send_dead_letters(records, refusals)
            self._outputs.flush()
            yield from self._changelog.append_and_yield(Catalogue(partition, start, end, arms, now_ms))
        self._offsets[partition] = end
        if self._taken(partition) == end:
            return True
        self.consumer.reassign([partition])
        return False

    def _taken(self, partition: int) -> int:
        return self._changelog.model.state.arms_offsets.get(partition, 0)

    def _on_assign(self, partitions: list[int]) -> dict[int, int]:
        self._offsets.update({partition: self._taken(partition) for partition in partitions})
        return self._offsets
