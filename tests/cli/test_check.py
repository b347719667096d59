import orjson
import pytest

from linucb.kafka.embedded import embedded_broker
from linucb.settings import load_settings
from tests.support.deployment import Deployment


def topics_of(service):
    return {topic for topic in service.admin.list_topics(timeout=10).topics if topic.startswith(service.name)}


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
