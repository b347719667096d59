"""A cluster of the run's own, since it restarts the brokers."""

import uuid
from contextlib import contextmanager

from tests.support.broker import JavaBroker


@contextmanager
def running_brokers(folder, count):
    """Each is a controller too, so a restart can also move the controller."""
    brokers = [JavaBroker(folder / f"broker-{number}", {"node.id": number}) for number in range(count)]
    controllers = [broker.properties["controller.quorum.bootstrap.servers"] for broker in brokers]
    shared = {
        "controller.quorum.voters": ",".join(f"{number}@{address}" for number, address in enumerate(controllers)),
        "controller.quorum.bootstrap.servers": ",".join(controllers),
        "offsets.topic.replication.factor": min(count, 3),
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 5000,
    }
    cluster_id = uuid.uuid4().hex[:21] + "A"
    try:
        for broker in brokers:
            broker.properties.update(shared)
            broker.format(cluster_id=cluster_id)
            broker.start()
        for broker in brokers:
            broker.wait_until_ready()
        yield brokers
    finally:
        for broker in brokers:
            broker.stop()
