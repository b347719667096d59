"""The dead-feed guard on a real broker, while clicks wait in Kafka."""

import time
from contextlib import closing

import orjson
from confluent_kafka import Consumer

from linucb.kafka.restore import restore
from tests.support.deployment import X
from tests.support.operating import Operated
from tests.support.waiting import until

WINDOW_SECONDS = 3


def test_clicks_that_wait_in_a_backlog_never_pause_learning(broker, tmp_path):
    settings = {"topics": {"partitions": 1}, "rewards": {"window_seconds": WINDOW_SECONDS}}
    with closing(Operated(broker, tmp_path, **settings)) as service:
        replica = service.start()
        service.train("a")
        assert replica.stop() == 0

        # This member of the group holds the rewards' only partition, and commits nothing.
        group = {"group.id": f"{service.name}.forward", "partition.assignment.strategy": "cooperative-sticky"}
        with closing(Consumer({**service.client, **group, "enable.auto.commit": False})) as holder:
            holder.subscribe([service.topic("rewards")])
            until(lambda: (holder.poll(0.1), holder.assignment())[1])
            replica = service.launch()
            until(lambda: (holder.poll(0.1), replica.logs("ready"))[1])
            for number in range(300):
                for role, event in (("contexts", {"features": X, "candidates": ["b"]}), ("rewards", {"reward": 1})):
                    value = orjson.dumps({"event_id": number, **event})
                    service.producer.produce(service.topic(role), value, timestamp=service.context_time())
            until(lambda: (holder.poll(0), service.counts("b"))[1] == (300, 0))
            assert restore(service.cluster).expected_ctr == 1
            time.sleep(1.5 * WINDOW_SECONDS)
            assert service.model()["paused"] is None
        until(lambda: service.counts("b") == (300, 300))
        assert not [entry for entry in replica.logs() if "paused" in entry["event"]]
