"""The ASGI application: it routes a request, checks its token, reads its body and writes the reply.

It uses no web framework, because one would cost more for each request than all the rest of the gateway.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, MutableMapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from linucb.client import AsyncClient
from linucb.errors import Refusal
from linucb.gateway.access import Access, Role
from linucb.gateway.endpoints import Call, Endpoints
from linucb.gateway.messages import HttpError
from linucb.gateway.metrics import GatewayMetrics
from linucb.gateway.openapi import ARM_PATH, RECOMMEND_PATH, REWARDS_PATH, openapi_document
from linucb.kafka.headers import is_trace_header
from linucb.limits import MAX_INPUT_BYTES
from linucb.settings.service import Settings

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]

_MAX_HELD_BYTES = 64 * MAX_INPUT_BYTES
_SMALL_BODY_BYTES = 16_384  # these are bounded by the number of connections, so large ones cannot crowd them out
_MAX_TRACE_BYTES = 16_384
_HUNG_UP = 499  # as nginx logs it
_ARM_PREFIX = ARM_PATH.removesuffix("{id}")
_JSON, _TEXT = (b"content-type", b"application/json"), (b"content-type", CONTENT_TYPE_PLAIN_0_0_4.encode())
_RETRY = (b"retry-after", b"1")
_HEADER_FOR_STATUS = {401: (b"www-authenticate", b"Bearer"), 429: _RETRY, 503: _RETRY}

_encode = msgspec.json.Encoder().encode


class Route(NamedTuple):
    methods: tuple[str, ...]
    role: Role
    status: int  # of a successful reply
    endpoint: Callable[[Call], Awaitable[object]]  # returns bytes for plain text, and anything else for JSON


class App:
    def __init__(self, settings: Settings, access: Access, client: AsyncClient, metrics: GatewayMetrics) -> None:
        self._access, self._client, self._metrics = access, client, metrics
        self._document = msgspec.Raw(_encode(openapi_document(settings)))
        self._held_bytes = 0
        endpoints, read = Endpoints(settings, client, metrics), ("GET", "HEAD")
        self._routes = {
            RECOMMEND_PATH: Route(("POST",), "caller", 200, endpoints.recommend),
            REWARDS_PATH: Route(("POST",), "caller", 202, endpoints.rewards),
            ARM_PATH: Route(("PUT",), "editor", 202, endpoints.put_arm),
            "/openapi.json": Route(read, "anyone", 200, self._openapi),
            "/metrics": Route(read, "anyone", 200, self._scrape),
            "/livez": Route(read, "anyone", 200, self._livez),
            "/readyz": Route(read, "anyone", 200, self._readyz),
        }
        # An alert on a rate misses the first errors of a series that did not exist before them.
        for path in (RECOMMEND_PATH, REWARDS_PATH):
            for status in (self._routes[path].status, 429, 503, 504):
                metrics.series(path, status)

    async def __call__(self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]) -> None:
        started = time.perf_counter()
        path = ARM_PATH if scope["path"].startswith(_ARM_PREFIX) else scope["path"]
        route, status = self._routes.get(path), 500
        try:
            try:
                if not route:
                    raise HttpError(404, "not_found", "there is no such path; see /openapi.json")
                status, reply = route.status, await self._handle(route, path, scope, receive)
            except HttpError as error:
                status, reply = error.status, error.body
            body, content_type = (reply, _TEXT) if isinstance(reply, bytes) else (_encode(reply), _JSON)
            headers = [content_type, (b"content-length", b"%d" % len(body))]
            if status in _HEADER_FOR_STATUS:
                headers.append(_HEADER_FOR_STATUS[status])
            elif status == 405 and route:
                headers.append((b"allow", ", ".join(route.methods).encode()))
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
        except asyncio.CancelledError:
            status = _HUNG_UP
        finally:
            self._metrics.observe(path if route else "other", status, time.perf_counter() - started)

    async def _handle(self, route: Route, path: str, scope: Message, receive: Receive) -> object:
        if scope["method"] not in route.methods:
            raise HttpError(405, "method_not_allowed", f"use {route.methods[0]}")
        headers = dict(scope["headers"])
        self._access.check(route.role, headers)
        if int(headers.get(b"content-length", 0)) > MAX_INPUT_BYTES:
            raise _too_large()
        body, held = b"", 0
        try:
            while route.role != "anyone":
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise asyncio.CancelledError
                body += message["body"]
                if len(body) > _SMALL_BODY_BYTES:
                    self._held_bytes, held = self._held_bytes + len(body) - held, len(body)
                    self._check_size(held)
                if not message["more_body"]:
                    break
            parameter = _arm_in(scope["raw_path"]) if path == ARM_PATH else ""
            return await route.endpoint(Call(body, _trace_headers(scope), parameter, scope["state"]["connection"]))
        except Refusal as refusal:
            raise HttpError(422, refusal.code, refusal.message) from None
        finally:
            self._held_bytes -= held

    def _check_size(self, body_bytes: int) -> None:
        if body_bytes > MAX_INPUT_BYTES:
            raise _too_large()
        if self._held_bytes > _MAX_HELD_BYTES:
            raise HttpError(429, "overloaded", f"large requests hold {_MAX_HELD_BYTES >> 20} MiB already")

    async def _openapi(self, _: Call) -> msgspec.Raw:
        return self._document

    async def _scrape(self, _: Call) -> bytes:
        return generate_latest(self._metrics.registry)

    async def _livez(self, _: Call) -> bytes:
        return b"live\n"

    async def _readyz(self, call: Call) -> bytes:
        """Stays ready through an outage of Kafka, so that load balancers keep sending requests for baselines."""
        if call.connection.server_state.lame_duck:
            raise HttpError(503, "unavailable", "the gateway is stopping")
        if not self._client.has_connected:
            try:
                await self._client.connect(0)
            except TimeoutError as error:
                raise HttpError(503, "unavailable", str(error)) from None
        return b"ready\n"


def _too_large() -> HttpError:
    return HttpError(413, "too_large", f"the body is over {MAX_INPUT_BYTES:,} bytes")


def _arm_in(raw_path: bytes) -> str:
    try:
        return unquote(raw_path.decode(), errors="strict").removeprefix(_ARM_PREFIX)
    except UnicodeDecodeError:
        raise Refusal("invalid_field", "the arm's id in the path is not UTF-8") from None


def _trace_headers(scope: Message) -> list[tuple[str, bytes]]:
    """The headers that go on to Kafka. Oversized ones are left out, since tracing must never fail a request."""
    found = [(text, value) for name, value in scope["headers"] if (text := _trace_name(name))]
    return [] if found and sum(len(name) + len(value) for name, value in found) > _MAX_TRACE_BYTES else found


@lru_cache(maxsize=256)
def _trace_name(name: bytes) -> str | None:
    text = name.decode("latin-1")
    return text if is_trace_header(text) else None
