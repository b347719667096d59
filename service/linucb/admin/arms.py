"""Reads the catalogue, writes edits to the arms topic, and waits for the model to apply them."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Message
from msgspec import UNSET
from msgspec.structs import replace

from linucb.bandit.model.arms import Arms, Status
from linucb.core.codec.arms import ids_in, read_arm
from linucb.core.model.catalogue import valid_arms
from linucb.core.model.model import Model
from linucb.errors import Failure, Refusal, quoted
from linucb.events import PLACEMENT, Arm
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import ANY_PARTITION
from linucb.kafka.consumer import OutOfRange, read_partition
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.restore import apply_update, restore


def record_of(arm: Arm) -> tuple[bytes, bytes]:
    return str(arm.arm).encode(), msgspec.json.encode(arm)


def check_edits(model: Model, arms: Sequence[Arm], time_ms: int = 0) -> None:
    """Raises Failure if the service would refuse any of these catalogue edits."""
    _, refusals = valid_arms(model, list(map(record_of, arms)), time_ms)
    for index, refusal in refusals.items():
        name = f"arm {quoted(arms[index].arm)}"
        cause = refusal.message if name in refusal.message else f"{name}: {refusal.message}"
        raise Failure(f"{cause}. Nothing was sent.")


def entry_of(table: Arms, index: int) -> Arm:
    """Returns an arm's record, without the fields that it has nothing for."""
    entry = table.entry(index)
    unset = {field: UNSET for field in PLACEMENT if getattr(entry, field) is None}
    return replace(entry, features=entry.features or None, **unset)


def current_catalogue(cluster: Cluster, model: Model, edited: Collection[str]) -> dict[str, Arm]:
    """Returns whole records: those of the model, changed by the arms topic, which may be ahead of it.

    The topic also has every arm that the model has dropped. Only the `edited` ones among them are worth decoding.

    Compaction keeps only an arm's last record, so an edit must repeat the rest of this one. It leaves out what the
    service refuses, such as a list of features once named ones are declared.
    """
    table, catalogue = model.arms, {}
    for arm, index in table.index.items():
        if table.status[index] != Status.UNLISTED:
            entry = entry_of(table, index)
            catalogue[arm] = entry if _is_valid(table, entry) else replace(entry, features=None)
    if not cluster.has(topic := cluster.topic("arms")):
        return catalogue
    taken = _offsets_taken(model, cluster.topic_id(topic))
    for partition, ids, message in _on_the_topic(cluster):
        if (message.offset() or 0) >= taken.get(partition, 0) or any(arm in edited for arm in ids):
            with suppress(Refusal):
                table.checked(record := read_arm(message.key(), message.value()))
                earlier = catalogue.get(arm := str(record.arm))
                catalogue[arm] = record.after(earlier) if earlier else record
    return catalogue


def _offsets_taken(model: Model, topic_id: str) -> Mapping[int, int]:
    """Returns how far the model has read the arms topic, which is nowhere if that was since created again."""
    return model.state.arms_offsets if model.state.topic_ids.get("arms", topic_id) == topic_id else {}


def _is_valid(table: Arms, arm: Arm) -> bool:
    try:
        table.checked(arm)
    except Refusal:
        return False
    return True


def publish(cluster: Cluster, arms: Sequence[Arm]) -> dict[int, int]:
    """Writes the edits and blocks. Returns the offset after the last record of each partition that was written."""
    ends: dict[int, int] = {}

    def on_ack(message: Message) -> None:
        ends[message.partition() or 0] = (message.offset() or 0) + 1

    topic = cluster.topic("arms")
    records = _on_the_topic(cluster) if cluster.has(topic) and len(cluster.partitions(topic)) > 1 else ()
    partitions = {arm: partition for partition, ids, _ in records for arm in ids}
    producer = ReliableProducer(cluster)
    for arm in arms:
        key, value = record_of(arm)
        # Other clients hash keys differently, and an arm's records keep their order only within a partition.
        producer.send(topic, value, key, partitions.get(str(arm.arm), ANY_PARTITION), on_ack)
    producer.flush()
    return ends


def is_taken_in(cluster: Cluster, model: Model, ends: Mapping[int, int], wait_seconds: float) -> bool:
    """Blocks until the model has reached those offsets of the arms topic. Returns False if time runs out."""
    deadline = time.monotonic() + wait_seconds
    topic_id = cluster.topic_id(cluster.topic("arms"))
    while any(_offsets_taken(model, topic_id).get(partition, 0) < end for partition, end in ends.items()):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
        try:
            for message in read_partition(cluster, cluster.topic("updates"), 0, model.version + 1):
                apply_update(cluster, model, message)
        except OutOfRange:
            model = restore(cluster)
    return True


def _on_the_topic(cluster: Cluster) -> Iterator[tuple[int, list[str], Message]]:
    """Reads the whole arms topic, and yields each record with its partition and the ids that its key may mean."""
    topic = cluster.topic("arms")
    for partition in cluster.partitions(topic):
        for message in read_partition(cluster, topic, partition, OFFSET_BEGINNING):
            with suppress(Refusal):
                yield partition, ids_in(message.key()), message
