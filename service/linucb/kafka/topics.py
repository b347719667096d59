"""The topics: how each is created, and what must be true of one that exists."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]

from linucb.failures import Failure
from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.settings import Settings
from linucb.telemetry.logs import log

_DAY_MS = 86_400_000
_RECORD_BYTES = 1_000_000


@dataclass(frozen=True)
class Topic:
    role: str
    name: str
    partitions: int
    config: dict[str, str]  # what it is created with
    required: tuple[str, ...] = ()  # the keys of `config` that a guarantee rests on

    @property
    def command(self) -> str:
        """Creates it."""
        options = " ".join(f"--config {key}={value}" for key, value in self.config.items())
        return f"kafka-topics.sh --create --topic {self.name} --partitions {self.partitions} {options}"


@dataclass(frozen=True)
class Problem:
    message: str  # with its remedy
    is_fatal: bool = True


def topics_of(settings: Settings) -> list[Topic]:
    def topic(role: str, partitions: int, config: dict[str, object], *required: str) -> Topic:
        safe = {"cleanup.policy": "delete", "unclean.leader.election.enable": "false"}
        return Topic(role, settings.topic(role), partitions, {k: str(v) for k, v in (safe | config).items()}, required)

    public, policy = settings.topics.partitions, "cleanup.policy"
    week = {"retention.ms": max(7 * _DAY_MS, 3 * settings.rewards.window_ms)}
    sized = {"max.message.bytes": 2**20 + 12}
    journal = {
        "message.timestamp.type": "LogAppendTime",
        "retention.ms": round(settings.journal.retention_days * _DAY_MS),
        "retention.bytes": -1,
        "segment.ms": _DAY_MS,
    }
    forever = {"retention.ms": -1, "retention.bytes": -1, "segment.bytes": 2**27}
    compacted = {policy: "compact", "segment.ms": 3_600_000, "segment.bytes": 2**27}
    return [
        topic("contexts", public, {**week}),
        topic("rewards", public, {**week}),
        topic("arms", 1, {policy: "compact"}),
        topic("recommendations", public, {"retention.ms": _DAY_MS}, policy),
        topic("dead-letters", 1, {"retention.ms": 7 * _DAY_MS}, policy),
        topic("journal", settings.journal.partitions, {**journal, **sized}, policy, "message.timestamp.type"),
        topic("updates", 1, {**forever, **sized}, policy, "retention.ms", "retention.bytes"),
        topic("snapshots", 2, {**compacted, **sized}, policy),
    ]


def prepare(cluster: Cluster) -> None:
    """Creates the missing topics and checks the rest. Raises Failure with every problem that forbids a start."""
    if cluster.is_embedded:
        creator = cluster.producer()
        for name in (*(topic.name for topic in topics_of(cluster.settings)), *cluster.settings.topics.replies):
            creator.list_topics(name, TIMEOUT_SECONDS)
        return
    found = list(problems(cluster, create=True))
    for problem in found:
        if not problem.is_fatal:
            log.warning("a topic is not as it should be", detail=problem.message)
    if fatal := [problem.message for problem in found if problem.is_fatal]:
        raise Failure("\n".join(fatal))


def problems(cluster: Cluster, *, create: bool) -> Iterator[Problem]:
    """Without `create`, a missing topic is a problem only if the service would not be allowed to create it."""
    for topic in topics_of(cluster.settings):
        try:
            if not cluster.has(topic.name):
                yield from _create(cluster, topic, for_real=create)
            if cluster.has(topic.name):
                yield from _inspect(cluster, topic)
        except KafkaException as error:
            yield _hidden(topic.name, error)
    for name in cluster.settings.topics.replies:
        try:
            if not cluster.has(name):
                yield Problem(f"topic {name} is in topics.replies but does not exist; create it")
        except KafkaException as error:
            yield _hidden(name, error)


def _hidden(name: str, error: KafkaException) -> Problem:
    remedy = "ask for what `linucb check --print-requirements` lists"
    return Problem(f"topic {name} cannot be created or described: {error.args[0].str()}; {remedy}")


def _create(cluster: Cluster, topic: Topic, *, for_real: bool) -> Iterator[Problem]:
    replicas = cluster.settings.topics.replication_factor or min(3, cluster.broker_count)
    config = topic.config | {"min.insync.replicas": str(2 if replicas >= 3 else 1)}
    new = NewTopic(topic.name, topic.partitions, replicas, config=config)
    try:
        cluster.admin.create_topics([new], validate_only=not for_real, request_timeout=TIMEOUT_SECONDS)[
            topic.name
        ].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            cause = error.args[0].str()
            yield Problem(f"topic {topic.name} is missing and cannot be created ({cause}); run {topic.command}")
            return
    if not for_real:
        yield Problem(f"topic {topic.name} is missing; `linucb serve` will create it", is_fatal=False)
        return
    log.info("created a topic", topic=topic.name, partitions=topic.partitions, replicas=replicas)
    _wait_until_served(cluster, topic.name)


def _wait_until_served(cluster: Cluster, name: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not cluster.has(name) and time.monotonic() < deadline:
        time.sleep(0.02)
    cluster.patiently(lambda: cluster.ends(name))


def _inspect(cluster: Cluster, topic: Topic) -> Iterator[Problem]:
    if topic.role in ("contexts", "rewards"):
        return
    resource = ConfigResource(ResourceType.TOPIC, topic.name)
    entries = cluster.admin.describe_configs([resource], request_timeout=TIMEOUT_SECONDS)[resource].result()
    actual = {key: entry.value for key, entry in entries.items()}

    def wrong(key: str, value: object, why: str, *, is_fatal: bool = True) -> Problem:
        remedy = f"kafka-configs.sh --alter --topic {topic.name} --add-config {key}={value}"
        return Problem(f"topic {topic.name} has {key}={actual[key]}, {why}; run {remedy}", is_fatal)

    for key in topic.required:
        if actual[key] != topic.config[key]:
            yield wrong(key, topic.config[key], f"and needs {topic.config[key]}")
    if topic.role == "arms":
        if actual["cleanup.policy"] != "compact":
            yield wrong("cleanup.policy", "compact", "so a new deployment would miss old arms", is_fatal=False)
        return
    if int(actual["max.message.bytes"]) < _RECORD_BYTES:
        yield wrong("max.message.bytes", _RECORD_BYTES, "which is less than the service may write")
    if cluster.broker_count >= 3 and int(actual["min.insync.replicas"]) < 2:
        yield wrong("min.insync.replicas", 2, "so the loss of one broker can lose records", is_fatal=False)
    if topic.role == "journal":
        if 0 <= int(actual["retention.ms"]) < 3 * cluster.settings.rewards.window_ms:
            yield wrong("retention.ms", topic.config["retention.ms"], "and recovery needs three windows")
        elif not 0 <= int(actual["retention.ms"]) <= int(wanted := topic.config["retention.ms"]):
            why = "so personal data is kept for longer than journal.retention_days"
            yield wrong("retention.ms", wanted, why, is_fatal=False)
        if (count := len(cluster.partitions(topic.name))) < topic.partitions:
            yield Problem(f"topic {topic.name} has {count} partitions; set journal.partitions = {count}")
