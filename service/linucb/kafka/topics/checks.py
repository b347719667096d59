"""Creates the missing topics, and checks that the existing ones can keep the service's guarantees."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ResourceType  # type: ignore[attr-defined]

from linucb.errors import Failure
from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.kafka.retry import report, retry_until
from linucb.kafka.topics.creation import REPLICAS, create_topic
from linucb.kafka.topics.specs import Topic, others_topics, topics_of
from linucb.settings.service import Settings
from linucb.telemetry.logs import log

_RECORD_BYTES = 1_000_000
_START_SECONDS = 300
_START_BROKERS = "start the brokers that are down"
# The errors of an election, and of the pause that a quota imposes after a topic is created.
_RETRIABLE = (
    *(KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE, KafkaError._TRANSPORT, KafkaError.REQUEST_TIMED_OUT),
    *(KafkaError.LEADER_NOT_AVAILABLE, KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.NOT_CONTROLLER),
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
)


@dataclass(frozen=True)
class Problem:
    message: str  # with its remedy
    is_fatal: bool = True


def prepare(cluster: Cluster) -> None:
    """Creates the missing topics and checks the rest. Raises Failure with every problem that forbids a start."""
    if cluster.is_embedded:
        creator = cluster.producer()
        for name in (*(topic.name for topic in topics_of(cluster.settings)), *others_topics(cluster.settings)):
            creator.list_topics(name, TIMEOUT_SECONDS)
        return
    found = list(problems(cluster, create=True))
    for problem in found:
        if not problem.is_fatal:
            log.warning("a topic is not as it should be", detail=problem.message)
    if fatal := [problem.message for problem in found if problem.is_fatal]:
        raise Failure("\n".join(fatal))


def problems(cluster: Cluster, *, create: bool) -> Iterator[Problem]:
    """Yields the topics' problems. A start passes `create`; `linucb check` does not, and so changes nothing.

    A missing topic is fatal only if it cannot be created. A fault that a running replica survives, such as a missing
    reply topic or a broker that is down, is fatal to `check` and only a warning at a start.
    """
    deadline = time.monotonic() + (_START_SECONDS if create else TIMEOUT_SECONDS)
    for topic in topics_of(cluster.settings):
        try:
            yield from retry_until(deadline, cluster, partial(_problems_of, cluster, topic, create), _RETRIABLE, report)
        except KafkaException as error:
            yield Problem(_unreachable(topic.name, error))
            if error.args[0].code() in _RETRIABLE:
                return
    for name, setting in others_topics(cluster.settings).items():
        is_fatal = not create or name not in cluster.settings.topics.replies
        try:
            if not cluster.has(name):
                yield Problem(f"topic {name} is in {setting} but does not exist; create it", is_fatal)
        except KafkaException as error:
            yield Problem(_unreachable(name, error), is_fatal)


def _unreachable(name: str, error: KafkaException) -> str:
    is_retriable = error.args[0].code() in _RETRIABLE
    remedy = "look at the brokers' health" if is_retriable else "ask for what `linucb check --print-requirements` lists"
    return f"topic {name} cannot be created or described: {error.args[0].str()}; {remedy}"


def _problems_of(cluster: Cluster, topic: Topic, create: bool) -> list[Problem]:
    found: list[Problem] = []
    if not cluster.has(topic.name):
        found.extend(_create(cluster, topic, for_real=create))
        if not create or any(problem.is_fatal for problem in found):
            return found
        try:
            retry_until(time.monotonic() + TIMEOUT_SECONDS, cluster, lambda: cluster.ends(topic.name))
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
            remedy = "find what deletes it, such as an operator that removes the topics it does not manage"
            return [Problem(f"topic {topic.name} was created, but is gone again; {remedy}")]
    return [*found, *_inspect(cluster, topic, is_starting=create)]


def _create(cluster: Cluster, topic: Topic, *, for_real: bool) -> Iterator[Problem]:
    try:
        left_out = create_topic(cluster, topic, for_real=for_real)
    except KafkaException as error:
        code, cause = error.args[0].code(), error.args[0].str()
        if code in _RETRIABLE:
            raise
        remedy = f"run {topic.command}"
        if code == KafkaError.INVALID_REPLICATION_FACTOR:
            remedy = "start the brokers that are down, or set topics.replication_factor"
        yield Problem(f"topic {topic.name} is missing and cannot be created ({cause}); {remedy}")
        return
    without = f" without {', '.join(left_out)}, which the cluster refuses" if left_out else ""
    if not for_real:
        yield Problem(f"topic {topic.name} is missing; `linucb serve` will create it{without}", is_fatal=False)
    elif left_out:
        yield Problem(f"topic {topic.name} was created{without}", is_fatal=False)


def _inspect(cluster: Cluster, topic: Topic, *, is_starting: bool) -> Iterator[Problem]:
    partitions = cluster.layout(topic.name).values()
    copies, in_sync = min(len(each.replicas) for each in partitions), min(len(each.isrs) for each in partitions)
    if copies < (wanted := min(cluster.settings.topics.replication_factor or REPLICAS, cluster.broker_count)):
        cause = f"has a replication factor of {copies}, so the loss of a broker can lose records or stop the service"
        yield Problem(f"topic {topic.name} {cause}; raise it to {wanted} with kafka-reassign-partitions.sh", False)
    if any(each.leader < 0 for each in partitions):
        yield Problem(f"topic {topic.name} has a partition without a leader; {_START_BROKERS}", not is_starting)
    if topic.role in ("contexts", "rewards"):
        return
    if topic.role == "journal" and len(partitions) < topic.partitions:
        yield Problem(
            f"topic {topic.name} has {len(partitions)} partitions; set journal.partitions = {len(partitions)}"
        )
    actual = cluster.configs(ResourceType.TOPIC, topic.name)
    rules = list(_rules(topic, cluster.settings, copies))
    for rule in rules:
        if rule.key in actual and not rule.holds(actual[rule.key]):
            remedy = f"kafka-configs.sh --alter --topic {topic.name} --add-config {rule.key}={rule.remedy}"
            cause = f"topic {topic.name} has {rule.key}={actual[rule.key]}, {rule.why}"
            is_outlasted = is_starting and topic.role == "dead-letters"  # what it refuses is dropped and counted
            yield Problem(f"{cause}; run {remedy}", rule.is_fatal and not is_outlasted)
    if untold := {rule.key: f"{rule.key}={rule.remedy}" for rule in rules if rule.key not in actual}:
        remedy = f"where it has such settings, they should be {', '.join(untold.values())}"
        yield Problem(f"the broker does not tell {', '.join(untold)} of topic {topic.name}; {remedy}", is_fatal=False)
    if 0 < in_sync < min(needed := int(actual.get("min.insync.replicas", 1)), copies):
        cause = f"takes no writes, since it needs {needed} copies in sync and has {in_sync}"
        yield Problem(f"topic {topic.name} {cause}; {_START_BROKERS}", not is_starting)


class _Rule(NamedTuple):
    """What one setting of an existing topic has to be."""

    key: str
    holds: Callable[[str], bool]
    remedy: object  # a value for which it holds
    why: str
    is_fatal: bool = True


def _rules(topic: Topic, settings: Settings, copies: int) -> Iterator[_Rule]:
    for key in topic.required:
        yield _Rule(key, topic.config[key].__eq__, topic.config[key], f"and needs {topic.config[key]}")
    if copies > 1:
        why = "so a copy that lacks acknowledged records can become the leader"
        yield _Rule("unclean.leader.election.enable", lambda value: value.lower() == "false", "false", why, False)
    if topic.role == "arms":
        yield _Rule("cleanup.policy", "compact".__eq__, "compact", "so a new deployment would miss old arms", False)
        return
    why = "which is less than the service may write"
    yield _Rule("max.message.bytes", lambda value: int(value) >= _RECORD_BYTES, _RECORD_BYTES, why)
    if copies >= REPLICAS:
        why = "so the loss of one broker can lose records"
        yield _Rule("min.insync.replicas", lambda value: int(value) >= 2, 2, why, False)
    if topic.role == "journal":
        least, most = 3 * settings.rewards.window_ms, int(topic.config["retention.ms"])
        yield _Rule("retention.ms", lambda value: not 0 <= int(value) < least, most, "and recovery needs three windows")
        why = "so personal data is kept for longer than journal.retention_days"
        yield _Rule("retention.ms", lambda value: 0 <= int(value) <= most, most, why, False)
