"""The last release's replicas, rolled to today's under load, and what that release stored, opened by today's code."""

from contextlib import ExitStack, closing

import pytest

from linucb.kafka.restore import restore
from tests.faults.audit import audit
from tests.faults.caller import Caller
from tests.faults.watching import at_rest, members, taking_input
from tests.support.operating import Operated
from tests.support.oracle import PlainLinUCB, differences, joined
from tests.support.release import release_environment
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(600)

REPLICAS, RATE = 2, 200
SETTINGS = {
    "arms": [f"arm-{number}" for number in range(5)],
    "topics": {"partitions": 4},
    "journal": {"partitions": 4},
    "snapshots": {"interval_seconds": 1, "keep": 1000},
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return release_environment(tmp_path_factory.mktemp("release"))


@pytest.fixture
def operate(broker, tmp_path):
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(closing(Operated(broker, tmp_path, **SETTINGS, **given)))


def start_release(service, release):
    for replica in [service.launch(release) for _ in range(REPLICAS)]:
        replica.ready()
    taking_input(service)


def work_side_by_side(service):
    """Returns once every running replica has partitions, and has since answered contexts and followed the model."""
    replicas = service.running()

    def is_shared(group):
        shares = members(service, group) or []
        return len(shares) == len(replicas) and all(shares)

    def has_grown(name, by):
        before = {replica: replica.metric(name) for replica in replicas}
        return lambda: all(replica.metric(name) >= count + by for replica, count in before.items())

    until(lambda: all(map(is_shared, ["decide", "forward", "join"])))
    for condition in [has_grown("recommendations_total", 100), has_grown("model_version", 10)]:
        until(condition)


def stop_cleanly(replica):
    assert replica.process.poll() is None, replica.logs()[-3:]
    assert replica.stop() == 0
    assert not [entry for entry in replica.logs() if "damaged" in entry["event"]]


def roll(service):
    """As Kubernetes does it: a new replica starts, and then an old one stops."""
    for old in service.running():
        service.start()
        work_side_by_side(service)
        stop_cleanly(old)


def finish(service, caller):
    caller.stop_asking()
    until(caller.is_answered)
    caller.send_clicks_now()
    until(caller.is_done)
    at_rest(service)
    assert not caller.failed_writes


def snapshot_of_now(service):
    version = service.model()["version"]
    return until(lambda: [each.version for each in service.snapshots() if each.version >= version])[0]


def recomputed_from(service, event_ids):
    """The model that these events alone would make, with all the rewards that the journal has for them."""
    plain = PlainLinUCB(6)
    for join in joined(service.read("journal"), 6):
        for event_id, *lesson in join.lessons():
            if event_id in event_ids:
                plain.learn(*lesson)
    return plain


def test_open_windows_a_snapshot_and_exported_files_survive_the_upgrade(operate, release, tmp_path):
    service, model_file, log = operate(), tmp_path / "released.linucb", tmp_path / "released.parquet"
    start_release(service, release)
    with closing(Caller(service, RATE, seed=1, prefix="before-", holds_clicks=True)) as before:
        until(lambda: len(before.events) >= 500)
        before.stop_asking()
        until(before.is_answered)
        at_rest(service)
        released = recomputed_from(service, before.events)
        assert sum(released.clicks.values()) > 0
        snapshot = snapshot_of_now(service)
        service.succeed("model", "export", model_file, env=release)
        service.succeed("log", "export", log, "--open", env=release)

        with closing(Caller(service, RATE, seed=2, prefix="during-", holds_clicks=True)) as during:
            roll(service)
            for caller in (during, before):
                finish(service, caller)

    events = before.events | during.events
    counts, broken = audit(service, events)
    assert not any(broken.values()), broken
    assert counts["only ever refused as expired"] == 0
    clicks = sum(event.has_click for event in events.values())
    assert counts["clicks in time, credited"] >= 0.95 * clicks > 0.1 * len(events), counts

    service.succeed("model", "export", exported := tmp_path / "exported.linucb", "--version", snapshot)
    service.succeed("train", log, "--output", trained := tmp_path / "trained.linucb")
    for file in (model_file, exported, trained):
        successor = operate()
        successor.succeed("model", "import", file, "--yes")
        assert differences(successor.model()["arms"], released) == [], file

    service.succeed("model", "rollback", snapshot, "--yes")
    assert differences(service.model()["arms"], recomputed_from(service, before.events)) == []


def test_windows_close_during_the_roll_and_the_release_can_come_back(operate, release):
    service = operate(rewards={"window_seconds": 3})
    start_release(service, release)
    with closing(Caller(service, RATE, seed=3)) as caller:
        until(lambda: service.metric("pending_impressions") > 2 * RATE)
        roll(service)
        snapshot_of_now(service)
        returned = service.start(release)
        work_side_by_side(service)
        stop_cleanly(returned)
        finish(service, caller)
    until(lambda: service.metric("pending_impressions") == 0)

    counts, broken = audit(service, caller.events)
    assert not any(broken.values()), broken
    assert counts["clicks in time, credited"] > 0


def test_the_release_keeps_working_while_the_default_policy_writes_priors(operate, release):
    service, default = operate(), {"policy": {"alpha": "auto"}}
    old = service.start(release, **default)
    taking_input(service)
    with closing(Caller(service, RATE, seed=4)) as caller:
        new = service.start(**default)
        until(lambda: restore(service.cluster).arms.prior)
        work_side_by_side(service)
        stop_cleanly(old)
        snapshot_of_now(service)
        service.succeed("model", "show", env=release)
        service.start()  # the audit compares scores with the textbook's
        stop_cleanly(new)
        finish(service, caller)

    _, broken = audit(service, caller.events)
    assert not any(broken.values()), broken
