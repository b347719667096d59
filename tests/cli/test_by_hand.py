"""`ask`, `reward` and `arms`."""

import json
from contextlib import closing

import pytest

from tests.support.deployment import Deployment, X


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    fields = {"event_id": "request.id", "reward": "clicked"}
    with closing(Deployment(broker, tmp_path_factory.mktemp("hand"), fields=fields)) as service:
        service.create("arms", 3, {"cleanup.policy": "compact"})
        service.start()
        yield service


def output(service, *arguments):
    done = service.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_answer_can_be_clicked_or_cancelled_by_hand(service):
    answer = json.loads(output(service, "ask", X, "--candidate", "p", "--candidate", "q", "--count", 2, "--explain"))
    assert {slot["arm"] for slot in answer["ranking"]} == {each["arm"] for each in answer["explanation"]} == {"p", "q"}
    output(service, "reward", answer["event_id"], "--arm", "p")
    sent = json.loads(output(service, "reward", answer["event_id"], -1, "--arm", "q"))
    assert sent == {"request": {"id": answer["event_id"]}, "clicked": -1, "arm": "q"}
    service.model_when(lambda arms: arms.get("p", {}).get("clicks") == 1 and arms["q"]["impressions"] == 0)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["ask", "[1, 2]"], 1, "refused as wrong_dimension: features has 2 values"),
        (["ask", "1,2"], 2, "features must be JSON"),
        (["ask", X, "--where", "sport"], 2, "expected NAME=VALUE"),
        (["arms", "add", "a", "--ends-at", "soon"], 2, "ends_at is 'soon'"),
        (["arms", "pin", "stranger"], 1, "the catalogue has no arm 'stranger'"),
        (["reward", "e", 5], 2, "rewards.max"),
    ],
)
def test_bad_input_ends_with_its_cause(service, arguments, status, message):
    done = service.run(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_edits_are_in_effect_when_the_command_ends(service):
    assert output(service, "arms", "add", "c", "d", "--features", "[0.3, 0.7]", "--wait", 60) == "2 active: in effect\n"
    output(service, "arms", "pause", "c", "--wait", 60)
    output(service, "arms", "retire", "a", "--wait", 60)
    assert json.loads(output(service, "arms", "list", "--json")) == [
        {"arm": "b", "status": "active"},
        {"arm": "c", "status": "paused", "features": [0.3, 0.7]},
        {"arm": "d", "status": "active", "features": [0.3, 0.7]},
    ]
    assert "retired   a\n" in output(service, "arms", "list", "--all")


def test_what_a_file_leaves_out_stays_as_it_is(service, tmp_path):
    file = tmp_path / "arms.csv"
    file.write_text('arm,status,features\nk,paused,"[1, 2]"\nl,paused,"[1, 2]"\nm,retired,\nn,paused,\n')
    output(service, "arms", "import", file, "--wait", 0)
    file.write_text('arm,status,features\nk,,\nl,,"[3, 4]"\nm,,\nn,active,\no,,\n')
    assert output(service, "arms", "import", file, "--wait", 60) == "2 active, 2 paused, 1 retired: in effect\n"
    arms = service.model()["arms"]
    assert [arms[arm]["status"] for arm in "klmno"] == ["paused", "paused", "retired", "active", "active"]
    assert [arms[arm]["features"] for arm in "kl"] == [[1, 2], [3, 4]]


def test_an_edit_follows_the_arms_earlier_records_and_keeps_its_features_through_compaction(deploy):
    deployment = deploy()
    deployment.create("arms", 3, {"cleanup.policy": "compact"})
    for arm in "uvwxyz":
        deployment.send("arms", {"arm": arm, "features": [2], "pin": 3}, key=arm, partition=1)
    done = deployment.run("arms", "pause", *"uvwxyz")
    assert "the model has no arm 'u'" in done.stderr
    records = deployment.read("arms")
    assert {record.partition() for record in records} == {1}
    assert json.loads(records[-1].value()) == {"arm": "z", "status": "paused", "features": [2], "pin": 3}


def test_a_file_imported_before_the_first_start_is_the_catalogue(deploy, tmp_path):
    deployment, file = deploy(arms=[]), tmp_path / "stories.csv"
    file.write_text("id,title,price,status\n007,Spies,129,\nold,Gone,1,paused\n")
    done = deployment.run("arms", "import", file, "--id-column", "id", "--feature", "price")
    assert "once a running service" in done.stdout
    assert "features[0] of arm '007' is 129" in done.stderr
    deployment.start()
    assert [slot["arm"] for slot in deployment.ask(count=5)["ranking"]] == ["007"]
