"""Reads the model from Kafka: the newest good snapshot, then the updates after it."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from confluent_kafka import Message

from linucb.bandit.model.file import ModelFile
from linucb.core.model.model import Model
from linucb.core.model.snapshots import Manifest, restorable
from linucb.core.model.updates import FORMAT, Genesis, ModelRecord
from linucb.errors import Damaged, Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import OutOfRange, read_partition
from linucb.kafka.retry import retry
from linucb.kafka.snapshot_store import SnapshotStore
from linucb.telemetry.logs import log


class NoModel(Failure):
    """No replica has ever started under this name."""


def restore(cluster: Cluster, version: int | None = None) -> Model:
    """Returns the model at a version, or the current one. A damaged model raises Failure, and is never blanked."""
    topic = cluster.topic("updates")
    if not retry(cluster, lambda: cluster.has(topic)):
        raise NoModel(f"there is no model yet: topic {topic} does not exist. Run `linucb serve`, or check `name`.")
    first, end = retry(cluster, lambda: (cluster.starts(topic, [0])[0], cluster.ends(topic, [0])[0]))
    last = math.inf if version is None else version
    model = next(good_snapshots(cluster, lambda each: first - 1 <= each.version < last or each.version == last), None)
    if model is None and first > 0:
        raise Failure(
            f"{topic} starts at version {first}, and no good snapshot leads to the version that is wanted; "
            "`linucb snapshots` lists those that are left, and `linucb model export --version` saves one"
        )
    if model and model.version == version:
        return model
    try:
        model = _replay(cluster, model, version) if end else model
    except OutOfRange:
        if retry(cluster, lambda: cluster.starts(topic, [0]))[0] > first:
            return restore(cluster, version)
        end = 0
    if model is None:
        raise NoModel(f"there is no model yet: topic {topic} is empty. Run `linucb serve`.")
    if not end:
        raise Failure(
            f"a snapshot has version {model.version}, but {topic} ends before that, so it was cut or made anew. "
            f"Run `linucb model export --version {model.version}`, and import the file under a new name."
        )
    if version not in (None, model.version):
        raise Failure(f"there is no version {version}; the model is at {model.version}")
    return model


def apply_update(cluster: Cluster, model: Model, message: Message) -> bool:
    """Applies one record of the updates topic, and returns whether the model accepted it. Raises TooNew."""
    return apply_record(cluster, model, message.offset() or 0, decode_update(message))


def apply_record(cluster: Cluster, model: Model, version: int, record: ModelRecord | None) -> bool:
    """Does what `apply_update` does, for a record that is already decoded."""
    return model.apply(version, record, partial(_fetch, cluster))


def good_snapshots(cluster: Cluster, is_wanted: Callable[[Manifest], bool]) -> Iterator[Model]:
    """Yields the wanted snapshots, newest first, and skips damaged ones. Raises TooNew."""
    store = SnapshotStore(cluster)
    for manifest in filter(is_wanted, restorable(store.manifests())):
        try:
            yield Model.from_file(store.read(manifest))
        except Damaged as error:
            log.warning("skipped a damaged snapshot", version=manifest.version, detail=str(error))


def _replay(cluster: Cluster, model: Model | None, version: int | None) -> Model | None:
    for message in read_partition(cluster, cluster.topic("updates"), 0, model.version + 1 if model else 0):
        if model:
            apply_update(cluster, model, message)
        elif isinstance(record := decode_update(message), Genesis):
            model = Model.begin(record, message.offset() or 0)
        if model and model.version == version:
            break
    return model


def decode_update(message: Message) -> ModelRecord | None:
    """Returns None for a damaged record. Raises TooNew."""
    try:
        return FORMAT.decode(message.value())
    except Damaged as error:
        log.warning("skipped a damaged update", version=message.offset(), detail=str(error))
        return None


def _fetch(cluster: Cluster, name: str) -> ModelFile:
    store = SnapshotStore(cluster)
    for manifest in store.manifests():
        if manifest.name == name:
            return store.read(manifest)
    raise Damaged(f"the updates name snapshot {name}, which is gone; a replica can start from any later snapshot")
