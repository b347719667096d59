"""A member of a consumer group that chooses for itself where each partition starts."""

from collections.abc import Callable, Mapping

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import PROMPT, Properties
from linucb.telemetry.health import UNREADY_AFTER_SECONDS
from linucb.telemetry.logs import log

# The group that reads each topic.
GROUPS = {"contexts": "decide", "rewards": "forward", "journal": "join", "arms": "keeper"}
INPUTS = ("contexts", "rewards")


class SessionTimeoutRefused(Failure):
    """The broker does not allow a group's member the session timeout that it asked for."""


class Member:
    """Its callbacks run inside `take` and `close`.

    `begin` is given newly assigned partitions and returns the offset of each. `end` is given partitions that
    are going, and whether they are still this member's to commit; lost ones are not.
    """

    def __init__(
        self,
        cluster: Cluster,
        role: str,
        begin: Callable[[list[int]], Mapping[int, int]],
        end: Callable[[list[int], bool], None],
        fixed: Properties | None = None,
        pace: Properties = PROMPT,
    ) -> None:
        self._cluster, self._begin, self._end = cluster, begin, end
        self.topic = cluster.topic(role)
        self.owned: set[int] = set()
        self._left: set[int] = set()
        self._group, self._has_joined = cluster.group(GROUPS[role]), False
        self._set_unready(f"not yet in group {self._group}")
        self.consumer = cluster.consumer(GROUPS[role], fixed, pace=pace)
        self.consumer.subscribe([self.topic], self._on_assign, self._on_revoke, self._on_lost)

    def take(self, most: int, timeout_seconds: float = 0) -> list[Message]:
        """What is there, or the first that comes in time. Errors are among them."""
        self._left.clear()
        # `consume` waits for its whole timeout unless it gets all that it asks for.
        messages = self.consumer.consume(most, 0)
        if not messages and timeout_seconds and (first := self.consumer.poll(timeout_seconds)) is not None:
            messages = [first, *self.consumer.consume(most, 0)]
        if self._left:
            # Records from before a partition left cannot be told from those since it came back.
            messages = [message for message in messages if message.partition() not in self._left]
            self.restart(sorted(self._left & self.owned))
        return messages

    def restart(self, partitions: list[int]) -> None:
        if partitions:
            self.consumer.incremental_unassign([TopicPartition(self.topic, each) for each in partitions])
            self._assign(partitions)

    def report(self, error: KafkaError) -> None:
        if error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
            raise SessionTimeoutRefused(
                f'group {self._group} refuses the session timeout; set "session.timeout.ms" under [kafka] to a value '
                "between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"
            )
        if error.code() != KafkaError._PARTITION_EOF:
            if not self._has_joined:
                self._set_unready(f"not yet in group {self._group}: {error.str()}")
            self._cluster.report(error)

    def close(self) -> None:
        self.consumer.close()

    def _set_unready(self, cause: str, after_seconds: float = 0) -> None:
        # With the consumer protocol, the client tells of no join that brings no partitions, and fails if it is refused.
        if self._cluster.has_classic_groups:
            self._cluster.health.set_unready(self._group, cause, after_seconds)

    def _assign(self, partitions: list[int]) -> None:
        offsets = self._begin(partitions) if partitions else {}
        self.consumer.incremental_assign([TopicPartition(self.topic, each, offsets[each]) for each in partitions])
        self.owned.update(partitions)

    def _on_assign(self, _: Consumer, assigned: list[TopicPartition]) -> None:
        self._assign([each.partition for each in assigned])
        self._has_joined = True
        self._cluster.health.set_ready(self._group)
        if assigned:
            log.info("took partitions", topic=self.topic, owned=sorted(self.owned))

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition], *, is_ours: bool = True) -> None:
        partitions = [each.partition for each in revoked if each.partition in self.owned]
        self._end(partitions, is_ours)
        self.owned.difference_update(partitions)
        self._left.update(partitions)
        log.info("gave up partitions" if is_ours else "lost partitions", topic=self.topic, owned=sorted(self.owned))

    def _on_lost(self, consumer: Consumer, lost: list[TopicPartition]) -> None:
        self._set_unready(f"no longer in group {self._group}", UNREADY_AFTER_SECONDS)
        self._on_revoke(consumer, lost, is_ours=False)


def unread(cluster: Cluster, role: str, ends: dict[int, int]) -> int:
    """How many of an input's records before `ends` Decide has not yet committed."""
    topic = cluster.topic(role)
    committed, starts = cluster.committed(GROUPS[role], topic, ends), cluster.starts(topic, ends)
    return sum(max(end - max(committed.get(each, 0), starts[each]), 0) for each, end in ends.items())
