"""Writes catalogue edits to the arms topic, and waits for the model to apply them."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Message
from msgspec.structs import replace

from linucb.bandit.model.arms import Status
from linucb.core.codec.decode import read_arm
from linucb.core.model.catalogue import valid_arms
from linucb.core.model.model import Model
from linucb.errors import Failure, Refusal
from linucb.events import Arm
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import ANY_PARTITION
from linucb.kafka.consumer import OutOfRange, read_partition
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.restore import apply_update, restore


class _Entry(NamedTuple):
    """An arm's latest state on the arms topic, and the partition that holds it."""

    partition: int
    arm: Arm


def record_of(arm: Arm) -> tuple[bytes, bytes]:
    return str(arm.arm).encode(), msgspec.json.encode(arm)


def check_edits(model: Model, arms: Sequence[Arm]) -> None:
    """Raises Failure if the service would refuse any of these catalogue edits."""
    _, refusals = valid_arms(model, list(map(record_of, arms)))
    for index, refusal in refusals.items():
        raise Failure(f"arm {arms[index].arm!r}: {refusal.message}. Nothing was sent.")


def with_current_status(cluster: Cluster, model: Model | None, arms: Sequence[Arm], ids: Collection[str]) -> list[Arm]:
    """Gives each arm named in `ids` its current status, from the arms topic or, failing that, from the model."""
    entries = _on_the_topic(cluster) if ids else {}

    def kept(arm: Arm) -> Arm:
        if entry := entries.get(str(arm.arm)):
            return replace(arm, status=entry.arm.status)
        status = Status(model.arms.status_of([str(arm.arm)])[0]) if model else Status.UNLISTED
        return arm if status == Status.UNLISTED else replace(arm, status=status.word)

    return [kept(arm) if arm.arm in ids else arm for arm in arms]


def publish(cluster: Cluster, arms: Sequence[Arm]) -> dict[int, int]:
    """Writes the edits and blocks. Returns the offset after the last record of each partition that was written."""
    ends: dict[int, int] = {}

    def on_ack(message: Message) -> None:
        ends[message.partition() or 0] = (message.offset() or 0) + 1

    entries = _on_the_topic(cluster)
    producer = ReliableProducer(cluster)
    for arm in arms:
        partition, before = entries.get(str(arm.arm), (ANY_PARTITION, arm))
        # Compaction keeps only this record, so it repeats the features for a deployment that starts later.
        if arm.features is None and arm.status != "retired":
            arm = Arm(arm.arm, arm.status, before.features)
        key, value = record_of(arm)
        # Other clients hash keys differently, and an arm's records keep their order only within a partition.
        producer.send(cluster.topic("arms"), value, key, partition, on_ack)
    producer.flush()
    return ends


def is_taken_in(cluster: Cluster, model: Model, ends: Mapping[int, int], wait_seconds: float) -> bool:
    """Blocks until the model has reached those offsets of the arms topic. Returns False if time runs out."""
    deadline = time.monotonic() + wait_seconds
    topic_id = cluster.topic_id(cluster.topic("arms"))
    while model.state.topic_ids.get("arms", topic_id) != topic_id or any(
        model.state.arms_offsets.get(partition, 0) < end for partition, end in ends.items()
    ):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
        try:
            for message in read_partition(cluster, cluster.topic("updates"), 0, model.version + 1):
                apply_update(cluster, model, message)
        except OutOfRange:
            model = restore(cluster)
    return True


def _on_the_topic(cluster: Cluster) -> dict[str, _Entry]:
    """Reads the whole arms topic, and returns each arm's latest status and features."""
    topic, entries = cluster.topic("arms"), dict[str, _Entry]()
    for partition in cluster.partitions(topic):
        for message in read_partition(cluster, topic, partition, OFFSET_BEGINNING):
            with suppress(Refusal):
                arm = read_arm(message.key(), message.value())
                if arm.status == "retired":
                    arm.features = None
                elif arm.features is None and (before := entries.get(str(arm.arm))):
                    arm.features = before.arm.features
                entries[str(arm.arm)] = _Entry(partition, arm)
    return entries
