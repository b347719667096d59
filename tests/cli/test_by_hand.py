"""`ask`, `reward` and `arms`."""

import json
from contextlib import closing

import pytest

from linucb.cli.arms import arms_in
from linucb.errors import Misuse
from linucb.events import Arm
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
    assert "retired  a\n" in output(service, "arms", "list", "--all")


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
        deployment.send("arms", {"arm": arm, "features": [2]}, key=arm, partition=1)
    done = deployment.run("arms", "pause", *"uvwxyz")
    assert "the model has no arm 'u'" in done.stderr
    records = deployment.read("arms")
    assert {record.partition() for record in records} == {1}
    assert json.loads(records[-1].value()) == {"arm": "z", "status": "paused", "features": [2]}


def test_a_file_imported_before_the_first_start_is_the_catalogue(deploy, tmp_path):
    deployment, file = deploy(arms=[]), tmp_path / "stories.csv"
    file.write_text("id,title,status\n007,Spies,\nold,Gone,paused\n")
    assert "once a running service" in output(deployment, "arms", "import", file, "--id-column", "id")
    deployment.start()
    assert [slot["arm"] for slot in deployment.ask(count=5)["ranking"]] == ["007"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ('arm,status,features\n7,,"[0.5, 1]"\né,paused,"[0, 2]"\n', []),
        ("\ufeffStories, May\r\n\r\nStatus; ARM ;features\r\nActive;7;[0.5, 1]\r\n;;\r\nPAUSED;é;[0, 2]\r\n", []),
        ('"arm"\tx\tY\tstatus\ttitle\n7\t0.5\t1\t\tOne\né\t0\t2\tpaused\tTwo', ["x", "y"]),
        ('{"arm": 7, "features": [0.5, 1]}\n\n{"arm": "é", "status": "paused", "features": ["0", 2]}\n', []),
        ('[\n {"arm": 7, "x": 0.5, "y": 1},\n {"arm": "é", "status": "paused", "x": 0, "y": 2}\n]', ["x", "y"]),
    ],
)
def test_a_catalogue_reads_the_same_however_it_was_saved(tmp_path, text, columns):
    (file := tmp_path / "arms").write_bytes(text.encode())
    assert arms_in(file, "arm", columns)[0] == [Arm("7", "active", [0.5, 1]), Arm("é", "paused", [0, 2])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name\na\n", "--id-column"),
        (b"arm\n", "holds no arms"),
        (b"Title\narm,status\na,\nb,asleep\n", "line 4: status.*use active, paused or retired"),
        (b"arm,status\n,paused\n", "line 2: arm is missing"),
        (b"arm,features\na,[1,2]\n", "line 2: 3 cells under 2 columns"),
        (b"arm,features\na,1 2\n", "line 2: features must be a JSON list"),
        (b"arm,features\na,[1e9]\n", r"line 2: features\[0\]"),
        (b'arm\n"a\nb\n', "not CSV"),
        (b'{"arm": "a"}\n{"arm": \n', "line 2: not JSON"),
        ("arm\né".encode("latin-1"), "save it as UTF-8"),
    ],
)
def test_a_bad_catalogue_is_refused_with_its_line_and_cause(tmp_path, content, message):
    (file := tmp_path / "arms").write_bytes(content)
    with pytest.raises(Misuse, match=message):
        arms_in(file, "arm", [])
