"""Replicas that stop, freeze, fail to write and hand over, on a real broker."""

import signal
import time

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import GroupConsumer
from linucb.settings.loading import load_settings
from tests.faults.patches import Gate
from tests.faults.watching import learned, members
from tests.support.deployment import X
from tests.support.waiting import until


def limit_records(service, role, size):
    entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource(ResourceType.TOPIC, service.topic(role), incremental_configs=[entry])
    service.admin.incremental_alter_configs([topic])[topic].result()
    until(lambda: service.admin.describe_configs([topic])[topic].result()[entry.name].value == entry.value)


def test_sigterm_finishes_the_batch_commits_it_and_leaves_every_group(deploy):
    service = deploy(topics={"partitions": 1})
    gate = Gate(service)
    replica = service.start(gate.env)
    gate.hold("in-flight")

    replica.process.send_signal(signal.SIGTERM)
    until(lambda: replica.get("/readyz")[0] == 503)
    gate.release()

    assert replica.process.wait(40) == 0
    assert service.answer("in-flight")["arm"] == "a"
    assert [members(service, group) for group in ("decide", "forward", "join", "keeper")] == [[]] * 4
    service.start()
    service.ask()
    assert len(service.answers()["in-flight"]) == 1


@pytest.mark.parametrize("role", ["journal", "recommendations"])
def test_a_context_whose_write_is_refused_for_a_while_is_answered_and_learned_once(deploy, role):
    service = deploy(topics={"partitions": 1})
    replica = service.start()
    limit_records(service, role, 20)
    service.send("contexts", {"event_id": "e1", "features": X, "candidates": ["a"]})

    until(lambda: service.topic(role) in replica.get("/readyz")[1])
    assert (replica.metric("working"), replica.get("/livez")[0], service.answers()) == (0, 200, {})
    limit_records(service, role, 2**20)

    service.reward(service.answer("e1"))
    assert learned(service, impressions=1, clicks=1)["a"]["theta"][0] == pytest.approx(0.5)
    until(lambda: replica.metric("working") == 1)
    assert replica.stop() == 0


def test_a_replica_frozen_past_its_session_rejoins_and_refuses_only_what_is_past_its_deadline(deploy):
    service = deploy()
    replica = service.start()
    service.ask()
    replica.process.send_signal(signal.SIGSTOP)
    service.send("contexts", {"event_id": "patient", "features": X})
    service.send("contexts", {"event_id": "hurried", "features": X, "deadline_ms": round(time.time() * 1000) + 1000})
    until(lambda: members(service, "decide") == [])

    replica.process.send_signal(signal.SIGCONT)

    assert "arm" in service.answer("patient")
    assert service.answer("hurried")["error"]["code"] == "expired"
    until(lambda: members(service, "decide") == [2])
    assert "arm" in service.ask()


def test_a_new_owner_has_the_same_open_windows_and_credits_their_clicks(deploy):
    service = deploy()
    first = service.start()
    answers = [service.ask(candidates=["a"]) for _ in range(20)]
    for answer in answers[:5]:
        service.reward(answer)
    learned(service, impressions=20, clicks=5)
    second = service.start()
    shares = {"decide": [1, 1], "forward": [1, 1], "join": [1, 2], "keeper": [0, 1]}
    until(lambda: all(members(service, group) == share for group, share in shares.items()))
    assert first.stop() == 0

    until(lambda: second.metric("pending_impressions") == 20)
    service.send("contexts", {"event_id": answers[0]["event_id"], "features": X, "candidates": ["a"]})
    for answer in answers[:12]:
        service.reward(answer)

    until(lambda: second.metric("rewards_total") == 12 and second.metric("repeated_contexts_total") == 1)
    assert second.metric("rewards_total", outcome="repeat") == 5
    assert learned(service, impressions=20, clicks=12)["a"]["theta"][0] == pytest.approx(12 / 21)


def test_a_member_whose_callback_fails_while_it_closes_still_leaves_its_group(deploy):
    service = deploy()
    service.create("rewards", 1)
    cluster = Cluster(load_settings(service.config()))

    def fail(*_):
        raise Failure("refused")

    consumer = GroupConsumer(cluster, "rewards", lambda partitions: dict.fromkeys(partitions, 0), fail)
    until(lambda: consumer.consume(1, 0.05) or consumer.owned)
    consumer.close()

    assert str(cluster.health.error) == "refused"
    until(lambda: members(service, "forward") == [], 20)
