"""Closes reward windows by the progress of the inputs, so that a backlog or an outage loses no click."""

from linucb.core.journal.records import FORMAT, Mark
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import INPUTS, unread
from linucb.kafka.producer import ReliableProducer
from linucb.replica.join import JoinTask


class Watermarks:
    def __init__(self, cluster: Cluster, join: JoinTask) -> None:
        self._cluster, self._join, self._producer = cluster, join, ReliableProducer(cluster)

    def mark(self) -> None:
        """Blocks until Decide has committed all input that exists now, then closes the windows that were due."""
        cluster, closable = self._cluster, self._join.closable
        if not closable:
            return
        # Contexts count too: an early reward must not close while its context waits in a backlog.
        ends = {role: cluster.ends(cluster.topic(role)) for role in INPUTS}
        while any(unread(cluster, role, ends[role]) for role in INPUTS):
            if cluster.health.stopping.wait(0.1):
                return
        if cluster.health.stopping.is_set():
            return
        journal_ends = cluster.ends(journal := cluster.topic("journal"), closable)
        for partition, below in closable.items():
            if below <= journal_ends[partition]:  # or else the journal was made anew meanwhile
                self._producer.send(journal, FORMAT.encode(Mark(below)), partition=partition)
        self._producer.flush()
