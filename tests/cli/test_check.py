import time
from contextlib import closing

import orjson
import pytest

from linucb.admin import check
from linucb.admin.capacity import cap_problems
from linucb.kafka import config
from linucb.kafka.cluster import Cluster
from linucb.settings.loading import load_settings
from linucb.simulation.embedded import embedded_broker
from tests.support.deployment import Deployment, X
from tests.support.waiting import until


def topics_of(service):
    return {topic for topic in service.admin.list_topics(timeout=10).topics if topic.startswith(service.name)}


def connect(service, **overrides):
    return Cluster(load_settings(service.config(**overrides)))


def test_missing_topics_that_serve_may_create_are_warnings_and_stay_missing(deploy):
    service = deploy()
    checked = service.run("check")
    assert (checked.returncode, checked.stdout.count("`linucb serve` will create it")) == (0, 8)
    assert topics_of(service) == set()


def test_each_wrong_topic_setting_is_named_with_its_remedy(deploy):
    service = deploy(topics={"replies": ["absent-replies"]})
    service.create("journal", 1, {"retention.ms": "1000"})
    service.create("updates", 1)
    service.create("snapshots", 1)
    checked = service.run("check", "--json")
    errors = "\n".join(each["message"] for each in orjson.loads(checked.stdout)["topics"] if each["is_fatal"])
    assert checked.returncode == 1
    for remedy in (
        "journal --add-config message.timestamp.type=LogAppendTime",
        "journal --add-config retention.ms=604800000",
        "set journal.partitions = 1",
        "updates --add-config retention.ms=-1",
        "snapshots --add-config cleanup.policy=compact",
        "absent-replies is in topics.replies but does not exist",
    ):
        assert remedy in errors


def test_a_refused_session_is_named_at_every_stage_and_a_running_group_is_not_rebalanced(deploy, monkeypatch):
    service = deploy()

    def assert_named():
        too_short = connect(service, kafka={"session.timeout.ms": 2000})
        (error,) = check.join_problems(too_short)
        assert (error.is_fatal, "refuses a session timeout of 2000 ms" in error.message) == (True, True)
        assert list(check.join_problems(connect(service))) == []
        with monkeypatch.context() as patch:  # a default that is below the broker's least
            patch.setitem(config.CLASSIC_GROUP, "session.timeout.ms", 2000)
            (warning,) = check.join_problems(connect(service))
        assert (warning.is_fatal, "replicas will use 15000" in warning.message) == (False, True)

    assert_named()
    service.create("arms", 1, {"cleanup.policy": "compact"})
    assert_named()

    # Under the cooperative assignor, a member is called back after every rebalance, even if it gains nothing.
    static, rebalances = {"group.instance.id": "one"}, []
    with closing(connect(service, kafka=static).consumer("keeper", {"auto.offset.reset": "latest"})) as member:
        member.subscribe([service.topic("arms")], lambda *_: rebalances.append(1))
        until(lambda: member.poll(0.05) or rebalances)
        assert_named()
        assert list(check.join_problems(connect(service, kafka=static))) == []
        assert (member.poll(1.5), rebalances) == (None, [1])


def test_a_far_clock_is_named_and_a_right_one_is_not(deploy, monkeypatch):
    service = deploy()
    service.create("journal", 1, {"message.timestamp.type": "LogAppendTime"})
    service.send("journal", b"")
    now, sleep = time.time, time.sleep

    def found(ahead_seconds, *, is_running):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now() + ahead_seconds)
            patch.setattr(time, "sleep", (lambda _: service.send("journal", b"")) if is_running else sleep)
            return str([each.message for each in check.clock_problems(connect(service))])

    assert "s behind Kafka's" in found(-3600, is_running=False)
    assert "s ahead of Kafka's" in found(3600, is_running=True)
    assert (found(0, is_running=True), found(3600, is_running=False)) == ("[]", "[]")


def test_a_default_reward_on_a_topic_of_impressions_is_named_before_and_after_a_start(deploy):
    service = deploy(rewards={"default": 1})

    def found():
        return str([each.message for each in check.model_problems(connect(service))])

    def send(role, **fields):
        for number in range(120):
            service.producer.produce(service.topic(role), orjson.dumps({"event_id": number, **fields}))
        assert service.producer.flush(30) == 0

    assert found() == "[]"
    service.create("rewards", 1)
    send("rewards", type="impression", event_id="earlier")
    assert "the last day has 120 of them to 0 contexts" in found()

    service.start(contexts={"max_age_seconds": 600})
    send("contexts", features=X)
    service.answer("119")
    long = {"window_seconds": 600}
    (cut,) = cap_problems(connect(service, rewards=long, journal={"max_open_events": 100}))
    assert "journal.max_open_events =" in cut.message and not list(cap_problems(connect(service, rewards=long)))
    send("rewards", type="impression")
    until(lambda: "rewards.default makes a click of every event" in (text := found()) and "the CTR is" in text)


def test_arms_that_a_start_would_remove_or_refuse_are_named(deploy):
    service = deploy()
    service.start().stop()

    (warning,) = check.model_problems(connect(service, arms=["a", "c"]))
    (error,) = check.model_problems(connect(service, arms=list(range(200_000))))
    assert (warning.is_fatal, "would remove 1 of the catalogue's arms ('b')" in warning.message) == (False, True)
    assert (error.is_fatal, "200,000 are too many" in error.message) == (True, True)
    assert list(check.model_problems(connect(service))) == []


def test_the_embedded_broker_passes_and_a_property_that_only_a_producer_refuses_does_not(tmp_path):
    with embedded_broker() as address:
        service = Deployment(address, tmp_path)
        checked, refused = service.run("check"), service.run("check", kafka={"max.in.flight": 100})
        assert (checked.returncode, topics_of(service)) == (0, set()), checked.stdout + checked.stderr
    assert (refused.returncode, "max.in.flight" in refused.stderr) == (2, True)


def test_the_requirements_follow_renamed_topics_and_need_no_connection(tmp_path):
    with embedded_broker() as address:
        service = Deployment(address, tmp_path, name="shop", topics={"rewards": "clicks"})
        printed = service.run("check", "--print-requirements", kafka={"bootstrap.servers": ""}).stdout
    assert "kafka-topics.sh --create --topic clicks " in printed
    assert "--operation Read --topic clicks " in printed
    assert "--operation Read --group shop.decide " in printed


@pytest.mark.parametrize("password", ["1e5", "007", "True", "null", "[1, 2]", '{"a": 1}', '"quoted"', " a_b.C "])
def test_a_password_that_looks_like_json_is_taken_as_it_is(monkeypatch, password):
    monkeypatch.setenv("LINUCB_KAFKA__SASL_PASSWORD", password)
    assert {name: each.get_secret_value() for name, each in load_settings(None).kafka.items()} == {
        "sasl.password": password
    }
