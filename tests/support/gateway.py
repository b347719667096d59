"""A gateway process, called as a web server would call it."""

import http.client
import json
import socket
import uuid
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from tests.support.deployment import Replica, toml
from tests.support.waiting import until


class Reply(NamedTuple):
    status: int
    body: object
    headers: http.client.HTTPMessage


class Gateway(Replica):
    """It has a replica's logs, probes and metrics. Leaving a `with` block kills it."""

    COMMAND = "gateway"

    def __init__(self, settings, folder, env=None, **gateway):
        config = folder / f"gateway-{uuid.uuid4().hex[:8]}.toml"
        config.write_text(toml(settings | {"gateway": {"port": 0} | gateway}))
        super().__init__(config, config.with_suffix(".log"), env)
        self._token = gateway.get("token")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @cached_property
    def port(self):
        return until(lambda: self._alive() and self.logs("listening"))[0]["port"]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def ready(self):
        until(lambda: self.get("/readyz")[0] == 200)
        return self

    def request(self, method, path, body, headers=None):
        """`body` is bytes, an iterator of chunks, or anything for JSON. The caller's token is sent unless replaced."""
        token = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        data = json.dumps(body) if isinstance(body, dict | list) else body
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as connection:
            connection.request(method, path, data, token | (headers or {}))
            response = connection.getresponse()
            return Reply(response.status, json.loads(response.read()), response.headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)


def start_gateway(deployment, **gateway):
    """A ready gateway in front of a deployment whose topics exist."""
    started = Gateway(deployment.settings, deployment.folder, **gateway)
    try:
        return started.ready()
    except BaseException:
        started.kill()
        raise
