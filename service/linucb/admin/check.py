"""The read-only preflight checks of `linucb check`. They create no topic and write no record."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from confluent_kafka import (
    TIMESTAMP_LOG_APPEND_TIME,
    ConsumerGroupType,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
)
from confluent_kafka.admin import ConsumerGroupDescription  # type: ignore[attr-defined]

from linucb.core.model.model import Model
from linucb.core.model.summary import unused_arm_features
from linucb.errors import Damaged, Failure, Misuse, TooNew, quoted
from linucb.kafka.bootstrap import arms_removed_by, load_or_blank, starting_record
from linucb.kafka.cluster import DENIED, TIMEOUT_SECONDS, UNSUPPORTED, Cluster
from linucb.kafka.config import CLASSIC_GROUP, LONGER_SESSION_TIMEOUTS_MS, Properties
from linucb.kafka.consumer import GROUPS, read_partition
from linucb.kafka.retry import retry_until
from linucb.kafka.topics.acls import Acl, acls_of
from linucb.kafka.topics.checks import Problem

# A new cluster returns these errors while the first request about a group creates the offsets topic.
_NOT_YET = (KafkaError.COORDINATOR_LOAD_IN_PROGRESS, KafkaError.COORDINATOR_NOT_AVAILABLE, KafkaError.NOT_COORDINATOR)
_PROBED_GROUP, _SESSION = GROUPS["arms"], "session.timeout.ms"
_FAR_MS = 5000
_NAMED_ARMS = 10
_ENOUGH_IMPRESSIONS, _NEARLY_ALL = 100, 0.9


def check_clients(cluster: Cluster) -> Producer:
    """Raises Misuse for properties that only a producer or a consumer refuses. Returns the producer."""
    with closing(cluster.consumer()):
        return cluster.producer()


def producer_problems(producer: Producer) -> Iterator[Problem]:
    """Checks that Kafka gives the idempotent producer an id, which it asks for within 0.5 s of connecting."""
    try:
        producer.poll(0.7)
    except KafkaException as error:
        remedy = "grant IdempotentWrite on the cluster, which is kafka-cluster:WriteDataIdempotently on MSK"
        yield Problem(f"{error.args[0].str()}; {remedy}")


def missing_rights(cluster: Cluster) -> Iterator[Problem]:
    for acl in acls_of(cluster.settings):
        try:
            granted = _granted(cluster, acl)
        except KafkaException as error:
            code, granted = error.args[0].code(), set()
            if code == KafkaError.UNKNOWN_TOPIC_OR_PART:
                continue  # Kafka lists rights only for topics that exist
            if code not in DENIED:
                cause = f"the rights on {acl.resource_type} {acl.name} cannot be listed: {error.args[0].str()}"
                yield Problem(f"{cause}; compare them with `linucb check --print-requirements`", is_fatal=False)
                continue
        if lacking := tuple(each for each in acl.operations if each.upper() not in granted):
            remedy = replace(acl, operations=lacking).command
            yield Problem(f"{acl.resource_type} {acl.name} needs {', '.join(lacking)}; run {remedy}")


def join_problems(cluster: Cluster) -> Iterator[Problem]:
    """Checks that Kafka lets a replica join its groups, without rebalancing a group that is running."""
    given = cluster.settings.kafka.get(_SESSION)
    sessions = [given.get_secret_value()] if given else [CLASSIC_GROUP[_SESSION], *LONGER_SESSION_TIMEOUTS_MS]
    for session_ms in sessions:
        refusal = _refusal_of_join(cluster, int(str(session_ms)))
        if refusal is None or refusal.code() != KafkaError.INVALID_SESSION_TIMEOUT:
            break
    cause = f"Kafka refuses a session timeout of {sessions[0]} ms"
    remedy = f'set "{_SESSION}" under [kafka] to a value from the broker\'s group.min.{_SESSION} to its maximum'
    if refusal is None:
        if session_ms != sessions[0]:
            yield Problem(
                f"{cause}, so replicas will use {session_ms}; for a faster takeover, {remedy}", is_fatal=False
            )
    elif refusal.code() == KafkaError.INVALID_SESSION_TIMEOUT:
        yield Problem(f"{cause}; {remedy}")
    elif not cluster.has_classic_groups:
        remedy = 'remove "group.protocol" under [kafka] unless the brokers have the consumer protocol of Kafka 4'
        yield Problem(f"the groups cannot be joined ({refusal.str()}); {remedy}")
    elif refusal.code() in (*_NOT_YET, KafkaError._TIMED_OUT, KafkaError._WAIT_COORD):
        remedy = "start the brokers that are down; a single broker needs offsets.topic.replication.factor=1"
        yield Problem(f"no group coordinator answers ({refusal.str()}); {remedy}")
    elif refusal.code() in UNSUPPORTED:
        yield Problem(f"the broker does not describe groups, so a join was not tried ({refusal.str()})", is_fatal=False)
    else:
        remedy = "look at the group and session properties under [kafka]"
        yield Problem(f"Kafka refuses the groups' join ({refusal.str()}); {remedy}")


def _refusal_of_join(cluster: Cluster, session_ms: int) -> KafkaError | None:
    try:
        group = _described(cluster, "group", cluster.group(_PROBED_GROUP))
        if topic := next((name for name in map(cluster.topic, GROUPS) if cluster.has(name)), None):
            return _try_to_join(cluster, topic, group, session_ms)
        # A consumer cannot join without a topic, so before the first start the broker's limits are checked instead.
        least, most = (int(cluster.broker_configs.get(f"group.{end}.{_SESSION}", session_ms)) for end in ("min", "max"))
    except KafkaException as error:
        return cast(KafkaError, error.args[0])
    is_allowed = least <= session_ms <= most or not cluster.has_classic_groups
    return None if is_allowed else KafkaError(KafkaError.INVALID_SESSION_TIMEOUT)


def _try_to_join(cluster: Cluster, topic: str, group: ConsumerGroupDescription, session_ms: int) -> KafkaError | None:
    """Asks to join the keeper's group, leaves at once, and returns the error if the join is refused.

    If the group has members, the probe offers only an assignor that they lack. Kafka checks the session timeout first,
    and then rejects the assignor without a rebalance. A running group on the consumer protocol is not probed.
    """
    fixed: Properties = {"group.instance.id": None, "auto.offset.reset": "latest"}
    if cluster.has_classic_groups:
        fixed[_SESSION] = session_ms
    if group.members:
        if not cluster.has_classic_groups or group.type == ConsumerGroupType.CONSUMER:
            return None
        fixed["partition.assignment.strategy"] = "range"
    assigned: list[object] = []
    deadline = time.monotonic() + 2 * TIMEOUT_SECONDS
    with closing(cluster.consumer(_PROBED_GROUP, fixed)) as probe:
        probe.subscribe([topic], lambda _, partitions: assigned.append(partitions))
        while not assigned:
            if (message := probe.poll(0.05)) is not None and (error := message.error()):
                return None if error.code() == KafkaError.INCONSISTENT_GROUP_PROTOCOL else error
            if time.monotonic() > deadline:
                return KafkaError(KafkaError._TIMED_OUT)
    return None


def clock_problems(cluster: Cluster) -> Iterator[Problem]:
    """Compares the local clock with the broker's timestamps in the journal.

    Any record can prove that the local clock is behind. Only one written during the check can prove that it is ahead.
    """
    topic = cluster.topic("journal")
    with suppress(KafkaException, Failure):
        asked_at, before = time.monotonic(), cluster.ends(topic)
        time.sleep(0.5)
        ends = cluster.ends(topic, before)
        partition = max(ends, key=lambda each: (ends[each] > before[each], ends[each]))
        for message in islice(read_partition(cluster, topic, partition, max(ends[partition] - 1, 0)), 1):
            kind, timestamp_ms = message.timestamp()
            if kind == TIMESTAMP_LOG_APPEND_TIME:
                cluster.clock.observe(timestamp_ms, asked_at if ends[partition] > before[partition] else -math.inf)
    if abs(skew_ms := cluster.clock.skew_ms) > _FAR_MS:
        cause = f"this clock is at least {abs(skew_ms) / 1000:,.0f} s {'ahead of' if skew_ms > 0 else 'behind'} Kafka's"
        yield Problem(f"{cause}; synchronise both with NTP", is_fatal=False)


def model_problems(cluster: Cluster) -> Iterator[Problem]:
    try:
        model = load_or_blank(cluster)
        starting_record(cluster.settings, model)
    except (Failure, Misuse, Damaged, TooNew) as error:
        yield Problem(str(error))
        return
    if removed := arms_removed_by(cluster.settings, model):
        names = ", ".join(map(quoted, removed[:_NAMED_ARMS])) + ", ..." * (len(removed) > _NAMED_ARMS)
        cause = f"a start would remove {len(removed):,} of the catalogue's arms ({names})"
        yield Problem(f"{cause}; to keep them, add them to `arms` or leave it unset", is_fatal=False)
    if unused := unused_arm_features(model, cluster.settings):
        yield Problem(unused, is_fatal=False)
    rewards = cluster.settings.rewards
    if rewards.default and not rewards.events and (evidence := _sign_that_all_are_clicks(cluster, model)):
        cause = f"rewards.default makes a click of every event in {cluster.topic('rewards')}, and {evidence}"
        yield Problem(f"{cause}; if it has an event for each impression, use a topic with clicks alone", is_fatal=False)


def _sign_that_all_are_clicks(cluster: Cluster, model: Model) -> str | None:
    if model.state.impressions >= _ENOUGH_IMPRESSIONS:
        return f"the CTR is {model.ctr:.0%}" if model.ctr >= _NEARLY_ALL else None
    contexts, rewards = (_count_of_last_day(cluster, cluster.topic(role)) for role in ("contexts", "rewards"))
    if rewards >= max(_NEARLY_ALL * contexts, _ENOUGH_IMPRESSIONS):
        return f"the last day has {rewards:,} of them to {contexts:,} contexts"
    return None


def _count_of_last_day(cluster: Cluster, topic: str) -> int:
    if not cluster.has(topic):
        return 0
    ends = cluster.ends(topic)
    return sum(ends.values()) - sum(cluster.offsets_at(topic, list(ends), cluster.clock.now_ms() - 86_400_000).values())


def _granted(cluster: Cluster, acl: Acl) -> set[str]:
    operations = _described(cluster, acl.resource_type, acl.name).authorized_operations
    if operations is None:
        raise KafkaException(KafkaError(KafkaError._UNSUPPORTED_FEATURE, "the broker does not tell them"))
    return {operation.name.replace("_", "") for operation in operations}


def _described(cluster: Cluster, resource_type: str, name: str) -> Any:
    admin, options = cluster.admin, {"include_authorized_operations": True, "request_timeout": TIMEOUT_SECONDS}

    def describe() -> Any:
        if resource_type == "topic":
            return admin.describe_topics(TopicCollection([name]), **options)[name].result()
        return admin.describe_consumer_groups([name], **options)[name].result()

    return retry_until(time.monotonic() + TIMEOUT_SECONDS, cluster, describe, _NOT_YET)
