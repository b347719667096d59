"""What a gateway does when no answer comes: with no replica, with no Kafka, and as it stops."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.broker import free_port
from tests.support.deployment import Deployment, X
from tests.support.gateway import Gateway, start_gateway
from tests.support.waiting import until

PATIENT = {"features": X, "timeout_ms": 60_000}


@pytest.fixture(scope="module")
def unserved(broker, tmp_path_factory):
    with closing(Deployment(broker, tmp_path_factory.mktemp("fallback"), rewards={"default": 1})) as deployment:
        for role in ("contexts", "rewards", "recommendations"):
            deployment.create(role, 2)
        yield deployment


@pytest.fixture(scope="module")
def gateway(unserved):
    with start_gateway(unserved, timeout_ms=20, max_requests=2) as gateway:
        yield gateway


def sent(deployment, role, event_id):
    """Waits for the first event with this id."""

    def find():
        return [event for each in deployment.read(role) if (event := json.loads(each.value()))["event_id"] == event_id]

    return until(find)[0]


def wait_for_answer(gateway, deployment, event_id):
    """An open connection whose request has reached Kafka."""
    body, connection = json.dumps(PATIENT | {"event_id": event_id}).encode(), gateway.connect()
    connection.sendall(
        b"POST /v1/recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body) + body
    )
    sent(deployment, "contexts", event_id)
    return connection


def test_a_timeout_is_504_and_sends_minus_one(unserved, gateway):
    status, body, _ = gateway.post("/v1/recommend", {"features": X})
    assert (status, body["error"]["code"]) == (504, "timeout")
    assert sent(unserved, "rewards", body["event_id"]) == {"event_id": body["event_id"], "reward": -1}


def test_a_baseline_honours_count_and_exclude(gateway):
    context = {"event_id": "b", "features": X, "baseline": ["x", 7, "7", "y", "z"], "exclude": ["x"], "count": 2}
    fallback = {"event_id": "b", "arm": "7", "ranking": [{"arm": "7"}, {"arm": "y"}], "fallback": True}
    assert gateway.post("/v1/recommend", context)[:2] == (200, fallback)
    assert gateway.post("/v1/recommend", {"baseline": "x", "deadline_ms": 1}).body["ranking"] == [{"arm": "x"}]
    assert gateway.post("/v1/recommend", {"baseline": ["x"], "exclude": ["x"]}).status == 504


def test_a_click_on_a_fallback_teaches_nothing_though_the_bandit_had_answered(deploy):
    """The replica answers in time, on a topic that this gateway does not read."""
    service = deploy()
    service.start()
    service.create("unread", 1)
    settings = service.settings | {"topics": {"recommendations": service.topic("unread")}}
    with Gateway(settings, service.folder) as gateway:
        gateway.ready()

        def answered_fallback():
            reply = gateway.post("/v1/recommend", {"features": X, "baseline": "shown", "timeout_ms": 500}).body
            return "arm" in service.answer(reply["event_id"]) and reply

        fallback = until(answered_fallback)
        assert gateway.post("/v1/rewards", {"event_id": fallback["event_id"], "reward": 1}).status == 202
        until(lambda: service.metric("rewards_total", outcome="cancelled"))
        until(
            lambda: (
                service.metric("rewards_total", outcome="void") + service.metric("rewards_total", outcome="credited")
            )
        )
    arms = service.train("last")["arms"]
    assert [(arms[arm]["impressions"], arms[arm]["clicks"]) for arm in "ab"] == [(0, 0), (0, 0)]


def test_at_the_bound_requests_get_their_baseline_or_429_and_a_hang_up_sends_minus_one(unserved, gateway):
    with wait_for_answer(gateway, unserved, "first"):
        assert gateway.post("/v1/recommend", {"event_id": "first"}).status == 409
        with wait_for_answer(gateway, unserved, "second"):
            reply = gateway.post("/v1/recommend", PATIENT)
            assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
            assert gateway.post("/v1/recommend", PATIENT | {"baseline": "x"}).body["fallback"]
            assert gateway.post("/v1/rewards", {"event_id": "by-default"}).status == 202
    until(lambda: gateway.metric("gateway_requests_total", status="499") == 2, seconds=30)
    assert [sent(unserved, "rewards", each)["reward"] for each in ("first", "second", "by-default")] == [-1, -1, 1]
    assert gateway.metric("gateway_waiting_requests") == 0
    assert gateway.metric("gateway_fallbacks_total", cause="overloaded") == 1


def test_sigterm_lets_an_open_request_finish_and_sends_its_minus_one(unserved):
    with start_gateway(unserved) as gateway, ThreadPoolExecutor() as pool:
        asked = pool.submit(gateway.post, "/v1/recommend", {"event_id": "open", "baseline": "x", "timeout_ms": 2500})
        until(lambda: asked.done() or gateway.metric("gateway_waiting_requests"))
        assert gateway.stop(signal.SIGTERM) == 0
        assert asked.result().body["fallback"]
    assert sent(unserved, "rewards", "open") == {"event_id": "open", "reward": -1, "fallback": True}


def test_without_kafka_it_starts_serves_baselines_and_acknowledges_no_reward(tmp_path):
    kafka = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    with Gateway({"kafka": kafka}, tmp_path, timeout_ms=20) as gateway:
        assert (gateway.get("/livez")[0], gateway.get("/readyz")[0]) == (200, 503)
        assert gateway.post("/v1/recommend", {"features": X, "baseline": ["x"]}).body["arm"] == "x"
        assert gateway.post("/v1/recommend", {"features": X}).status == 504
        assert gateway.post("/v1/rewards", {"event_id": "e", "reward": 1}).status == 503
