import json
import time
from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import Message, TopicPartition

from linucb.registry import schemas
from linucb.replica.decide import delay as delaying
from linucb.settings.service import Settings
from linucb.telemetry.health import Health
from linucb.telemetry.metrics import Metrics
from tests.support.registry import AVRO_REWARD, ProtobufReward
from tests.support.waiting import until


class Input:
    """Feeds records to a Delay as a consumer does, and keeps what comes out."""

    def __init__(self, registry):
        self.registry = delaying.open_registry(Settings(schema_registry={"url": registry.url}))
        self.health, self.metrics, self.consumer = Health().new_run("starting"), Metrics(), Mock()
        self.health.set_ready("start")
        self.delay = delaying.Delay(self.registry, "rewards", self.health, self.metrics)
        self.read, self.refused, self._offset = [], [], 0
        writers = registry.avro(AVRO_REWARD), registry.protobuf(ProtobufReward)
        for write in writers:
            write({"event_id": "registers the schema", "reward": 1})
        self.avro, self.protobuf = (
            lambda name, write=write: write({"event_id": name, "reward": 1}) for write in writers
        )

    def turn(self, *values, partition=0):
        records = [Message("t", partition, self._offset + nth, value=value) for nth, value in enumerate(values)]
        self._offset += len(values)
        texts, refusals = self.delay.values_of(self.delay.admit(records, self.consumer))
        self.read += [json.loads(text)["event_id"] for text in texts if text]
        self.refused += [refusal.code for refusal in refusals.values()]
        return self

    @property
    def delayed(self):
        return self.metrics.registry.get_sample_value("linucb_delayed_records")

    def close(self):
        self.registry.schemas.close()


@pytest.fixture
def feed(registry, monkeypatch):
    monkeypatch.setattr(schemas, "RETRY_SECONDS", 0.01)
    with closing(Input(registry)) as feed:
        yield feed


def test_an_outage_delays_only_the_records_whose_schema_is_missing(registry, feed, monkeypatch):
    monkeypatch.setattr(delaying, "UNREADY_AFTER_SECONDS", 0)
    feed.turn(feed.avro("first"))
    until(lambda: feed.turn().read)
    registry.outage, asked = 503, len(registry.requests)

    feed.turn(feed.avro("known"), feed.protobuf("new"), b'{"event_id": "plain"}', feed.protobuf("newer"))
    until(lambda: feed.turn() and len(registry.requests) > asked + 2)
    assert (feed.read, feed.refused, feed.delayed) == (["first", "known", "plain"], [], 2)
    assert feed.delay.first_offsets() == {("t", 0): 2}
    assert "schema registry" in feed.health.why_unready

    registry.outage = None
    until(lambda: not feed.turn().delayed)
    assert feed.read[3:] == ["new", "newer"]
    assert (feed.delay.first_offsets(), feed.health.why_unready) == ({}, None)


def test_a_forbidden_schema_holds_up_no_other(registry, feed):
    registry.forbidden = {"/schemas/ids/1"}
    until(lambda: feed.turn(feed.avro("forbidden"), feed.avro("forbidden"), feed.protobuf("allowed")).read)
    assert (set(feed.read), feed.refused) == ({"allowed"}, [])


def test_a_full_delay_pauses_its_partitions_and_a_revoked_one_is_forgotten(registry, feed, monkeypatch):
    monkeypatch.setattr(delaying, "MOST_BYTES", 5000)
    registry.outage = 500
    feed.turn(feed.avro("stays"), partition=1).turn(b'{"event_id": "plain"}', partition=2)
    feed.consumer.pause.assert_not_called()
    feed.turn(*[feed.avro("leaves")] * 10)
    assert sorted(feed.consumer.pause.call_args.args[0]) == [TopicPartition("t", 0), TopicPartition("t", 1)]

    feed.delay.drop([("t", 0)], feed.consumer)
    assert sorted(feed.consumer.resume.call_args.args[0]) == [TopicPartition("t", 0), TopicPartition("t", 1)]
    assert (feed.delayed, feed.delay.first_offsets()) == (1, {("t", 1): 0})
    registry.outage = None
    until(lambda: not feed.turn().delayed)
    assert feed.read == ["plain", "stays"]


def test_unknown_ids_are_refused_at_a_gentle_pace_and_after_real_ones(registry, feed):
    unknown, started = [(100 + number).to_bytes(5) + b"abc" for number in range(1000)], time.monotonic()
    registry.requests.clear()
    feed.turn(*unknown, feed.avro("real"), feed.avro("real"))
    until(lambda: len(feed.turn().refused) >= 5)
    assert (feed.read, set(feed.refused)) == (["real", "real"], {"unknown_schema"})
    assert len(registry.requests) <= 2 + 20 * (time.monotonic() - started)


def test_an_unknown_id_is_remembered_and_later_asked_for_again(registry, feed, monkeypatch):
    monkeypatch.setattr(schemas, "_REFUSED_SECONDS", 3600)
    value = (3).to_bytes(5) + b'{"event_id": "early"}'
    feed.turn(value)
    until(lambda: feed.turn().refused)
    assert len(feed.turn(*[value] * 100).refused) == 101
    assert registry.requests.count("/schemas/ids/3") == 1

    registry.schemas.append({"schema": "{}", "schemaType": "JSON"})
    monkeypatch.setattr(schemas, "time", Mock(monotonic=lambda: time.monotonic() + 3601))
    feed.turn(value)
    assert until(lambda: feed.turn().read) == ["early"]
