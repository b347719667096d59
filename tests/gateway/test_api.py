"""The API in front of a running replica, whose events have a shape of their own."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.deployment import Deployment, X
from tests.support.gateway import start_gateway

FIELDS = {"event_id": "request.id", "features": "user", "reward_event_id": "for", "reward": "payload.clicked"}
TOKEN, EDITOR_TOKEN = "caller-secret", "editor-secret"
EDITOR = {"Authorization": f"Bearer {EDITOR_TOKEN}"}


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    with closing(Deployment(broker, tmp_path_factory.mktemp("api"), fields=FIELDS, rewards={"max": 5})) as service:
        service.start()
        yield service


@pytest.fixture(scope="module")
def gateway(service):
    with start_gateway(service, token=TOKEN, editor_token=EDITOR_TOKEN, timeout_ms=60_000) as gateway:
        yield gateway


def rewarded(service):
    return [json.loads(message.value())["for"] for message in service.read("rewards")]


def test_a_click_on_a_ranking_is_in_kafka_when_acknowledged_and_is_learned(service, gateway):
    context = {"features": X, "candidates": ["r1", "r2", 3], "exclude": ["r1"], "count": 2, "baseline": ["unused"]}
    status, answer, _ = gateway.post("/v1/recommend", context)
    assert (status, {slot["arm"] for slot in answer["ranking"]}, "fallback" in answer) == (200, {"r2", "3"}, False)
    reply = gateway.post("/v1/rewards", {"event_id": answer["event_id"], "reward": 5, "arm": 3})
    assert reply[:2] == (202, {"accepted": 1})
    assert answer["event_id"] in rewarded(service)
    arms = service.model_when(lambda arms: arms.get("3", {}).get("clicks"))["arms"]
    assert (arms["r2"]["impressions"], arms["r2"]["clicks"]) == (1, 0)


def test_fields_that_no_setting_needs_may_hold_anything_and_stay_out_of_kafka(service, gateway):
    context = {"event_id": "own", "features": X, "user_id": {"name": "n"}, "where": "home", "baseline": "b"}
    assert gateway.post("/v1/recommend", context).status == 200
    (sent,) = [json.loads(each.value()) for each in service.read("contexts") if b'"own"' in each.value()]
    assert sent.keys() == {"request", "user", "deadline_ms"}


def test_a_refusal_is_422_even_with_a_baseline(gateway):
    status, body, _ = gateway.post("/v1/recommend", {"event_id": 7, "features": [1], "baseline": "a"})
    assert (status, body["event_id"], body["error"]["code"]) == (422, "7", "wrong_dimension")


@pytest.mark.parametrize(
    ("body", "code", "named"),
    [
        (b"{", "invalid_json", "JSON"),
        (b'{"event_id": "\xff"}', "invalid_json", "UTF-8"),
        (b'{"features": {"a": ' + b"[" * 5000 + b"]" * 5000 + b"}}", "too_large", "nested"),
        ({"features": {"a": json.loads("[" * 600 + "]" * 600)}}, "too_large", "nested"),
        ({"features": X, "count": 101}, "invalid_field", "count"),
        ({"features": X, "timeout_ms": 0}, "invalid_field", "timeout_ms"),
        ({"features": X, "event_id": 10**300}, "invalid_field", "event_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_context_is_refused_by_its_field(gateway, body, code, named):
    status, reply, _ = gateway.post("/v1/recommend", body)
    assert (status, reply["error"]["code"]) == (422, code)
    assert named in reply["error"]["message"]


@pytest.mark.parametrize("bad", [{"reward": 5.5}, {"reward": -0.5}, {"reward": None}, {}, {"reward": 1, "arm": ""}])
def test_one_invalid_reward_keeps_the_whole_list_from_being_sent(service, gateway, bad):
    reply = gateway.post("/v1/rewards", [{"event_id": "unsent", "reward": 1}, {"event_id": "unsent"} | bad])
    assert reply.status == 422
    assert gateway.post("/v1/rewards", [{"event_id": "sent", "reward": each} for each in (-1, False)]).status == 202
    assert "unsent" not in rewarded(service)


def test_a_deeply_nested_field_of_a_reward_is_ignored_or_refused(gateway):
    bodies = (b'{"event_id": "deep", "reward": 1, "fallback": %b}' % (b"[" * n + b"]" * n) for n in range(960, 1000))
    assert {gateway.post("/v1/rewards", body).status for body in bodies} <= {202, 422}


def test_an_editor_adds_and_pauses_an_arm_whose_id_needs_escaping(service, gateway):
    path = "/v1/arms/caf%C3%A9%2F1"
    assert gateway.request("PUT", path, {"features": [0.5]}, EDITOR).status == 202
    assert gateway.request("PUT", path, {"arm": "café/1", "status": "paused"}, EDITOR).status == 202
    for wrong_path, body in [(path, {"arm": "other"}), ("/v1/arms/%FF", {}), ("/v1/arms/", {})]:
        assert gateway.request("PUT", wrong_path, body, EDITOR).status == 422
    arms = service.model_when(lambda arms: arms.get("café/1", {}).get("status") == "paused")["arms"]
    assert arms["café/1"]["features"] == [0.5]


def test_each_token_opens_only_its_own_endpoints_and_none_is_shown(gateway):
    for header in ("", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", EDITOR["Authorization"]):
        for path in ("/v1/recommend", "/v1/rewards"):
            reply = gateway.post(path, {}, {"Authorization": header})
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert gateway.request("PUT", "/v1/arms/a", {}).status == 403
    assert gateway.request("PUT", "/v1/arms/a", {}, {"Authorization": ""}).status == 401
    assert "secret" not in f"{gateway.logs()}{gateway.get('/metrics')}{gateway.get('/openapi.json')}"


def test_trace_headers_reach_kafka_and_no_others_do(service, gateway):
    headers = {"Traceparent": "00-ab-cd-01", "X-Request-Id": "r", "Cookie": "c", "kafka_replyTopic": "elsewhere"}
    assert gateway.post("/v1/recommend", {"event_id": "traced", "features": X}, headers).status == 200
    assert gateway.post("/v1/rewards", {"event_id": "traced", "reward": 0}, headers).status == 202
    traced = [("traceparent", b"00-ab-cd-01"), ("x-request-id", b"r")]
    context, reward = ([m for m in service.read(role) if b'"traced"' in m.value()] for role in ("contexts", "rewards"))
    assert context[0].headers()[1:] == reward[0].headers() == service.answers()["traced"][0].headers() == traced


def test_metrics_label_routes_and_never_what_a_caller_wrote(gateway):
    assert gateway.get("/made-up")[0] == 404
    assert gateway.request("DELETE", "/v1/arms/made-up", None).headers["Allow"] == "PUT"
    assert gateway.metric("gateway_requests_total", path="other", status="404") == 1
    assert gateway.metric("gateway_requests_total", path="/v1/arms/{id}", status="405") == 1
    assert "made-up" not in gateway.get("/metrics")[1]


def test_the_api_keeps_to_its_openapi_document(deploy, tmp_path):
    """The service may refuse a context that fits the schema, such as one with no arm left, so 422 is allowed."""
    service = deploy()
    service.start()
    (tmp_path / "schemathesis.toml").write_text(
        f'headers = {{ Authorization = "Bearer {TOKEN}" }}\n'
        '[checks.positive_data_acceptance]\nexpected-statuses = ["2xx"]\n'
        '[[operations]]\ninclude-operation-id = "recommend"\n'
        'checks.positive_data_acceptance.expected-statuses = ["200", "422", "504"]\n'
        'checks.not_a_server_error.expected-statuses = ["2xx", "4xx", "504"]\n'
        '[[operations]]\ninclude-operation-id = "setArm"\n'
        f'headers = {{ Authorization = "Bearer {EDITOR_TOKEN}" }}\n'
        'checks.positive_data_acceptance.expected-statuses = ["202", "422"]\n'
    )
    with start_gateway(service, token=TOKEN, editor_token=EDITOR_TOKEN, timeout_ms=60_000) as gateway:
        options = ["--seed=1", "--max-examples=25", "--checks=all", "--phases=examples,coverage,fuzzing"]
        options += ["--suppress-health-check=all", "--request-timeout=90", "--generation-database=none"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{gateway.url}/openapi.json", *options]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
        for path, status in [("/v1/recommend", "200"), ("/v1/rewards", "202"), ("/v1/arms/{id}", "202")]:
            assert gateway.metric("gateway_requests_total", path=path, status=status) > 0
