"""Reads topics: as a member of a consumer group, or one partition to its end without a group."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from linucb.errors import Failure
from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.kafka.config import PROMPT, TO_THE_END, Properties
from linucb.kafka.retry import report
from linucb.settings.service import Settings, kind_of
from linucb.telemetry.health import UNREADY_AFTER_SECONDS
from linucb.telemetry.logs import log

# The group that reads each topic.
GROUPS = {"contexts": "decide", "rewards": "forward", "journal": "join", "arms": "keeper"}

_Callback = Callable[[Consumer, list[TopicPartition]], None]


class SessionTimeoutRefused(Failure):
    """The broker does not allow a group's member the session timeout that it asked for."""


class OutOfRange(Failure):
    """The records that were asked for have been deleted."""


class GroupConsumer:
    """A member of a consumer group that chooses its own starting offsets. Callbacks run inside `consume` and `close`.

    `on_assign` returns the starting offset of each new partition. `on_revoke` is given the partitions that are
    leaving, and whether their offsets may still be committed, which is not so for lost ones.
    """

    def __init__(
        self,
        cluster: Cluster,
        role: str,
        on_assign: Callable[[list[int]], Mapping[int, int]],
        on_revoke: Callable[[list[int], bool], None],
        fixed: Properties | None = None,
        pace: Properties = PROMPT,
    ) -> None:
        self._cluster, self._starting_offsets, self._release = cluster, on_assign, on_revoke
        self.topic = cluster.topic(role)
        self.owned: set[int] = set()
        self._revoked: set[int] = set()
        self._group, self._has_joined = cluster.group(group_of(role)), False
        self._set_unready(f"not yet in group {self._group}")
        self.client = cluster.consumer(group_of(role), fixed, pace=pace)
        self._callback_error: Exception | None = None
        callbacks: list[_Callback] = [self._on_assign, self._on_revoke, self._on_lost]
        self.client.subscribe([self.topic], *map(self._guarded, callbacks))

    def consume(self, most: int, timeout_seconds: float = 0) -> list[Message]:
        """Returns the fetched records and error events. It blocks, up to the timeout, only if there are none."""
        self._revoked.clear()
        # `consume` waits for its whole timeout unless it gets all that it asks for.
        messages = self.client.consume(most, 0)
        if not messages and timeout_seconds and (first := self.client.poll(timeout_seconds)) is not None:
            messages = [first, *self.client.consume(most, 0)]
        if self._callback_error:
            raise self._callback_error
        if self._revoked:
            # A revoked partition may be ours again. Its old and new records look alike, so all are fetched again.
            messages = [message for message in messages if message.partition() not in self._revoked]
            self.reassign(sorted(self._revoked & self.owned))
        return messages

    def without_errors(self, messages: list[Message]) -> tuple[list[Message], set[int]]:
        """Reports the errors among messages. Returns the records, and the partitions whose offset is out of range."""
        if not any(map(Message.error, messages)):
            return messages, set()
        out_of_range = set()
        for message in messages:
            if (error := message.error()) and is_out_of_range(error):
                out_of_range.add(message.partition() or 0)
            elif error:
                self.report(error)
        return [message for message in messages if not message.error()], out_of_range

    def reassign(self, partitions: list[int]) -> None:
        """Drops what was fetched from these partitions, and asks `on_assign` again where they start."""
        if partitions:
            self.client.incremental_unassign([TopicPartition(self.topic, each) for each in partitions])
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
            report(error)

    def close(self) -> None:
        """Leaves the group. An error in a callback meanwhile stops the run, and is not raised."""
        self.client.close()
        if self._callback_error:
            self._cluster.health.stop(self._callback_error)

    def _guarded(self, callback: _Callback) -> _Callback:
        """Keeps a callback's error for later. Raised at once, it would leave a dead member that blocks the group."""

        def call(client: Consumer, partitions: list[TopicPartition]) -> None:
            try:
                callback(client, partitions)
            except Exception as error:
                self._callback_error = self._callback_error or error

        return call

    def _set_unready(self, cause: str, after_seconds: float = 0) -> None:
        # The consumer protocol does not report a join that assigns no partitions, so readiness cannot wait for one.
        if self._cluster.has_classic_groups:
            self._cluster.health.set_unready(self._group, cause, after_seconds)

    def _assign(self, partitions: list[int]) -> None:
        offsets = self._starting_offsets(partitions) if partitions else {}
        self.client.incremental_assign([TopicPartition(self.topic, each, offsets[each]) for each in partitions])
        self.owned.update(partitions)

    def _on_assign(self, _: Consumer, assigned: list[TopicPartition]) -> None:
        self._assign([each.partition for each in assigned])
        self._has_joined = True
        self._cluster.health.set_ready(self._group)
        if assigned:
            log.info("took partitions", topic=self.topic, owned=sorted(self.owned))

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition], *, is_ours: bool = True) -> None:
        partitions = [each.partition for each in revoked if each.partition in self.owned]
        self._release(partitions, is_ours)
        self.owned.difference_update(partitions)
        self._revoked.update(partitions)
        log.info("gave up partitions" if is_ours else "lost partitions", topic=self.topic, owned=sorted(self.owned))

    def _on_lost(self, consumer: Consumer, lost: list[TopicPartition]) -> None:
        self._set_unready(f"no longer in group {self._group}", UNREADY_AFTER_SECONDS)
        self._on_revoke(consumer, lost, is_ours=False)


def read_partition(cluster: Cluster, topic: str, partition: int, offset: int) -> Iterator[Message]:
    """Yields the records from an offset, or OFFSET_BEGINNING, to the end. It blocks, and raises OutOfRange."""
    with closing(cluster.consumer(fixed={"enable.partition.eof": True}, pace=TO_THE_END)) as reader:
        # A consumer that does not yet know the leader waits half a second before it looks for the beginning.
        with suppress(KafkaException):
            reader.list_topics(topic, 0.5)
        reader.assign([TopicPartition(topic, partition, offset)])
        while True:
            cluster.health.beat()
            message = reader.poll(2 * TIMEOUT_SECONDS)
            if message is None:
                raise Failure(f"reading {topic} timed out: {cluster.last_error}")
            if not (error := message.error()):
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                return
            elif is_out_of_range(error):
                raise OutOfRange(f"{topic} no longer has offset {offset} in partition {partition}")
            else:
                report(error)


def group_of(role: str) -> str:
    """Returns the group that reads a role's topic. Each further reward topic has one, named `forward.TOPIC`."""
    kind = kind_of(role)
    return GROUPS[kind] + role.removeprefix(kind)


def bookmark_name(settings: Settings, role: str) -> str:
    """Returns the name of an input's bookmark. A topic of both contexts and rewards is read twice, and has two."""
    topic = settings.topic(role)
    return f"{topic} (rewards)" if role != "contexts" and topic == settings.topic("contexts") else topic


def input_ends(cluster: Cluster, roles: Iterable[str]) -> dict[str, dict[int, int]]:
    return {role: cluster.ends(cluster.topic(role)) for role in roles}


def is_behind(cluster: Cluster, ends: Mapping[str, dict[int, int]]) -> bool:
    """Returns whether Decide has yet to commit a record of any input before those `input_ends`."""
    return any(unread(cluster, role, offsets) for role, offsets in ends.items())


def unread(cluster: Cluster, role: str, ends: dict[int, int]) -> int:
    """Returns how many of an input's records before `ends` Decide has not yet committed."""
    topic = cluster.topic(role)
    committed, starts = cluster.committed(group_of(role), topic, ends), cluster.starts(topic, ends)
    return sum(max(end - max(committed.get(each, 0), starts[each]), 0) for each, end in ends.items())


def is_out_of_range(error: KafkaError) -> bool:
    return bool(error.code() == KafkaError._AUTO_OFFSET_RESET)
