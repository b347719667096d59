"""Retention, damage and the dead-feed guard, on a real broker."""

from contextlib import ExitStack, closing

import orjson
import pytest
from msgspec.structs import replace
from xxhash import xxh3_64_digest

from linucb.core.model import snapshots, updates
from linucb.errors import Failure
from linucb.kafka.restore import restore
from linucb.kafka.snapshot_store import SnapshotStore
from tests.support.deployment import X
from tests.support.operating import Operated
from tests.support.waiting import until


@pytest.fixture
def operate(broker, tmp_path):
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(closing(Operated(broker, tmp_path, **given)))


def snapshotted(service, model):
    until(lambda: any(each.version >= model["version"] for each in service.snapshots()))


def from_a_later_release(value, magic):
    body = magic + b"\x63" + value[len(magic) + 1 : -8]
    return body + xxh3_64_digest(body)


def test_a_service_stopped_for_longer_than_every_retention_starts_with_all_it_had_learned(operate):
    service = operate(snapshots={"interval_seconds": 0.2, "keep": 1, "keep_hourly": 0})
    replica = service.start()
    learned = service.train("a")
    until(lambda: service.cluster.starts(service.topic("updates"), [0])[0] > learned["version"])
    assert replica.stop() == 0
    for role in ("contexts", "rewards", "journal"):
        service.trim(role)

    service.start()
    assert service.model()["arms"] == learned["arms"]
    until(lambda: service.metric("journal_gaps") == 1)
    model = service.train("a")
    assert model["arms"]["a"]["theta"][0] == pytest.approx(2 / 3)
    until(lambda: [each.version >= model["version"] for each in service.snapshots()] == [True])

    refused = service.run("model", "rebuild", "--yes")
    assert (refused.returncode, "would lose all older learning" in refused.stderr) == (1, True)
    accepted = service.succeed("model", "rebuild", "--forget-older", "--dry-run")
    assert "is lost.\nAll arms: 2 -> 1 impressions" in accepted


def test_a_damaged_snapshot_falls_back_to_the_one_before_and_never_to_a_blank_model(operate):
    service = operate(snapshots={"interval_seconds": 0.2, "keep": 2, "keep_hourly": 0})
    replica = service.start()
    for _ in range(2):
        snapshotted(service, learned := service.train("a"))
    until(lambda: len(service.snapshots()) == 2 and service.cluster.starts(service.topic("updates"), [0])[0] > 0)
    assert replica.stop() == 0

    def damage(manifest):
        """Points the manifest at a part that is cut short."""
        data, topic = SnapshotStore(service.cluster).read(manifest).to_bytes(), service.topic("snapshots")
        offset = service.cluster.ends(topic, [manifest.partition])[manifest.partition]
        service.send("snapshots", data[:-1], key=manifest.part_keys[0], partition=manifest.partition)
        SnapshotStore(service.cluster).confirm(replace(manifest, offset=offset))

    newest, older = service.snapshots()
    damage(newest)
    replica = service.start(snapshots={"interval_seconds": 3600})
    assert replica.logs("skipped a damaged snapshot")[0]["version"] == newest.version
    assert service.model()["arms"] == learned["arms"]

    damage(older)
    with pytest.raises(Failure, match="no good snapshot"):
        restore(service.cluster)


def test_a_format_from_a_later_release_stops_a_running_replica_and_a_starting_one(operate):
    service = operate(snapshots={"interval_seconds": 0.2})
    replica = service.start()
    (manifest, *_) = until(service.snapshots)
    service.send("updates", from_a_later_release(updates.FORMAT.encode(updates.Resume()), b"LU"))
    assert replica.process.wait(30) == 1
    assert "this update has format 99" in replica.logs()[-1]["event"]

    service.send("snapshots", from_a_later_release(snapshots.FORMAT.encode(manifest), b"LS"), key="new", partition=0)
    failed = service.run("serve")
    assert failed.returncode == 1
    assert "snapshot manifest has format 99, and this release reads up to 1; upgrade" in failed.stderr


def test_a_dead_reward_feed_pauses_learning_until_a_reward_comes(operate):
    service = operate(rewards={"window_seconds": 3})
    replica = service.start()
    service.train("a")
    for number in range(150):
        context = {"event_id": number, "features": X, "candidates": ["b"]}
        service.producer.produce(service.topic("contexts"), orjson.dumps(context), timestamp=service.context_time())
    until(lambda: replica.metric("learning_paused") == 1)
    assert service.model()["paused"] == "guard"

    service.reward(service.ask(candidates=["b"]))
    until(lambda: replica.metric("learning_paused") == 0)
    assert service.counts("b") == (150, 0)
    service.train("b")
    assert service.counts("b") == (151, 1)
