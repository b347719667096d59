"""The connection to one Kafka cluster."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from functools import cached_property, partial
from typing import Any, TypeVar

from confluent_kafka import (
    OFFSET_INVALID,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ClusterMetadata,
    ConfigResource,
    ListOffsetsResultInfo,
    OffsetSpec,
    PartitionMetadata,
    ResourceType,
)

from linucb.errors import Failure
from linucb.kafka import config
from linucb.kafka.clients import new_client
from linucb.kafka.clock import BrokerClock
from linucb.kafka.config import Properties
from linucb.settings.service import Settings
from linucb.telemetry.health import Health
from linucb.telemetry.logs import librdkafka_logger

TIMEOUT_SECONDS = 10
_LEADER_CHECK_SECONDS = 0.5
EMBEDDED_PARTITIONS = 4
DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
# These errors mean that a broker or a proxy never accepts this kind of request, so a retry is useless.
UNSUPPORTED = (
    *(KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION, KafkaError.INVALID_REQUEST),
    *(KafkaError.POLICY_VIOLATION, KafkaError.CLUSTER_AUTHORIZATION_FAILED),
)

Result = TypeVar("Result")


class Cluster:
    """Makes a bandit's Kafka clients, and looks up metadata and offsets. Every call may block."""

    def __init__(self, settings: Settings, health: Health | None = None, clock: BrokerClock | None = None) -> None:
        """Connects, or raises Failure with the cause."""
        self.health, self.clock = health or Health(), clock or BrokerClock()
        self.settings, self._given = settings, config.given_properties(settings)
        self.has_classic_groups = self._given.get("group.protocol", "classic") == "classic"
        self.last_error, self._is_unauthenticated = "no broker answered", False
        self._offset_readers: dict[str, Consumer] = {}
        self.admin = self._client(AdminClient, {"allow.auto.create.topics": False}, {})
        metadata = self._connect()
        self.broker_count, self._first_broker = _broker_count(metadata), min(metadata.brokers, default=0)
        # librdkafka's built-in broker cannot create, describe or trim topics, or look an offset up by time.
        self.is_embedded = (metadata.cluster_id or "").startswith("mockCluster")
        if self.is_embedded and settings.journal.partitions > EMBEDDED_PARTITIONS:
            journal = settings.journal.model_copy(update={"partitions": EMBEDDED_PARTITIONS})
            settings = settings.model_copy(update={"journal": journal})
        self.settings, self.topic, self.group = settings, settings.topic, settings.group

    def producer(self, fixed: Properties | None = None, defaults: Properties = config.PRODUCER) -> Producer:
        own = config.FIXED_PRODUCER | {"allow.auto.create.topics": self.is_embedded} | (fixed or {})
        return self._client(Producer, defaults, own)

    def consumer(
        self, role: str = "reader", fixed: Properties | None = None, *, pace: Properties = config.PROMPT
    ) -> Consumer:
        """Returns a consumer in the group for `role`. A "reader" is assigned partitions, and never joins."""
        defaults = config.CONSUMER | pace | (config.CLASSIC_GROUP if self.has_classic_groups else {})
        own: Properties = {"group.id": self.group(role), "enable.auto.commit": False, "auto.offset.reset": "error"}
        return self._client(Consumer, defaults, own | config.FIXED_CONSUMER | (fixed or {}))

    def has(self, topic: str) -> bool:
        try:
            return bool(self.layout(topic))
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return False
            raise

    def partitions(self, topic: str) -> list[int]:
        return sorted(self.layout(topic))

    def layout(self, topic: str) -> dict[int, PartitionMetadata]:
        """Returns each partition's leader and replicas. A starting broker may list none, which is an error."""
        metadata = self.admin.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
        if metadata.error or not metadata.partitions:
            raise _naming(topic, metadata.error or KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART))
        return dict(metadata.partitions)

    def configs(self, kind: ResourceType, name: str) -> dict[str, str]:
        """Returns the settings of a topic or a broker. Some brokers report only a few, or none."""
        resource = ConfigResource(kind, name)
        described = self.admin.describe_configs([resource], request_timeout=TIMEOUT_SECONDS)[resource]
        if (error := described.exception()) and error.args[0].code() in UNSUPPORTED:
            return {}
        return {key: entry.value for key, entry in described.result().items() if entry.value}

    @cached_property
    def broker_configs(self) -> dict[str, str]:
        """The settings of one broker. They are empty without the optional DescribeConfigs right on the cluster."""
        return self.configs(ResourceType.BROKER, str(self._first_broker))

    def topic_id(self, topic: str) -> str:
        """Returns the id that tells a topic from an earlier one of the same name, or '' if the broker has no ids."""
        if self.is_embedded:
            return ""
        described = self.admin.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT_SECONDS)[topic]
        if (error := described.exception()) and error.args[0].code() not in UNSUPPORTED:
            raise _naming(topic, error.args[0])
        found = None if error else described.result().topic_id
        return str(found) if found and (found.get_most_significant_bits() or found.get_least_significant_bits()) else ""

    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def ends(self, topic: str, partitions: Iterable[int] | None = None) -> dict[int, int]:
        """Returns the high watermarks. They count records that wait behind an open transaction."""
        partitions = self.partitions(topic) if partitions is None else partitions
        return self._offsets(topic, partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def offsets_at(self, topic: str, partitions: list[int], time_ms: int) -> dict[int, int]:
        """Returns each partition's first offset at or after a time, or its end if there is none."""
        if self.is_embedded:
            return self.starts(topic, partitions)
        ends = self.ends(topic, partitions)
        found = self._offsets(topic, partitions, OffsetSpec.for_timestamp(max(time_ms, 0)))
        return {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}

    def oldest_ms(self, topic: str) -> int:
        """Returns the timestamp of a topic's oldest record, or the present time if it has none."""
        firsts = self._listed(topic, self.partitions(topic), OffsetSpec.for_timestamp(0)).values()
        return min((first.timestamp for first in firsts if first.offset >= 0), default=self.clock.now_ms())

    def committed(self, role: str, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        """Returns the committed offsets of the group for `role`, leaving out partitions that have none."""
        wanted = [TopicPartition(topic, partition) for partition in partitions]
        # Not the admin client: its requests to a group's coordinator can abort the process when a broker restarts.
        # This consumer never subscribes, so it does not join the group.
        if role not in self._offset_readers:
            self._offset_readers.setdefault(role, self.consumer(role))
        self._offset_readers[role].poll(0)
        found = self._offset_readers[role].committed(wanted, TIMEOUT_SECONDS) if wanted else []
        for each in found:
            if each.error:
                raise KafkaException(each.error)
        return {each.partition: each.offset for each in found if each.offset >= 0}

    def _offsets(self, topic: str, partitions: Iterable[int], spec: OffsetSpec) -> dict[int, int]:
        return {partition: found.offset for partition, found in self._listed(topic, partitions, spec).items()}

    def _listed(self, topic: str, partitions: Iterable[int], spec: OffsetSpec) -> dict[int, ListOffsetsResultInfo]:
        wanted = {TopicPartition(topic, partition): spec for partition in partitions}
        if not wanted:
            return {}
        isolation = IsolationLevel.READ_UNCOMMITTED
        ask = partial(self.admin.list_offsets, wanted, isolation_level=isolation, request_timeout=TIMEOUT_SECONDS)
        futures, leaders = ask(), None
        # A request to a dead leader waits for its whole timeout, even once another broker has taken over.
        while wait(futures.values(), _LEADER_CHECK_SECONDS).not_done:
            if leaders != (leaders := {number: each.leader for number, each in self.layout(topic).items()}):
                futures = ask()
        listed = {each.partition: future.result() for each, future in futures.items()}
        # When its request to a leader fails, librdkafka reports no error, and leaves those offsets unset.
        if any(found.offset == OFFSET_INVALID for found in listed.values()):
            raise KafkaException(KafkaError(KafkaError._TRANSPORT, f"topic {topic}: a leader did not answer"))
        return listed

    def _connect(self) -> ClusterMetadata:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline and not (self.health.stopping.is_set() or self._is_unauthenticated):
            try:
                return self.admin.list_topics(timeout=2)
            except KafkaException:
                self.admin.poll(0)
        servers = (config.COMMON | self._given)["bootstrap.servers"]
        raise Failure(
            f"cannot reach Kafka at {servers}: {self.last_error}. "
            'Check "bootstrap.servers" and the security properties under [kafka].'
        )

    def _client(
        self, kind: Callable[[dict[str, Any]], Result], defaults: Properties, fixed: Mapping[str, object]
    ) -> Result:
        self.health.beat()  # with a token provider, each client takes a second to build
        return new_client(kind, self.settings, defaults, fixed, librdkafka_logger, self._on_error)

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            self.health.stop(Failure(f"a Kafka client has failed for good: {error.str()}"))
        elif error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_error = error.str()
            self._is_unauthenticated |= error.code() == KafkaError._AUTHENTICATION


def _naming(topic: str, error: KafkaError) -> KafkaException:
    return KafkaException(KafkaError(error.code(), f"topic {topic}: {error.str()}"))


def _broker_count(metadata: ClusterMetadata) -> int:
    """Counts brokers that are down too. They are not listed, but still show among the partitions' replicas."""
    partitions = (partition for topic in metadata.topics.values() for partition in topic.partitions.values())
    return len(set(metadata.brokers).union(*(partition.replicas for partition in partitions)))
