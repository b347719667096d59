"""Closes reward windows by the progress of the inputs, so that a backlog or an outage loses no click."""

from linucb.core.journal.records import FORMAT, Mark
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import input_ends, is_behind
from linucb.kafka.producer import ReliableProducer


def write_marks(cluster: Cluster, producer: ReliableProducer, closable: dict[int, int]) -> None:
    """Blocks until Decide has committed all input that exists now, then closes each partition below its offset."""
    if not closable:
        return
    # Contexts count too: an early reward must not close while its context waits in a backlog.
    ends = input_ends(cluster, cluster.settings.inputs)
    while is_behind(cluster, ends) and cluster.health.sleep(0.1):
        pass
    if cluster.health.stopping.is_set():
        return
    for partition, below in closable.items():
        producer.send(cluster.topic("journal"), FORMAT.encode(Mark(below)), partition=partition)
    producer.flush()
