"""Topics and groups that are deleted, made anew or refuse writes under a replica, on a real broker."""

import math
import os
import sys
import uuid
from contextlib import ExitStack, closing

import orjson
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from linucb.kafka.consumer import GROUPS
from linucb.kafka.restore import restore
from linucb.kafka.retry import retry
from linucb.kafka.snapshot_store import SnapshotStore
from tests.faults.watching import at_rest, learned, throughout
from tests.replica.test_groups import limit_records
from tests.support.broker import Unavailable, java_broker
from tests.support.deployment import X
from tests.support.operating import Operated
from tests.support.waiting import lacking, until

EAGER_SNAPSHOTS = {"interval_seconds": 0.2, "keep": 1, "keep_hourly": 0}


@pytest.fixture
def operate(broker, tmp_path):
    single = {"topics": {"partitions": 1}, "journal": {"partitions": 1}}
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(closing(Operated(broker, tmp_path, **single | given)))


def delete(service, *roles):
    for future in service.admin.delete_topics(list(map(service.topic, roles))).values():
        future.result()
    until(lambda: not any(service.cluster.has(service.topic(role)) for role in roles))


def make_anew(service, *roles):
    delete(service, *roles)
    for role in roles:
        service.create(role, 1)
    service.producer = Producer(service.client)


def delete_groups(service):
    for future in service.admin.delete_consumer_groups([f"{service.name}.{each}" for each in GROUPS.values()]).values():
        future.result()


def trimmed(service):
    """The model after a click, once no replica could start without a snapshot."""
    model = service.train("a")
    until(lambda: service.cluster.starts(service.topic("updates"), [0])[0] > model["version"])
    return model


def test_inputs_made_anew_under_a_replica_are_committed_and_their_windows_close(operate):
    service = operate(rewards={"window_seconds": 2})
    replica = service.start()
    for event_id in range(3):
        service.reward({"event_id": event_id})
        service.ask(event_id=event_id)
    learned(service, impressions=3, clicks=3)
    make_anew(service, "contexts", "rewards")

    service.reward({"event_id": "e"})
    service.ask(event_id="e")

    learned(service, impressions=4, clicks=4)
    at_rest(service)
    until(lambda: replica.metric("pending_impressions") == 0)
    assert all(len(answers) == 1 for answers in service.answers().values())
    assert replica.stop() == 0


def test_a_replica_that_is_stopped_just_after_its_snapshots_were_deleted_leaves_one(operate):
    service = operate(snapshots=EAGER_SNAPSHOTS)
    replica = service.start()
    model = trimmed(service)

    delete(service, "snapshots")

    assert replica.stop() == 0
    assert service.model()["arms"] == model["arms"]


def test_deleted_snapshots_and_dead_letters_stop_no_answer_and_come_back(operate):
    service = operate(snapshots=EAGER_SNAPSHOTS)
    replica = service.start()
    model = trimmed(service)

    delete(service, "snapshots", "dead-letters")

    assert service.ask(features=[1])["error"]["code"] == "wrong_dimension"
    until(lambda: replica.metric("refused_outputs_total", topic=service.topic("dead-letters")) == 1)
    until(lambda: service.cluster.has(service.topic("snapshots")) and retry(service.cluster, service.snapshots))
    assert service.model()["arms"] == model["arms"]
    service.ask(features=[1])
    until(lambda: service.read("dead-letters"))


def test_snapshots_go_on_after_one_was_refused(operate):
    service = operate(snapshots=EAGER_SNAPSHOTS)
    replica = service.start()
    limit_records(service, "snapshots", 20)
    until(lambda: replica.metric("background_failures_total", task="snapshot"))
    limit_records(service, "snapshots", 2**20)

    trimmed(service)
    assert replica.metric("restarts_total") == 0


def test_an_updates_topic_made_anew_ends_the_replica_with_its_model_saved(operate, tmp_path):
    service = operate()
    replica = service.start()
    service.train("a")
    delete(service, "updates")
    service.create("updates", 1, {"retention.ms": "-1"})

    assert replica.process.wait(60) == 1
    (snapshot,) = service.snapshots()
    assert f"`linucb model export --version {snapshot.version}`" in replica.logs()[-1]["event"]
    service.succeed("model", "export", tmp_path / "model", "--version", snapshot.version)


def test_a_reply_topic_that_is_absent_deleted_or_compacted_affects_only_its_callers(operate):
    name, roles = f"test-{uuid.uuid4().hex[:10]}", ("absent", "deleted", "compacted")
    service = operate(name=name, topics={"partitions": 1, "replies": [f"{name}.{role}" for role in roles]})
    service.create("deleted", 1)
    service.create("compacted", 1, {"cleanup.policy": "compact"})
    replica = service.start()
    delete(service, "deleted")

    for role, key in [(role, None) for role in roles] + [("compacted", b"key")]:
        context = orjson.dumps({"event_id": f"{role}-{key}", "features": X})
        service.producer.produce(
            service.topic("contexts"), context, key, headers={"kafka_replyTopic": service.topic(role)}
        )

    assert "arm" in service.ask()
    until(lambda: all(replica.metric("refused_outputs_total", topic=service.topic(role)) == 1 for role in roles))
    until(lambda: [answer.key() for answer in service.read("compacted")] == [b"key"])
    at_rest(service)
    assert (replica.metric("restarts_total"), replica.metric("working")) == (0, 1)


@pytest.mark.parametrize("has_bookmarks", [True, False])
def test_clicks_are_credited_windows_after_the_groups_were_deleted(operate, has_bookmarks):
    service = operate()
    replica = service.start()
    answers = [service.ask() for _ in range(5)]
    learned(service, impressions=5)
    assert replica.stop() == 0
    for answer in answers:
        service.reward(answer)
    delete_groups(service)
    if not has_bookmarks:
        forget_bookmarks(service)
    throughout(2.5, lambda: not service.running())

    replica = service.start(rewards={"window_seconds": 2})

    learned(service, impressions=5, clicks=5)
    assert "the group has no offsets" in str(replica.logs())
    assert all(len(each) == 1 for each in service.answers().values())


def test_a_new_owner_starts_at_the_bookmark_when_the_group_has_committed_less(operate):
    service = operate()
    replica = service.start()
    service.ask()
    assert replica.stop() == 0
    with closing(Consumer({**service.client, "group.id": f"{service.name}.decide"})) as group:
        group.commit(offsets=[TopicPartition(service.topic("contexts"), 0, 0)], asynchronous=False)

    service.start()
    service.ask()

    assert [len(each) for each in service.answers().values()] == [1, 1]


def forget_bookmarks(service):
    """Leaves the model as the release before bookmarks did."""
    model = restore(service.cluster)
    model.state.bookmarks.clear()
    SnapshotStore(service.cluster).write(model.to_file(service.cluster.settings.policy), "periodic", model.version)


def test_a_refused_session_timeout_is_named_by_the_readiness_probe(operate):
    replica = operate(kafka={"session.timeout.ms": 2000}).launch()

    until(lambda: 'set "session.timeout.ms"' in replica.get("/readyz")[1])
    assert replica.metric("working") == 0
    assert replica.stop() == 0
    assert not replica.logs("ready")


def test_replicas_with_the_consumer_protocol_are_ready_with_and_without_partitions(operate):
    service = operate(kafka={"group.protocol": "consumer"})
    service.start()

    assert service.start().metric("working") == 1


@pytest.fixture
def strict_broker():
    try:
        with java_broker({"group.min.session.timeout.ms": 10_000}) as broker:
            yield broker
    except Unavailable as error:
        lacking(str(error))


def test_a_replica_finds_a_session_timeout_that_is_allowed_and_is_unready_without_kafka(strict_broker, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from linucb.telemetry import health\nhealth.UNREADY_AFTER_SECONDS = 8")
    with closing(Operated(strict_broker.address, tmp_path)) as service:
        replica = service.start({"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])})
        assert "arm" in service.ask()

        strict_broker.stop()

        until(lambda: replica.metric("working") == 0 and math.isnan(replica.metric("input_lag_records")))
        assert (replica.get("/readyz")[0], replica.get("/livez")[0]) == (503, 200)
