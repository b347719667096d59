"""The commands that undo mistakes, on a real broker while a replica serves."""

import re
import time
from contextlib import closing
from datetime import UTC, datetime

import orjson
import pytest

from linucb import Bandit
from linucb.admin.arms import is_taken_in
from linucb.bandit.model.file import ModelFile
from linucb.cli.model import period_from
from linucb.core.model.model import Model
from linucb.errors import Misuse
from linucb.kafka.consumer import group_of
from linucb.kafka.restore import restore
from linucb.settings.policy import Policy
from tests.support.deployment import X
from tests.support.operating import Operated
from tests.support.waiting import until

NAMED = {"age": {"type": "number", "min": 0, "max": 100}, "device": {"type": "category", "values": ["ios", "web"]}}


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    """Shared, so each test trains arms of its own."""
    snapshots = {"interval_seconds": 0.3, "keep": 1000}
    with closing(Operated(broker, tmp_path_factory.mktemp("replace"), snapshots=snapshots)) as service:
        service.start()
        yield service


@pytest.fixture
def unstarted(broker, tmp_path):
    with closing(Operated(broker, tmp_path)) as service:
        yield service


def now():
    return datetime.fromtimestamp(time.time() + 0.001, UTC).isoformat()


def undo(service, output):
    service.succeed(*re.search(r"To undo: linucb (.*)", output)[1].split(), "--yes")


def test_an_export_imported_under_another_name_goes_on_as_an_unbroken_run(service, unstarted, tmp_path):
    service.train("a")
    service.succeed("model", "export", tmp_path / "model")

    planned = unstarted.succeed("model", "import", tmp_path / "model", "--dry-run")
    assert "a: 0 -> 1 impressions, 0 -> 1 clicks" in planned
    assert not [topic for topic in unstarted.admin.list_topics(timeout=10).topics if unstarted.name in topic]

    unstarted.succeed("model", "import", tmp_path / "model", "--yes")
    unstarted.start()
    answer = unstarted.ask()
    assert (answer["arm"], round(answer["score"], 4)) == ("a", 1.2071)
    unstarted.reward(answer)
    imported = unstarted.model_when(lambda arms: arms["a"]["clicks"] == 2)
    assert imported["arms"]["a"]["theta"] == service.train("a")["arms"]["a"]["theta"]


def test_a_rollback_asks_first_reaches_the_replica_and_can_be_undone(service):
    good = service.train("rolled")["version"]
    service.train("rolled")

    declined = service.run("model", "rollback", good, input="n\n")
    assert declined.returncode == 1
    assert "rolled: 2 -> 1 impressions, 2 -> 1 clicks" in declined.stdout
    assert service.counts("rolled") == (2, 2)

    output = service.succeed("model", "rollback", good, input="y\n")
    service.model_when(lambda arms: arms["rolled"]["clicks"] == 1)
    assert service.ask(candidates=["rolled"])["score"] == pytest.approx(1.2071, abs=1e-4)
    until(lambda: service.counts("rolled") == (2, 1))
    undo(service, output)
    assert service.counts("rolled") == (2, 2)


def test_a_rollback_keeps_the_clicks_of_the_impressions_that_were_open(service):
    early, late = (service.ask(candidates=["open"]) for _ in range(2))
    good = service.model_when(lambda arms: arms.get("open", {}).get("impressions") == 2)["version"]
    undone = service.ask(candidates=["open"])
    service.reward(early)
    until(lambda: service.counts("open") == (3, 1))

    service.succeed("model", "rollback", good, "--yes")
    assert service.counts("open") == (2, 1)
    credited = service.metric("rewards_total", outcome="credited")
    service.reward(undone), service.reward(late)
    until(lambda: service.metric("rewards_total", outcome="credited") >= credited + 2 and service.counts("open")[1] > 1)
    assert service.counts("open") == (2, 2)


def test_one_command_brings_back_300_arms_that_were_retired_by_mistake(service, tmp_path):
    ids = [f"mistake-{number}" for number in range(300)]
    rows = [{"arm": arm, "status": "paused" if nth else "active", "features": [nth, 1]} for nth, arm in enumerate(ids)]
    (file := tmp_path / "arms.json").write_bytes(orjson.dumps(rows))
    service.succeed("arms", "import", file, "--wait", 60)
    service.train("mistaken candidate")
    good = service.train(ids[0])
    service.succeed("arms", "retire", *ids, "mistaken candidate", "--wait", 60)
    plain = service.succeed("model", "rollback", good["version"], "--dry-run")
    assert "301 arms were retired since, and stay empty. Add --catalogue" in plain

    output = service.succeed("model", "rollback", good["version"], "--catalogue", "--yes")
    ends = service.cluster.ends(service.topic("arms"))
    assert is_taken_in(service.cluster, restore(service.cluster), ends, 60)
    assert service.model()["arms"] == good["arms"]
    latest = {record.key().decode(): orjson.loads(record.value()) for record in service.read("arms")}
    cleared = dict.fromkeys(["starts_at", "ends_at", "pin"])
    assert [{"status": "active", **latest[arm]} for arm in ids] == [row | cleared for row in rows]
    undo(service, output)
    assert service.model()["arms"][ids[0]]["status"] == "retired"


@pytest.mark.parametrize("has_bookmarks", [True, False])
def test_a_new_name_on_the_same_topics_carries_on_where_the_export_stood(unstarted, broker, tmp_path, has_bookmarks):
    old, file = unstarted, tmp_path / "model"
    orders = f"{old.topic('rewards')}.orders"
    rewards = {"max": 9, "events": [{"topic": orders, "value": "price"}]}
    old.settings["rewards"] = old.settings.get("rewards", {}) | rewards
    old.create("rewards.orders", 1)
    replica = old.start()
    old.send("rewards.orders", {"event_id": "waiting", "price": 9})  # read again, it would outrank the later one
    until(lambda: old.cluster.committed(group_of(old.cluster.settings.inputs[-1]), orders, [0]))
    old.train("a")
    assert replica.stop() == 0
    old.succeed("model", "export", file)
    if not has_bookmarks:
        model = Model.from_file(ModelFile.from_bytes(file.read_bytes()))
        model.state.bookmarks.clear()
        file.write_bytes(model.to_file(Policy()).to_bytes())
    old.send("contexts", {"event_id": "waiting", "features": X, "candidates": ["b"]})

    topics = {role: old.topic(role) for role in ("contexts", "rewards", "recommendations")}
    with closing(Operated(broker, tmp_path, topics=topics, rewards=rewards)) as new:
        new.succeed("model", "import", file, "--yes")
        new.start()
        new.answer("waiting")
        old.send("rewards.orders", {"event_id": "waiting", "price": 2})
        until(lambda: new.counts("b") == (1, 1))
        assert new.model()["arms"]["b"]["mean_reward"] == 2
        assert (new.counts("a"), [len(each) for each in new.answers().values()]) == ((1, 1), [1, 1])


def test_the_undo_of_a_wrong_import_leaves_none_of_its_arms_on_offer(service, tmp_path):
    before, wrong = service.train("imported")["arms"], Bandit(arms=["stranger"], dimension=6)
    wrong.learn([X], ["stranger"], [1])
    wrong.save(tmp_path / "model")

    output = service.succeed("model", "import", tmp_path / "model", "--yes")
    assert (service.counts("stranger"), service.counts("imported")) == ((1, 1), (0, 0))
    assert "New arms outside the catalogue" in output
    undo(service, output)
    after = service.model_when(lambda arms: arms["imported"]["clicks"])["arms"]
    assert (after.pop("stranger")["status"], after["imported"]) == ("unlisted", before["imported"])


def test_a_listed_snapshot_is_exported_as_it_was(service, tmp_path):
    version = service.train("listed")["version"]
    until(lambda: service.snapshots() and service.snapshots()[0].version >= version)
    newest = orjson.loads(service.succeed("snapshots", "--json"))[0]
    service.train("listed")

    service.succeed("model", "export", tmp_path / "model", "--version", newest["version"])
    assert Bandit.load(tmp_path / "model").recommend([X], candidates=["listed"]).scores[0] == pytest.approx(
        1.2071, 1e-4
    )
    assert re.search(rf"{newest['version']} +20\S+Z +periodic", service.succeed("snapshots"))


def test_a_version_that_never_was_is_refused(service):
    refused = service.run("model", "rollback", 10**9, "--yes")
    assert (refused.returncode, "there is no version 1000000000" in refused.stderr) == (1, True)


def test_a_rebuild_leaves_out_the_bad_period_and_announces_what_it_undoes(service):
    service.train("rebuilt")
    start = now()
    bad = service.ask(candidates=["rebuilt"])
    period = f"{start}..{now()}"
    service.reward(bad)
    until(lambda: service.counts("rebuilt") == (2, 2))
    service.train("rebuilt")

    output = service.succeed("model", "rebuild", "--exclude", period, "--yes")
    assert "Left out: 1 impressions" in output
    assert "Warning" not in output
    assert service.counts("rebuilt") == (2, 2)
    assert service.train("rebuilt")["arms"]["rebuilt"]["theta"][0] == pytest.approx(3 / 4)

    again = service.succeed("model", "rebuild", "--exclude", period, "--dry-run")
    version = re.search(r"Replaced at version (\d+)", output)[1]
    assert f"undoes the rollback, import or rebuild at version {version}," in again
    undo(service, output)
    assert service.counts("rebuilt") == (3, 3)


def test_a_rebuild_of_a_period_without_impressions_is_refused(service):
    refused = service.run("model", "rebuild", "--exclude", "2001-01-01..2001-01-02", "--yes")
    assert (refused.returncode, "time zone" in refused.stderr) == (1, True)


def test_nothing_is_learned_between_pause_and_resume(service):
    service.succeed("learning", "pause")
    until(lambda: service.metric("learning_paused") == 1)
    credited = service.metric("rewards_total", outcome="credited")
    service.reward(service.ask(candidates=["paused"]))
    until(lambda: service.metric("rewards_total", outcome="credited") > credited)
    assert (service.counts("paused"), service.model()["paused"]) == ((0, 0), "hand")

    service.succeed("learning", "resume")
    until(lambda: service.metric("learning_paused") == 0)
    service.train("paused")
    assert service.counts("paused") == (1, 1)


def test_a_list_of_another_dimension_and_a_damaged_file_are_refused(unstarted, tmp_path):
    Bandit(arms=["a"], dimension=5).save(file := tmp_path / "model")
    refused = unstarted.run("model", "import", file, "--yes")
    assert refused.returncode == 1
    assert "it has {'dimension': 5} and the settings have {'dimension': 6}" in refused.stderr

    file.write_bytes(file.read_bytes()[:-1])
    refused = unstarted.run("model", "import", file, "--yes")
    assert (refused.returncode, "damaged model file" in refused.stderr) == (1, True)


def test_named_features_are_carried_over_by_name(broker, tmp_path):
    contexts, rewards = [{"age": 30, "device": "ios"}, {"age": 70, "device": "web"}], [1, 0]
    new = {"device": NAMED["device"], "basket": {"type": "number", "min": 0, "max": 9}}
    old, plain = Bandit(arms=["x"], named=NAMED), Bandit(arms=["x"], named={"device": NAMED["device"]}, l2=1)
    for bandit in (old, plain):
        bandit.learn(contexts, ["x", "x"], rewards)
    old.save(tmp_path / "model")

    with closing(Operated(broker, tmp_path, features={"named": new})) as service:
        output = service.succeed("model", "import", tmp_path / "model", "--yes")
        model = service.model()
    assert re.search(r"Dropped.*age.*\nNew.*basket", output)
    assert model["arms"]["x"]["status"] == "active"
    kept = [w for name, w in zip(model["columns"], model["arms"]["x"]["theta"], strict=True) if "basket" not in name]
    assert kept == pytest.approx(plain.theta("x"))


@pytest.mark.parametrize(
    "text",
    ["1970-01-01T01:00..1970-01-01T02:00", "1970-01-01 03:00+02:00 .. 1970-01-01t02:00z", "19700101T01..19700101T02"],
)
def test_a_period_is_in_utc_unless_it_names_a_zone(text):
    assert period_from(text) == (3_600_000, 7_200_000)


@pytest.mark.parametrize("text", ["2026-03-01", "14:00..15:00", "2026-03-02..2026-03-01", "03/01/2026..03/02/2026"])
def test_a_period_that_is_unclear_or_backwards_is_misuse(text):
    with pytest.raises(Misuse, match="--exclude"):
        period_from(text)
