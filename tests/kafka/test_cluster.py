"""Questions about offsets, when the cluster cannot answer them."""

from contextlib import closing

import pytest
from confluent_kafka import KafkaException

from linucb.kafka.cluster import Cluster
from linucb.kafka.properties import GATHERING, PROMPT
from linucb.settings import load_settings
from tests.support.deployment import Deployment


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
