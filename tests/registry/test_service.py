"""Replicas on the real broker, with records that Confluent's serializers wrote."""

import numpy as np
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from tests.support.deployment import X
from tests.support.oracle import PlainLinUCB, differences
from tests.support.registry import AVRO_CONTEXT, AVRO_REWARD, ProtobufContext, ProtobufReward, read_answer
from tests.support.waiting import until

KINDS = {"avro": (AVRO_CONTEXT, AVRO_REWARD), "protobuf": (ProtobufContext, ProtobufReward)}


@pytest.mark.parametrize("form", KINDS)
def test_the_model_equals_a_plain_recomputation(deploy, registry, form):
    service = deploy(schema_registry={"url": registry.url}, answers={"format": form}, policy={"epsilon": 0.5})
    context, reward = (getattr(registry, form)(kind) for kind in KINDS[form])
    draw = np.random.default_rng(0)
    features = {f"e{number}": x for number, x in enumerate(draw.dirichlet(np.ones(6), 40).round(1))}
    rewards = {event_id: int(draw.random() < 0.4) for event_id in features}
    replica = service.start()

    damaged = context({"event_id": "damaged", "features": X})[:-3]
    service.send("contexts", damaged)
    service.send("rewards", unknown := b"\0\0\0\1\0abc")
    service.send("contexts", context({"event_id": "short", "features": [1]}))
    for event_id, x in features.items():
        service.send("contexts", context({"event_id": event_id, "features": x.tolist()}))
        service.send("rewards", reward({"event_id": event_id, "reward": rewards[event_id]}))

    until(lambda: replica.metric("impressions_total") == 40 and replica.metric("clicks_total") == sum(rewards.values()))
    records = until(lambda: len(found := service.read("recommendations")) == 41 and found)
    answers = {each["event_id"]: each for each in (read_answer(registry, form, record.value()) for record in records)}
    assert answers.pop("short")["error"]["code"] == "wrong_dimension"
    plain = PlainLinUCB(6)
    for event_id, answer in answers.items():
        plain.learn(answer["arm"], features[event_id], rewards[event_id])
    assert differences(service.model()["arms"], plain) == []
    letters = until(lambda: len(found := service.read("dead-letters")) == 3 and found)
    codes = {letter.value(): dict(letter.headers())["linucb-error-code"] for letter in letters}
    assert (codes[damaged], codes[unknown]) == (b"invalid_encoding", b"unknown_schema")


def test_an_outage_with_a_kill_loses_no_click(deploy, registry):
    service = deploy(schema_registry={"url": registry.url}, rewards={"window_seconds": 1})
    context, reward = registry.avro(AVRO_CONTEXT, "c"), registry.protobuf(ProtobufReward, "r")
    click = reward({"event_id": "clicked", "reward": 1})

    def ask(event_id):
        service.send("contexts", context({"event_id": event_id, "features": X}), timestamp=service.context_time())
        return service.answer(event_id)

    def committed(group, role):
        partitions = [TopicPartition(service.topic(role), each) for each in range(2)]
        request = ConsumerGroupTopicPartitions(f"{service.name}.{group}", partitions)
        (future,) = service.admin.list_consumer_group_offsets([request]).values()
        return sum(max(each.offset, 0) for each in future.result().topic_partitions)

    first = service.start()
    ask("before")
    registry.outage = 503
    service.send("rewards", click, partition=0)
    service.send("rewards", {"event_id": "known", "reward": 1}, partition=0)
    assert "arm" in ask("clicked")
    assert "arm" in ask("known")
    until(lambda: first.metric("clicks_total") == 1 and committed("decide", "contexts") == 3)
    asked = len(registry.requests)
    until(lambda: len(registry.requests) >= asked + 3)  # one a second, so the window is long over
    assert (first.metric("delayed_records"), committed("forward", "rewards")) == (1, 0)
    first.kill()

    second = service.start()
    until(lambda: second.metric("delayed_records") == 1)
    registry.outage = None
    until(lambda: second.metric("clicks_total") == 1 and committed("forward", "rewards") == 2)
    arms = service.model()["arms"].values()
    assert (sum(arm["impressions"] for arm in arms), sum(arm["clicks"] for arm in arms)) == (3, 2)
    assert service.read("dead-letters") == []
