"""The journal or the arms topic is deleted and created again, on a real broker."""

from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import KafkaException

from linucb.core.journal import records as journal
from linucb.errors import Failure
from linucb.kafka.restore import restore
from linucb.kafka.topics.checks import prepare
from tests.support.operating import Operated
from tests.support.waiting import until


@pytest.fixture
def service(broker, tmp_path):
    with closing(Operated(broker, tmp_path, journal={"partitions": 1})) as service:
        yield service


def make_anew(service, role):
    topic = service.topic(role)
    old = service.cluster.topic_id(topic)
    service.admin.delete_topics([topic])[topic].result()

    def is_new():
        try:
            prepare(service.cluster)
            return service.cluster.topic_id(topic) != old
        except (KafkaException, Failure):  # the topic can vanish between two requests
            return False

    until(is_new)


def test_new_topics_that_have_outgrown_the_old_offsets_are_read_from_their_start(service):
    replica = service.start(snapshots={"interval_seconds": 0.3})
    before = service.train("a")["version"]
    service.succeed("arms", "add", "c", "--wait", 60)
    until(lambda: any(each.version >= before for each in service.snapshots()))
    assert replica.stop() == 0
    make_anew(service, "journal")
    make_anew(service, "arms")
    for _ in range(5):
        service.send("journal", journal.FORMAT.encode(journal.Mark(0)))
    for arm in "de":
        service.send("arms", {"arm": arm}, key=arm)

    start = datetime.now(UTC).isoformat()
    service.start(snapshots={"interval_seconds": 3600})
    arms = service.train("a")["arms"]
    assert (service.counts("a"), service.metric("journal_gaps")) == ((2, 2), 1)
    assert [arm for arm, shown in arms.items() if shown["status"] == "active"] == list("abcde")

    period = f"{start}..{datetime.now(UTC).isoformat()}"
    service.train("b")
    assert "the journal has a gap" in service.succeed("model", "rebuild", "--exclude", period, "--yes")
    assert (service.counts("a"), service.counts("b")) == ((1, 1), (1, 1))
    service.succeed("model", "rollback", before, "--yes")
    service.train("a")
    assert (service.counts("a"), service.counts("b")) == ((2, 2), (0, 0))


def test_topics_made_anew_under_a_running_replica_are_one_gap_and_each_event_counts_once(service):
    service.start()
    service.train("a")
    make_anew(service, "journal")
    until(lambda: restore(service.cluster).state.gaps)
    service.train("a")
    assert (service.counts("a"), restore(service.cluster).state.gaps) == ((2, 2), 1)

    service.succeed("arms", "add", "c", "--wait", 60)
    make_anew(service, "arms")
    assert "in effect\n" in service.succeed("arms", "pause", "a", "--wait", 60)
    assert [arm["status"] for arm in service.model()["arms"].values()] == ["paused", "active", "active"]
