"""Reads from Kafka what a rollback needs. `core.history.rollback` computes it, and `admin.replace` installs it."""

from linucb.core.history.rollback import Rollback
from linucb.core.journal.records import offset_of
from linucb.core.model.model import Model
from linucb.kafka.cluster import Cluster
from linucb.kafka.journal import read_journal
from linucb.kafka.restore import restore


def rolled_back(cluster: Cluster, version: int, current: Model) -> Rollback:
    """Restores the model of a version, and adds every reward that its open impressions have had since."""
    earlier = restore(cluster, version)
    has_gap, offsets = earlier.state.gaps != current.state.gaps, earlier.state.recovery_offsets.copy()
    rollback = Rollback(earlier, current)
    for partition, start in cluster.starts(cluster.topic("journal"), range(len(offsets))).items():
        if has_gap or offsets[partition] < start:
            rollback.skip(partition)
        else:
            since = range(offsets[partition], offset_of(current.state.positions[partition]))
            rollback.settle(partition, read_journal(cluster, partition, since))
    return rollback
