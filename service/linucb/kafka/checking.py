"""What stands between some settings and a running service. It creates nothing and writes nothing."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from linucb.bandit.stored import Damaged, TooNew
from linucb.failures import Failure, Misuse
from linucb.kafka.cluster import DENIED, TIMEOUT_SECONDS, Cluster
from linucb.kafka.requirements import Right, rights_of
from linucb.kafka.starting import found_or_blank
from linucb.kafka.topics import Problem

# As on a new cluster, where the first question about any group creates the topic of their offsets.
_NOT_YET = (KafkaError.COORDINATOR_LOAD_IN_PROGRESS, KafkaError.COORDINATOR_NOT_AVAILABLE, KafkaError.NOT_COORDINATOR)


def check_clients(cluster: Cluster) -> None:
    """Raises Misuse for properties that only a producer or a consumer refuses."""
    with closing(cluster.consumer()):
        cluster.producer()


def missing_rights(cluster: Cluster) -> Iterator[Problem]:
    for right in rights_of(cluster.settings):
        try:
            granted = _granted(cluster, right)
        except KafkaException as error:
            code, granted = error.args[0].code(), set()
            if code == KafkaError.UNKNOWN_TOPIC_OR_PART:
                continue  # Kafka tells the rights only of topics that exist
            if code not in DENIED:
                cause = f"the rights on {right.resource_type} {right.name} cannot be listed: {error.args[0].str()}"
                yield Problem(f"{cause}; compare them with `linucb check --print-requirements`", is_fatal=False)
                continue
        if lacking := tuple(each for each in right.operations if each.upper() not in granted):
            remedy = replace(right, operations=lacking).command
            yield Problem(f"{right.resource_type} {right.name} needs {', '.join(lacking)}; run {remedy}")


def model_problems(cluster: Cluster) -> Iterator[Problem]:
    try:
        found_or_blank(cluster)
    except (Failure, Misuse, Damaged, TooNew) as error:
        yield Problem(str(error))


def _granted(cluster: Cluster, right: Right) -> set[str]:
    admin, options = cluster.admin, {"include_authorized_operations": True, "request_timeout": TIMEOUT_SECONDS}
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        if right.resource_type == "topic":
            future = admin.describe_topics(TopicCollection([right.name]), **options)[right.name]
        else:
            future = admin.describe_consumer_groups([right.name], **options)[right.name]
        if not (error := future.exception()) or error.args[0].code() not in _NOT_YET or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    operations = future.result().authorized_operations
    if operations is None:
        raise KafkaException(KafkaError(KafkaError._UNSUPPORTED_FEATURE, "the broker does not tell them"))
    return {operation.name.replace("_", "") for operation in operations}
