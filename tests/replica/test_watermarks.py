"""A window closes by the progress of the inputs, and never by the clock alone."""

from contextlib import closing

import orjson
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.faults.watching import learned, taking_input, throughout
from tests.support.deployment import X
from tests.support.waiting import until

WINDOW_SECONDS = 2


@pytest.fixture
def service(deploy):
    return deploy(topics={"partitions": 1}, rewards={"window_seconds": WINDOW_SECONDS})


def started(service):
    replica = service.start()
    taking_input(service)
    return replica


def stays_open(replica):
    until(lambda: replica.metric("pending_impressions"))
    throughout(1.75 * WINDOW_SECONDS, lambda: replica.metric("pending_impressions") == 1)


def closes_with_its_click(service):
    learned(service, impressions=1, clicks=1)
    until(lambda: service.metric("pending_impressions") == 0)
    assert service.metric("rewards_total", outcome="unmatched") == 0


def transactional(service):
    producer = Producer({**service.client, "transactional.id": service.name})
    producer.init_transactions()
    return producer


def test_a_click_in_a_backlog_keeps_its_window_open(service):
    service.create("rewards", 1)
    group = {"group.id": f"{service.name}.forward", "partition.assignment.strategy": "cooperative-sticky"}
    # A member of the service's group that owns the rewards, and gets nowhere with them.
    with closing(Consumer({**service.client, **group, "enable.auto.commit": False})) as laggard:
        laggard.subscribe([service.topic("rewards")])
        until(lambda: laggard.poll(0.05) or laggard.assignment())
        laggard.commit(offsets=[TopicPartition(service.topic("rewards"), 0, 0)], asynchronous=False)
        replica = started(service)
        service.reward({"event_id": "e"})
        service.ask(event_id="e")

        stays_open(replica)
        assert replica.metric("clicks_total") == 0
        until(lambda: replica.metric("input_lag_records", input="rewards") == 1)

    closes_with_its_click(service)


def test_a_click_during_an_outage_of_the_service_is_credited_windows_later(service):
    replica = started(service)
    answer = service.ask()
    assert replica.stop() == 0
    service.reward(answer)
    throughout(1.5 * WINDOW_SECONDS, lambda: not service.running())

    service.start()

    closes_with_its_click(service)


def test_a_click_behind_an_open_transaction_keeps_its_window_open(service):
    replica, producer = started(service), transactional(service)
    producer.begin_transaction()
    producer.produce(service.topic("rewards"), orjson.dumps({"event_id": "another", "reward": 1}))
    producer.flush()
    service.reward({"event_id": "e"})
    service.ask(event_id="e")

    stays_open(replica)
    producer.abort_transaction()

    closes_with_its_click(service)


def test_transactional_input_counts_only_if_committed_and_its_markers_hold_no_window_open(service):
    started(service)
    producer = transactional(service)
    for event_id, finish in (("committed", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        context = orjson.dumps({"event_id": event_id, "features": X})
        producer.produce(service.topic("contexts"), context, timestamp=service.context_time())
        producer.produce(service.topic("rewards"), orjson.dumps({"event_id": event_id, "reward": 1}))
        producer.flush()
        finish()

    closes_with_its_click(service)
    assert list(service.answers()) == ["committed"]
