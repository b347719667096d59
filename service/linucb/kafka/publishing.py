"""Writes edits to the arms topic, as an editor would, and follows them into the model."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Message

from linucb.bandit.refusal import Refusal
from linucb.kafka.cluster import Cluster, OutOfRange
from linucb.kafka.restoring import apply, restore
from linucb.kafka.sending import ANY_PARTITION, Sender
from linucb.loop.events import Arm
from linucb.loop.model import Model
from linucb.loop.reading import read_arm


def record_of(arm: Arm) -> tuple[bytes, bytes]:
    return str(arm.arm).encode(), msgspec.json.encode(arm)


def publish(cluster: Cluster, arms: Sequence[Arm]) -> dict[int, int]:
    """Returns the offset after the last record, for each partition that was written."""
    ends: dict[int, int] = {}

    def receipt(message: Message) -> None:
        ends[message.partition() or 0] = (message.offset() or 0) + 1

    partitions, features = _on_the_topic(cluster)
    sender = Sender(cluster)
    for arm in arms:
        # Compaction keeps only this record, so it repeats the features for a deployment that starts later.
        if arm.features is None and arm.status != "retired":
            arm = Arm(arm.arm, arm.status, features.get(str(arm.arm)))
        key, value = record_of(arm)
        # Other clients hash keys differently, and an arm's records keep their order only within a partition.
        sender.send(cluster.topic("arms"), value, key, partitions.get(str(arm.arm), ANY_PARTITION), None, receipt)
    sender.wait()
    return ends


def is_taken_in(cluster: Cluster, model: Model, ends: Mapping[int, int], wait_seconds: float) -> bool:
    """Whether the model reaches those offsets of the arms topic in time."""
    deadline = time.monotonic() + wait_seconds
    while any(model.state.arms_offsets.get(partition, 0) < end for partition, end in ends.items()):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
        try:
            for message in cluster.read(cluster.topic("updates"), 0, model.version + 1):
                apply(cluster, model, message)
        except OutOfRange:
            model = restore(cluster)
    return True


def _on_the_topic(cluster: Cluster) -> tuple[dict[str, int], dict[str, list[float]]]:
    """Each arm's partition, and its latest features."""
    topic, partitions, features = cluster.topic("arms"), {}, dict[str, list[float]]()
    for partition in cluster.partitions(topic):
        for message in cluster.read(topic, partition, OFFSET_BEGINNING):
            with suppress(Refusal):
                arm = read_arm(message.key(), message.value())
                partitions[str(arm.arm)] = partition
                if arm.status == "retired":
                    features.pop(str(arm.arm), None)
                elif arm.features is not None:
                    features[str(arm.arm)] = arm.features
    return partitions, features
