"""Input that is bad, large, deleted or transactional, on a real broker."""

from collections import Counter
from contextlib import closing

import orjson
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.faults.patches import Gate
from tests.faults.watching import learned, taking_input, throughout
from tests.support.deployment import Deployment, X
from tests.support.waiting import now_ms, until

GAP = "a gap: input was deleted unread"


@pytest.fixture(scope="module")
def shared(broker, tmp_path_factory):
    """Its producers' queues hold ten records, and its topics a million bytes a record."""
    small_queue = {"queue.buffering.max.messages": 10}
    with closing(Deployment(broker, tmp_path_factory.mktemp("intake"), kafka=small_queue)) as service:
        for role in ("contexts", "dead-letters"):
            service.create(role, 1, {"max.message.bytes": "1000000"})
        service.start()
        yield service


def context(event_id, **fields):
    return orjson.dumps({"event_id": event_id, "features": X, **fields})


def dead_letters(service, count):
    return until(lambda: len(found := service.read("dead-letters")) >= count and found)


def delete_all(service, role, partition=0):
    (future,) = service.admin.delete_records([TopicPartition(service.topic(role), partition, -1)]).values()
    future.result()


def test_a_schema_registry_prefix_before_a_context_is_answered(shared):
    shared.send("contexts", b"\0\0\0\0\x0c" + context("prefixed"))

    assert shared.answer("prefixed")["arm"] in ("a", "b")


def test_a_burst_through_a_queue_of_ten_gets_every_answer(shared):
    burst = [f"burst-{number}" for number in range(1000)]
    for event_id in burst:
        shared.producer.produce(shared.topic("contexts"), context(event_id))
    shared.producer.flush()

    answers = until(lambda: shared.answers().keys() >= set(burst) and shared.answers())
    assert all(len(answers[event_id]) == 1 and b'"arm"' in answers[event_id][0].value() for event_id in burst)


def test_a_context_at_the_size_limit_is_refused_and_its_dead_letter_cut_short(shared):
    padding = 999_000 - len(context("large", features=[1], padding=""))
    large = context("large", features=[1], padding="x" * padding)
    shared.send("contexts", large, key=b"large")

    assert shared.answer("large")["error"]["code"] == "wrong_dimension"
    (letter,) = until(lambda: [each for each in shared.read("dead-letters") if each.key() == b"large"])
    assert letter.value() == large[:100_000]


def test_a_trickle_and_a_flood_of_bad_records_do_not_flood_the_log(shared):
    (replica,) = shared.replicas
    lines, refused = len(replica.logs()), replica.metric("dead_letters_total")
    for _ in range(3000):
        shared.producer.produce(shared.topic("contexts"), b"{")
    for _ in range(100):
        shared.ask(features=[1])

    assert "arm" in shared.ask()
    assert replica.metric("dead_letters_total") == refused + 3100
    assert 0 < len(replica.logs()) - lines <= 50


def test_garbage_on_every_input_is_dead_lettered_once_and_the_rest_goes_on(deploy):
    service, roles = deploy(), ("contexts", "rewards", "arms")
    replica = service.start()
    for role in roles:
        for garbage in (b'{"event_id": "e1", "featu', b"\xff\xfe", b"[]"):
            service.send(role, garbage, key=b"a")
    assert "arm" in service.ask()
    dead_letters(service, 9)
    service.train("a")

    assert replica.stop() == 0
    service.start()
    service.train("a")

    headers = [dict(letter.headers()) for letter in service.read("dead-letters")]
    assert Counter(each["linucb-topic"].decode() for each in headers) == {service.topic(role): 3 for role in roles}
    assert all(each["linucb-error-code"] and each["linucb-error-message"] for each in headers)


def test_a_tombstone_retires_an_arm_and_null_or_a_mismatched_key_is_dead_lettered(deploy):
    service = deploy()
    service.start()
    service.send("arms", None, key=b"a")
    service.send("arms", b"null", key=b"b")
    service.send("arms", {"arm": "d"}, key=b"c")

    assert [letter.key() for letter in dead_letters(service, 2)] == [b"b", b"c"]
    arms = service.model_when(lambda arms: arms["a"]["status"] == "retired")["arms"]
    assert {name: arm["status"] for name, arm in arms.items()} == {"a": "retired", "b": "active"}
    assert service.ask()["arm"] == "b"


def test_a_deleted_committed_offset_is_logged_as_a_gap_and_the_model_kept(deploy):
    service = deploy(topics={"partitions": 1})
    replica = service.start()
    service.train("a")
    assert replica.stop() == 0
    for number in range(3):
        service.send("contexts", context(f"deleted-{number}"))
    delete_all(service, "contexts")
    service.send("contexts", context("kept"))

    replica = service.start()

    assert service.answer("kept")["score"] == pytest.approx(1.2071, abs=1e-4)
    assert [entry["records"] for entry in replica.logs(GAP)] == [3]


def test_input_deleted_under_a_running_replica_is_logged_as_a_gap(deploy):
    service = deploy(topics={"partitions": 1}, kafka={"queued.min.messages": 1, "max.partition.fetch.bytes": 1})
    gate = Gate(service)
    replica = service.start(gate.env)
    gate.hold("held")
    for number in range(20):
        service.send("contexts", context(f"deleted-{number}"))
    delete_all(service, "contexts")
    gate.release()

    assert "arm" in service.ask()
    (gap,) = replica.logs(GAP)
    assert gap["records"] + sum(event_id.startswith("deleted") for event_id in service.answers()) == 20


def test_an_input_topic_made_anew_is_read_from_its_start(deploy):
    service = deploy(topics={"partitions": 1})
    replica = service.start()
    for _ in range(3):
        service.ask()
    service.admin.delete_topics([service.topic("contexts")])[service.topic("contexts")].result()
    service.create("contexts", 1)
    service.producer = Producer(service.client)

    assert "arm" in service.ask()
    assert replica.stop() == 0
    service.start()
    service.ask()
    learned(service, impressions=5)
    assert all(len(answers) == 1 for answers in service.answers().values())


def test_a_partition_added_during_a_long_outage_is_read_from_its_start(deploy):
    service = deploy(topics={"partitions": 1}, rewards={"window_seconds": 2})
    replica = service.start()
    taking_input(service)
    assert "arm" in service.ask()
    assert replica.stop() == 0
    topic = service.topic("contexts")
    service.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    until(lambda: len(service.producer.list_topics(topic, 10).topics[topic].partitions) == 2)
    service.send("contexts", context("in-the-new-partition"), partition=1)
    throughout(2, lambda: "in-the-new-partition" not in service.answers())

    service.start()

    assert service.answer("in-the-new-partition")["error"]["code"] == "expired"


def test_an_added_partition_that_is_noticed_late_is_read_from_its_start(deploy):
    snapshots = {"interval_seconds": 1, "keep": 1}
    service = deploy(topics={"partitions": 1}, rewards={"window_seconds": 1}, snapshots=snapshots)
    unaware = service.start(kafka={"topic.metadata.refresh.interval.ms": 300_000})
    taking_input(service)
    assert "arm" in service.ask()
    topic = service.topic("contexts")
    service.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    until(lambda: len(service.producer.list_topics(topic, 10).topics[topic].partitions) == 2)
    service.send("contexts", context("in-the-new-partition"), partition=1)
    past_the_window = now_ms() + 1500

    def the_older_updates_are_trimmed():
        service.send("contexts", context(str(now_ms())), partition=0)
        return any(update.timestamp()[1] > past_the_window for update in service.read("updates")[:1])

    until(the_older_updates_are_trimmed)
    assert unaware.stop() == 0
    assert "in-the-new-partition" not in service.answers()
    service.start()

    assert service.answer("in-the-new-partition")["error"]["code"] == "expired"


def test_a_first_start_skips_input_that_is_older_than_the_window(deploy):
    service = deploy()
    service.create("contexts", 1)
    service.send("contexts", context("history"), timestamp=1_700_000_000_000)
    service.send("contexts", context("recent"))

    service.start()

    assert "arm" in service.answer("recent")
    assert "history" not in service.answers()


def test_a_first_start_skips_nothing_that_comes_while_it_waits_for_its_partitions(deploy):
    service = deploy(topics={"partitions": 1}, rewards={"window_seconds": 1})
    service.create("contexts", 1)
    group = {"group.id": f"{service.name}.decide", "partition.assignment.strategy": "cooperative-sticky"}
    with closing(Consumer({**service.client, **group, "enable.auto.commit": False})) as holder:
        holder.subscribe([service.topic("contexts")])
        until(lambda: holder.poll(0.05) or holder.assignment())
        service.start()
        service.send("contexts", context("waiting"))
        throughout(1.5, lambda: "waiting" not in service.answers())

    assert service.answer("waiting")["error"]["code"] == "expired"
