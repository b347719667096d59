"""Questions about topics and offsets, when the cluster cannot answer them."""

from concurrent.futures import Future
from contextlib import closing

import pytest
from confluent_kafka import KafkaError, KafkaException

from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import GATHERING, PROMPT
from linucb.kafka.retry import retry
from linucb.kafka.topics import checks
from linucb.replica.topic_watch import TopicWatch
from linucb.settings.loading import load_settings
from tests.support.deployment import Deployment
from tests.support.waiting import until


def test_a_leader_that_does_not_answer_gives_an_error_and_never_an_offset(own_broker, tmp_path, monkeypatch):
    with closing(Deployment(own_broker.address, tmp_path)) as service:
        service.create("rewards", 1)
        service.send("rewards", b"{}")
        cluster, topic = Cluster(load_settings(service.config())), service.topic("rewards")
    assert cluster.ends(topic, [0]) == {0: 1}
    monkeypatch.setattr("linucb.kafka.cluster.TIMEOUT_SECONDS", 0.5)

    own_broker.freeze()

    for ask in (cluster.ends, cluster.starts):
        with pytest.raises(KafkaException):
            ask(topic, [0])


def test_a_request_for_offsets_is_sent_again_without_waiting_for_a_dead_leader(deploy, monkeypatch):
    service = deploy()
    service.create("rewards", 1)
    service.send("rewards", b"{}")
    cluster = Cluster(load_settings(service.config()))
    replies = iter([lambda wanted, **_: dict.fromkeys(wanted, Future())])
    real = cluster.admin.list_offsets
    monkeypatch.setattr(cluster.admin, "list_offsets", lambda *given, **named: next(replies, real)(*given, **named))

    assert cluster.ends(service.topic("rewards"), [0]) == {0: 1}


def test_a_topic_that_is_not_listed_does_not_count_as_empty(deploy):
    cluster = Cluster(load_settings(deploy().config()))

    assert not cluster.has(cluster.topic("rewards"))
    for ask in (cluster.partitions, cluster.ends, cluster.oldest_ms):
        with pytest.raises(KafkaException, match="rewards"):
            ask(cluster.topic("rewards"))


def test_a_users_fetch_wait_holds_at_every_pace(deploy, monkeypatch):
    cluster = Cluster(load_settings(deploy(kafka={"fetch.wait.max.ms": 7}).config()))
    monkeypatch.setattr("linucb.kafka.cluster.Consumer", dict)

    assert {cluster.consumer(pace=pace)["fetch.wait.max.ms"] for pace in (PROMPT, GATHERING)} == {"7"}


def test_the_group_protocol_is_set_and_the_user_may_choose_the_other(deploy, monkeypatch):
    clusters = [Cluster(load_settings(deploy(kafka=given).config())) for given in ({}, {"group.protocol": "consumer"})]
    monkeypatch.setattr("linucb.kafka.cluster.Consumer", dict)

    assert [cluster.consumer()["group.protocol"] for cluster in clusters] == ["classic", "consumer"]


def test_a_topic_that_is_deleted_just_after_its_creation_ends_the_start(deploy, monkeypatch):
    service = deploy()
    cluster, arms, create = Cluster(load_settings(service.config())), service.topic("arms"), checks.create_topic

    def create_and_lose(cluster, topic, **options):
        left_out, name = create(cluster, topic, **options), topic.name
        until(lambda: cluster.has(name))
        if name == arms:
            service.admin.delete_topics([name])[name].result()
            until(lambda: not cluster.has(name))
        return left_out

    monkeypatch.setattr(checks, "create_topic", create_and_lose)
    monkeypatch.setattr(checks, "TIMEOUT_SECONDS", 1)
    with pytest.raises(Failure, match=f"{arms} was created, but is gone again"):
        checks.prepare(cluster)

    monkeypatch.setattr("linucb.kafka.retry.TIMEOUT_SECONDS", 0.5)
    with pytest.raises(Failure, match=f"{arms}.*it was deleted"):
        retry(cluster, lambda: cluster.partitions(arms))
    with pytest.raises(Failure, match=f"{arms}.*it was deleted"):
        TopicWatch(cluster)


def test_a_cluster_whose_other_brokers_have_yet_to_join_gets_no_topic_with_one_copy(deploy):
    cluster = Cluster(load_settings(deploy().config()))
    assert cluster.broker_configs["offsets.topic.replication.factor"] == "1"
    cluster.broker_configs["offsets.topic.replication.factor"] = "3"

    with pytest.raises(Failure, match=r"start the brokers that are down, or set topics\.replication_factor"):
        checks.prepare(cluster)
    assert not cluster.has(cluster.topic("updates"))


def test_a_missing_reply_topic_does_not_forbid_a_start(deploy):
    cluster = Cluster(load_settings(deploy(topics={"replies": ["absent-replies"]}).config()))

    (warning,) = checks.problems(cluster, create=True)
    assert (warning.is_fatal, "absent-replies" in warning.message) == (False, True)


def test_a_broker_that_refuses_to_describe_topics_gives_no_id_and_only_warnings(deploy, monkeypatch):
    cluster = Cluster(load_settings(deploy().config()))
    checks.prepare(cluster)
    journal, refused = cluster.topic("journal"), Future()
    assert cluster.topic_id(journal)
    refused.set_exception(KafkaException(KafkaError(KafkaError._UNSUPPORTED_FEATURE)))
    monkeypatch.setattr(cluster.admin, "describe_topics", lambda *_, **__: {journal: refused})
    monkeypatch.setattr(cluster.admin, "describe_configs", lambda wanted, **_: dict.fromkeys(wanted, refused))

    assert cluster.topic_id(journal) == ""
    found = list(checks.problems(cluster, create=True))
    assert [(each.is_fatal, "does not tell" in each.message) for each in found] == [(False, True)] * 6
