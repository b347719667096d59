"""Writes and deletes periodic snapshots on a thread."""

from contextlib import suppress

from confluent_kafka import KafkaException, TopicPartition

from linucb.core.model.model import Model
from linucb.core.model.snapshots import Manifest, restorable, retention
from linucb.errors import Failure
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.kafka.snapshot_store import SnapshotStore
from linucb.kafka.topics.checks import prepare
from linucb.replica.catalogue import CatalogueTask
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics


class SnapshotTask:
    """On the keeper, writes a snapshot each interval, and deletes the snapshots and updates no longer needed."""

    def __init__(self, cluster: Cluster, changelog: Changelog, catalogue: CatalogueTask, metrics: Metrics) -> None:
        self._cluster, self._changelog, self._catalogue, self._metrics = cluster, changelog, catalogue, metrics
        self._store, self._rules = SnapshotStore(cluster), cluster.settings.snapshots
        self._written: Manifest | None = None
        self._newest_seconds = self._store.now_seconds()
        metrics.snapshot_age.set_function(lambda: self._store.now_seconds() - self._newest_seconds)

    def snapshot_if_due(self) -> float:
        """Reports the newest snapshot, and on the keeper writes one if it is due. Returns the seconds to wait."""
        manifests, interval = self._store.manifests(), self._rules.interval_seconds
        self._report(manifests)
        # The newest snapshot's time decides, not a local timer, so frequent changes of keeper delay no snapshot.
        if self._catalogue.is_leader and self._store.now_seconds() >= self._newest_seconds + interval:
            self._write()
            manifests = self._store.manifests()
            self._report(manifests)
            self._trim(manifests)
        until_due = self._newest_seconds + interval - self._store.now_seconds()
        return min(max(until_due, interval / 10), interval)

    def _write(self) -> None:
        if self._written and self._written.version == self._changelog.model.version:
            self._store.confirm(self._written)
            return
        policy = self._cluster.settings.policy
        version, file = self._changelog.read(lambda model: (model.version, model.to_file(policy)))
        self._written = self._store.write(file, "periodic", version)
        log.info("wrote a snapshot", version=version, bytes=self._written.size)

    def _report(self, manifests: list[Manifest]) -> None:
        whole = restorable(manifests)
        if self._written and self._written.name not in {manifest.name for manifest in whole}:
            self._written = None
        if times := [manifest.time_seconds for manifest in whole if manifest.kind == "periodic"]:
            self._newest_seconds = max(times)
            self._metrics.last_snapshot.set(self._newest_seconds)

    def _trim(self, manifests: list[Manifest]) -> None:
        cluster, replacements = self._cluster, self._changelog.model.state.replacements
        spent, first_needed = retention(manifests, self._rules, replacements, self._store.now_seconds())
        if first_needed and not cluster.is_embedded:
            below = TopicPartition(cluster.topic("updates"), 0, first_needed)
            try:
                for future in cluster.admin.delete_records([below], request_timeout=TIMEOUT_SECONDS).values():
                    future.result()
            except KafkaException as error:
                self._metrics.background_failures.labels("trim").inc()
                log.warning("old updates cannot be deleted; `linucb check` names what is missing", detail=str(error))
        self._store.drop(spent)


def ensure_restorable(cluster: Cluster, model: Model) -> None:
    """Writes a snapshot if no replica could start without one, as after the snapshots topic has been deleted.

    The model must not move meanwhile.
    """
    first_update = cluster.starts(cluster.topic("updates"), [0])[0]
    if not (first_update or model.state.replacements) or model.version + 1 < first_update:
        return
    if not cluster.has(cluster.topic("snapshots")):
        with suppress(Failure):  # it may be about another topic
            prepare(cluster)
    store = SnapshotStore(cluster)
    manifests = store.manifests()
    names = {manifest.name for manifest in manifests}
    # An import or a rollback can be replayed only with the snapshot that it names.
    gone = [version for version, name in model.state.replacements if name not in names]
    needed = max([first_update - 1, *gone])
    if needed >= 0 and all(manifest.version < needed for manifest in restorable(manifests)):
        store.write(model.to_file(cluster.settings.policy), "periodic", model.version)
        log.warning("no snapshot led to the model, so one was written", version=model.version)
