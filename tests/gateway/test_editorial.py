"""Experiments, filters and the editors' catalogue through HTTP, the client and the commands, on one service."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from linucb import Bandit, Client, Refusal
from tests.support.deployment import Deployment, X
from tests.support.gateway import start_gateway
from tests.support.waiting import until

EDITOR = {"Authorization": "Bearer editor"}
SETTINGS = {
    "arms": [],
    "fields": {"user_id": "user.id", "baseline": "page.usual", "where": "page.only"},
    "contexts": {"when": {"type": "page"}},
    "rewards": {"events": [{"when": {"event": "click"}, "event_id": "properties.request"}]},
    "ranking": {"at_most": {"category": 1}},
    "experiment": {"holdout": 1},
    "arm_features": {
        "named": {
            "category": {"type": "category", "values": ["sport", "science"]},
            "price": {"type": "number", "min": 0, "max": 500},
        }
    },
}


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    with closing(Deployment(broker, tmp_path_factory.mktemp("editorial"), **SETTINGS)) as service:
        service.start()
        yield service


@pytest.fixture(scope="module")
def gateway(service):
    with start_gateway(service, editor_token="editor", timeout_ms=60_000) as gateway:
        yield gateway


def run(service, *arguments, status=0):
    done = service.run(*arguments)
    assert done.returncode == status, done.stderr
    return done


def ranking(gateway, **fields):
    answer = gateway.post("/v1/recommend", {"features": X, "count": 9, **fields}).body
    return [slot["arm"] for slot in answer.get("ranking", [])]


def test_a_user_and_a_baseline_reach_the_service_and_the_group_comes_back(service, gateway):
    context = {"features": X, "user_id": 7, "baseline": ["usual"], "candidates": ["other"]}
    answer = gateway.post("/v1/recommend", context).body
    assert (answer["arm"], answer["group"], "fallback" in answer) == ("usual", "holdout", False)
    assert gateway.post("/v1/recommend", context | {"deadline_ms": 1}).body["fallback"]
    assert "group" not in gateway.post("/v1/recommend", context | {"user_id": None, "deadline_ms": 0, "count": 0}).body
    with Client(service.config()) as client:
        assert client.recommend(**context, timeout=60).group == "holdout"
    asked = run(service, "ask", json.dumps(X), "--user-id", "u", "--baseline", "usual", "--timeout", 60)
    assert json.loads(asked.stdout)["group"] == "holdout"


def test_the_clients_rewards_count_beside_reward_events(service, gateway):
    with Client(service.config()) as client:
        first, second, third = (client.recommend(X, candidates=["offer"], timeout=60).event_id for _ in range(3))
        client.reward(first)
        client.send_rewards([{"event_id": second, "reward": -1}])
    assert gateway.post("/v1/rewards", {"event_id": third, "reward": 1, "arm": "offer"}).status == 202
    service.model_when(lambda arms: arms.get("offer", {}).items() >= {"impressions": 2, "clicks": 2}.items())


def test_a_bad_edit_is_refused_at_once(service, gateway):
    for field, value in [("features", {"price": "dear"}), ("features", [1]), ("ends_at", "soon"), ("pin", -1)]:
        status, body, _ = gateway.request("PUT", "/v1/arms/bad", {field: value}, EDITOR)
        assert (status, field in body["error"]["message"]) == (422, True)
    with Client(service.config()) as client, pytest.raises(Refusal, match="later than starts_at"):
        client.set_arm("bad", starts_at="2027-01-02", ends_at="2027-01-01")
    assert b"bad" not in [record.key() for record in service.read("arms")]


def test_a_catalogue_is_edited_filtered_listed_and_made_equal_to_a_file(service, gateway, tmp_path):
    with Client(service.config()) as client:
        client.set_arm("old", features={"category": "sport"}, ends_at=datetime.now(UTC))
        client.set_arm(1, features={"category": "sport", "price": 3}, ends_at="2099-01-01")
    body = {"features": {"category": "science"}, "pin": 2}
    assert gateway.request("PUT", "/v1/arms/2", body, EDITOR).status == 202
    until(lambda: ranking(gateway) == ["1", "2"])
    assert ranking(gateway, where={"category": "science"}) == ["2"]
    asked = run(service, "ask", json.dumps(X), "--where", "category=sport", "--count", 2, "--timeout", 60)
    assert [slot["arm"] for slot in json.loads(asked.stdout)["ranking"]] == ["1"]

    run(service, "arms", "pin", "2", 1, "--wait", 60)
    assert [json.loads(each.value()) for each in service.read("arms") if each.key() == b"2"][-1].items() >= {
        "features": body["features"],
        "pin": 1,
    }.items()
    assert run(service, "arms", "list").stdout.splitlines()[1::2] == [
        "active    2  pinned to slot 1  category=science",
        "2 live (2 active), 1 ended",
    ]
    (file := tmp_path / "arms.json").write_text(run(service, "arms", "list", "--all", "--json").stdout)
    assert run(service, "arms", "import", file, "--sync", "--dry-run").stdout == "3 unchanged\nNothing was sent.\n"

    (file := tmp_path / "arms.csv").write_text("arm,title,category,price\n3,Three,sport,7\n")
    refused = run(service, "arms", "import", file, "--sync", status=1).stderr
    assert all(part in refused for part in ("title", "to retire 2: 1, 2", "--max-retired 2"))
    run(service, "arms", "import", file, "--sync", "--max-retired", 2, "--wait", 60)
    until(lambda: ranking(gateway) == ["3"])

    # The model drops an arm that ended long ago, and then only the topic has its features.
    body = {"features": {"category": "sport"}, "ends_at": "2020-01-01"}
    assert gateway.request("PUT", "/v1/arms/4", body, EDITOR).status == 202
    run(service, "arms", "add", "4", "--ends-at", "none", "--wait", 60)
    run(service, "model", "export", file := tmp_path / "model")
    exported = Bandit.load(file)
    assert sorted(exported.arms) == ["3", "4", "old"]
    assert exported.recommend(X, count=2, at_seconds="2099-01-01").arms[0, 1] is None  # both are sport
