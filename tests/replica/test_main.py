"""What the loop owes to Kafka itself: restarts, partitions, the closing of windows, and the arms topic."""

from contextlib import nullcontext
from math import sqrt

import orjson
import pytest

from linucb.errors import Failure
from linucb.replica.main import Replica
from linucb.settings.loading import load_settings
from linucb.telemetry.health import Health
from linucb.telemetry.metrics import Metrics
from tests.support.deployment import X
from tests.support.waiting import until


def test_a_restart_keeps_the_model_and_the_open_windows(deploy):
    service = deploy()
    replica = service.start()
    service.train("a")
    still_open = service.ask([0, 1, 0, 0, 0, 0], candidates=["b"])
    service.model_when(lambda arms: arms["b"]["impressions"])
    assert replica.stop() == 0

    service.start()
    answer = service.ask()
    assert (answer["arm"], answer["score"]) == ("a", pytest.approx(0.5 + sqrt(0.5)))
    service.reward(answer)
    service.reward(still_open)
    arms = service.model_when(lambda arms: (arms["a"]["clicks"], arms["b"]["clicks"]) == (2, 1))["arms"]
    assert (arms["a"]["theta"][0], arms["b"]["theta"][1]) == pytest.approx((2 / 3, 0.5))


def test_an_early_keyless_reward_meets_its_context_across_unlike_partition_counts(deploy):
    service = deploy(arms=["a"])
    for role, partitions in {"contexts": 6, "rewards": 3, "recommendations": 4}.items():
        service.create(role, partitions)
    service.start()
    service.reward({"event_id": "e"})
    until(lambda: service.read("journal"))
    service.send("contexts", {"event_id": "e", "features": X}, key=b"reader", partition=5)
    (answer,) = until(lambda: service.answers().get("e"))
    assert (answer.partition(), answer.key()) == (1, b"reader")
    assert service.model_when(lambda arms: arms["a"]["clicks"])["arms"]["a"]["impressions"] == 1


def test_a_window_closes_and_later_rewards_are_unmatched(deploy):
    service = deploy(arms=["a"], rewards={"window_seconds": 3})
    replica = service.start()
    until(lambda: len(replica.logs("took partitions")) >= 4)
    answer = service.ask()
    until(lambda: replica.metric("impressions_total") == 1)
    until(lambda: replica.metric("pending_impressions") == 0)
    service.reward(answer)
    service.reward({"event_id": "unknown"})
    until(lambda: replica.metric("rewards_total", outcome="unmatched") == 2)
    arm = service.model()["arms"]["a"]
    assert (arm["impressions"], arm["clicks"], replica.metric("rewards_total")) == (1, 0, 2)


def test_the_catalogue_is_taken_in_before_the_first_answer_and_followed_after_it(deploy):
    service = deploy()
    service.create("contexts", 1)
    service.create("arms", 2, {"cleanup.policy": "compact"})
    for arm in [*map(str, range(1500)), "b"]:
        service.producer.produce(service.topic("arms"), orjson.dumps({"arm": arm, "status": "paused"}), arm)
    service.send("arms", {"arm": "c"}, key="c")
    service.send("arms", None, key="a")
    service.send("contexts", {"event_id": "first", "features": X, "count": 5})
    service.start()
    first = service.answer("first")
    assert [slot["arm"] for slot in first["ranking"]] == ["c"]

    service.model_when(lambda arms: arms["c"]["impressions"])
    service.send("arms", {"arm": "c", "status": "retired"}, key="c")
    until(lambda: service.metric("arms") == 0)
    service.reward(first)
    assert service.ask(candidates=["a", "b", "c"])["error"]["code"] == "no_arms"
    service.send("arms", {"arm": "b"}, key="b")
    until(lambda: service.metric("arms") == 1 and service.metric("rewards_total") == 1)
    assert service.ask()["arm"] == "b"
    retired = service.model()["arms"]["c"]
    assert (retired["status"], retired["impressions"], retired["theta"]) == ("retired", 0, [0] * 6)


def test_a_heavy_batch_is_answered_and_learned_whole(deploy):
    service = deploy(features={"named": {"city": {"type": "category", "buckets": 127}}})
    service.create("contexts", 1)
    candidates = [{"arm": arm, "features": {"city": arm}} for arm in range(100)]
    for number in range(400):
        context = {"event_id": number, "features": {}, "candidates": candidates if number % 50 else []}
        service.producer.produce(service.topic("contexts"), orjson.dumps(context), str(number))
    service.producer.flush()
    replica = service.start()
    until(lambda: len(service.answers()) == 400 and replica.metric("impressions_total") == 392)
    for event_id, (answer,) in service.answers().items():
        assert (answer.key().decode(), b"no_arms" in answer.value()) == (event_id, int(event_id) % 50 == 0)
    until(lambda: len(service.read("dead-letters")) >= 8 and replica.metric("recommendations_total") >= 392)
    assert (replica.metric("recommendations_total"), len(service.read("dead-letters"))) == (392, 8)


@pytest.mark.parametrize(("env", "policy"), [({}, {"l2": 0}), ({"LINUCB_POLICY__L2": "-1"}, {})])
def test_an_l2_that_is_not_positive_is_refused_at_start(deploy, env, policy):
    ended = deploy(policy=policy).run("serve", env=env)
    assert (ended.returncode, "policy.l2" in ended.stderr) == (2, True)


@pytest.mark.parametrize("is_fault_first", [True, False])
def test_a_fault_fails_a_shutdown_only_if_it_comes_after_the_signal(deploy, monkeypatch, is_fault_first):
    health = Health()
    replica = Replica(load_settings(deploy().config()), health, Metrics())

    def fail(parts):
        if is_fault_first:
            parts.callback(health.stop)
        else:
            health.stop()
        raise Failure("refused")

    monkeypatch.setattr(replica, "_start", fail)
    with nullcontext() if is_fault_first else pytest.raises(Failure, match="refused"):
        replica.run_until_stopped()
    assert health.stopping.is_set()
