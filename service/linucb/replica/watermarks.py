"""Closes windows by the progress of the inputs, so that a backlog or an outage turns no click into a miss."""

from linucb.core.journal.records import FORMAT, Mark
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import INPUTS, unread
from linucb.kafka.producer import ReliableProducer
from linucb.replica.join import JoinTask


class Marker:
    def __init__(self, cluster: Cluster, learning: JoinTask) -> None:
        self._cluster, self._learning, self._sender = cluster, learning, ReliableProducer(cluster)
        self.period_seconds = cluster.settings.rewards.window_seconds / 10

    def mark(self) -> None:
        """Notes what is old enough and where the inputs end; blocks until Decide has got there; writes the marks."""
        cluster, closable = self._cluster, self._learning.closable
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
                self._sender.send(journal, FORMAT.encode(Mark(below)), partition=partition)
        self._sender.flush()
