"""A tracking topic that holds contexts, rewards and much else, and a second topic of orders."""

import random
from contextlib import closing

import orjson
import pytest
from confluent_kafka import Consumer, TopicPartition

from linucb.kafka.cluster import Cluster
from linucb.kafka.topics.acls import acls_of
from linucb.kafka.topics.checks import problems
from linucb.settings.loading import load_settings
from tests.faults.watching import learned, taking_input, throughout
from tests.support.deployment import merged
from tests.support.oracle import PlainLinUCB, differences
from tests.support.waiting import until

WINDOW_SECONDS = 2


@pytest.fixture
def shop(deploy):
    service = deploy(arms=["a", "b", "c"], features={"dimension": 2}, topics={"partitions": 1})
    tracking, orders = service.topic("contexts"), service.topic("orders")
    click = {"when": {"event": "Product Clicked"}, "event_id": "properties.request_id", "arm": "properties.sku"}
    cart = click | {"when": {"event": "Product Added"}, "value": 2}
    order = {"each": "products", "event_id": "request_id", "arm": "sku", "value": "price"}
    events = [click | {"topic": tracking}, cart | {"topic": tracking}, order | {"topic": orders}]
    fields = {"event_id": "messageId", "features": "context.traits.x", "count": "properties.slots"}
    given = {"fields": fields, "contexts": {"when": {"type": "page"}}, "rewards": {"max": 100, "events": events}}
    service.settings = merged(service.settings, given)
    return service


def page(event_id, x):
    return {"type": "page", "messageId": event_id, "context": {"traits": {"x": x}}, "properties": {"slots": 2}}


def track(event, **properties):
    return {"type": "track", "event": event, "messageId": f"{event} {properties}", "properties": properties}


def send_all(service, role, events):
    for event in events:
        service.producer.produce(service.topic(role), orjson.dumps(event))
    assert service.producer.flush(30) == 0


def test_the_model_learned_from_two_tracking_topics_equals_a_plain_recomputation(shop):
    shop.create("contexts", 3)
    shop.create("orders", 2)
    replica, chance = shop.start(), random.Random(0)
    taking_input(shop)
    visits = {f"m-{number}": [1, round(chance.random(), 3)] for number in range(200)}
    noise = [{"type": "identify", "messageId": "who"}, track("Video Played"), track("Product Clicked", sku="a")]
    send_all(shop, "contexts", [event for each in visits.items() for event in (page(*each), *noise)])
    until(lambda: len(shop.answers()) >= len(visits))

    plain, tracked, orders = PlainLinUCB(2), [], []
    for event_id, x in visits.items():
        for arm in (slot["arm"] for slot in shop.answer(event_id)["ranking"]):
            depth, price = chance.choice([0, 0, 1, 2, 3]), chance.randrange(3, 100)
            named = {"request_id": event_id, "sku": arm}
            tracked += [track(event, **named) for event in ("Product Clicked", "Product Added")[:depth]]
            if depth == 3:
                orders.append({"products": [{"sku": "found by search", "price": 9}, named | {"price": f"{price}.0"}]})
            plain.learn(arm, x, price if depth == 3 else depth)
    send_all(shop, "contexts", tracked)
    send_all(shop, "orders", orders)

    until(lambda: replica.metric("rewards_total") == len(tracked) + len(orders))
    until(lambda: not differences(shop.model()["arms"], plain))
    until(lambda: replica.metric("skipped_records_total", input="contexts") == 3 * len(visits) + len(tracked))
    assert replica.metric("skipped_records_total", input="rewards") == 4 * len(visits)
    assert (shop.answers().keys(), shop.read("dead-letters")) == (visits.keys(), [])

    shop.settings["rewards"]["events"][1]["event_id"] = "properties.requestId"
    shop.send("contexts", b"not JSON", partition=0)
    unreadable, wrong = (each["message"] for each in orjson.loads(shop.run("check", "--json").stdout)["events"])
    assert "1 of the latest records" in unreadable and "rewards.events.1 finds no reward" in wrong
    shop.send("contexts", track("Product Clicked", request_id="last", sku=["a"]), partition=0)
    until(lambda: replica.metric("dead_letters_total", reason="invalid_field") == 1)
    assert replica.metric("dead_letters_total", reason="invalid_json") == 1


def test_a_lagging_reward_topic_holds_the_windows_open(shop):
    shop.settings["rewards"]["window_seconds"] = WINDOW_SECONDS
    shop.settings["arms"] = ["a"]
    orders = shop.topic("orders")
    cluster = Cluster(load_settings(shop.config()))
    assert [orders in each.message for each in problems(cluster, create=True) if each.is_fatal] == [True]
    assert not cluster.has(orders)
    shop.create("orders", 1)
    group = {"group.id": f"{shop.name}.forward.{orders}", "partition.assignment.strategy": "cooperative-sticky"}
    assert {group["group.id"], orders} <= {acl.name for acl in acls_of(cluster.settings)}

    # A member of the service's group that owns the orders, and gets nowhere with them.
    with closing(Consumer({**shop.client, **group, "enable.auto.commit": False})) as laggard:
        laggard.subscribe([orders])
        until(lambda: laggard.poll(0.05) or laggard.assignment())
        laggard.commit(offsets=[TopicPartition(orders, 0, 0)], asynchronous=False)
        replica = shop.start()
        taking_input(shop)
        shop.send("orders", {"products": [{"request_id": "e", "sku": "a", "price": 5}]})
        shop.send("contexts", page("e", [1, 0]), timestamp=shop.context_time())

        until(lambda: replica.metric("pending_impressions"))
        throughout(1.75 * WINDOW_SECONDS, lambda: replica.metric("pending_impressions") == 1)
        until(lambda: replica.metric("input_lag_records", input="rewards") == 1)

    learned(shop, impressions=1, clicks=1)
    until(lambda: replica.metric("pending_impressions") == 0)
