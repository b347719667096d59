"""Who may call a gateway, and how much of it one caller can hold. None of this needs Kafka."""

import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from linucb.errors import Misuse
from linucb.gateway.access import Access
from linucb.gateway.messages import HttpError
from linucb.settings.loading import load_settings
from tests.support.broker import free_port
from tests.support.gateway import Gateway
from tests.support.waiting import until

POST = b"POST /v1/recommend HTTP/1.1\r\nHost: localhost\r\n"
ASK = {"baseline": "x"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    kafka = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    with Gateway({"kafka": kafka}, tmp_path_factory.mktemp("bounds"), timeout_ms=1) as gateway:
        yield gateway


def access(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"LINUCB_GATEWAY__{name.upper()}", str(value))
    return Access(load_settings(None).gateway)


def is_closed(connection):
    with suppress(ConnectionError):
        while connection.recv(65_536):
            pass
    return True


@pytest.mark.parametrize(
    ("variables", "fault"),
    [
        ({"host": "0.0.0.0"}, "not a loopback"),
        ({"host": "::", "editor_token": "secret"}, "not a loopback"),
        ({"host": "gateway.example"}, "not a loopback"),
        ({"host": "0.0.0.0", "token": ""}, "not empty"),
        ({"token": "secret", "editor_token": "secret"}, "must differ"),
        ({"token": "secret", "token_file": "absent"}, "remove one"),
        ({"token_file": "absent"}, "cannot be read"),
    ],
)
def test_settings_that_would_leave_it_open_are_refused(monkeypatch, variables, fault):
    with pytest.raises(Misuse, match=fault) as raised:
        access(monkeypatch, **variables)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["token_file", "token__file"])
def test_a_token_can_come_from_a_file(monkeypatch, tmp_path, name):
    (file := tmp_path / "token").write_text("secret\n")
    guard = access(monkeypatch, host="0.0.0.0", **{name: file})
    guard.check("caller", {b"authorization": b"bearer secret", b"host": b"gateway.example"})
    with pytest.raises(HttpError):
        guard.check("caller", {})


def test_without_a_token_web_pages_and_editors_are_kept_out(gateway):
    for headers in ({"Host": "localhost.example"}, {"Origin": "http://site.example"}, {"Origin": "null"}):
        assert gateway.post("/v1/recommend", ASK, headers).status == 403
    assert gateway.request("GET", "/metrics", None, {"Host": "site.example"}).status == 403
    assert gateway.request("PUT", "/v1/arms/a", {}).status == 403
    assert gateway.post("/v1/recommend", ASK, {"Host": "localhost:8000"}).status == 200


def test_a_large_body_is_413_whether_or_not_it_declares_its_length(gateway):
    assert gateway.post("/v1/recommend", b" " * (2**20 + 1)).status == 413
    assert gateway.post("/v1/recommend", iter([b" " * 2**19] * 3)).status == 413


def test_unfinished_large_bodies_are_bounded_and_keep_no_small_request_out(gateway):
    large = b'{"baseline": "x"}'.ljust(2**20)
    with ExitStack() as stack:

        def hold_more():
            for connection in (stack.enter_context(gateway.connect()) for _ in range(8)):
                connection.sendall(POST + b"Content-Length: %d\r\n\r\n" % 2**20 + large[:-1])
            return gateway.post("/v1/recommend", large).status == 429

        until(hold_more)
        assert gateway.post("/v1/recommend", ASK).status == 200
    until(lambda: gateway.post("/v1/recommend", large).status == 200)


def test_endless_headers_and_pipelines_are_cut_off(gateway):
    floods = {"headers": POST + b"A: " + b"a" * 2**20, "pipeline": (POST + b"Content-Length: 2\r\n\r\n{}") * 5000}
    for bound, flood in floods.items():
        with gateway.connect() as connection:
            with suppress(ConnectionError):
                connection.sendall(flood)
            assert is_closed(connection)
        assert gateway.metric("gateway_dropped_connections_total", bound=bound) == 1
    assert [entry for entry in gateway.logs() if entry["event"] in ("asyncio", "uvicorn.error")] == []


def test_callers_that_never_finish_a_request_are_cut_off(gateway):
    before = gateway.metric("gateway_dropped_connections_total", bound="slow")
    with ExitStack() as stack:
        connections = [stack.enter_context(gateway.connect()) for _ in range(3)]
        connections[1].sendall(POST)
        connections[2].sendall(POST + b"Content-Length: 2\r\n\r\n{")
        assert all(map(is_closed, connections))
    assert gateway.metric("gateway_dropped_connections_total", bound="slow") == before + 3


def test_the_command_loads_no_numpy():
    script = "import sys, linucb.cli.main, linucb.cli.gateway; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
