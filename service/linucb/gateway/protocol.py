"""Extends uvicorn's HTTP protocol to drop slow and oversized requests, and to cancel one whose caller hangs up."""

import asyncio
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from linucb.gateway.metrics import Bound, GatewayMetrics
from linucb.settings.gateway import MAX_TIMEOUT_MS

REQUEST_SECONDS = 10  # for a caller to send a whole request
KEEP_ALIVE_SECONDS = 75  # longer than the 60 s after which many load balancers drop an idle connection
MAX_CONNECTIONS = 10_000
_MAX_HEADER_BYTES = 65_536
_MAX_PIPELINED = 100
_REPLY_SECONDS = MAX_TIMEOUT_MS / 1000 + KEEP_ALIVE_SECONDS + REQUEST_SECONDS


class BoundedProtocol(HttpToolsProtocol):
    """One connection. The application finds it in `scope["state"]["connection"]`."""

    def __init__(self, metrics: GatewayMetrics, **arguments: Any) -> None:
        arguments["app_state"] = {"connection": self}
        super().__init__(**arguments)
        self._metrics = metrics
        self.cancel_on_hang_up: asyncio.Task[Any] | None = None
        self._answering: RequestResponseCycle | None = None
        self._is_receiving, self._drop_at = True, time.monotonic() + REQUEST_SECONDS
        self._header_bytes: int | None = 0  # None while a body is being received

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._check_deadline)
        if len(self.connections) > MAX_CONNECTIONS:
            self._drop("connections")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        if self._answering and not self._answering.response_complete:
            self._answering.disconnected = True  # uvicorn tells only the last of several pipelined requests
        if self.cancel_on_hang_up:
            self.cancel_on_hang_up.cancel()

    def data_received(self, data: bytes | memoryview) -> None:
        if not self._is_receiving:
            self._is_receiving, self._drop_at = True, time.monotonic() + REQUEST_SECONDS
        super().data_received(data)
        if self._is_receiving and self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MAX_HEADER_BYTES:
                self._drop("headers")
        if len(self.pipeline) > _MAX_PIPELINED:
            self._drop("pipeline")

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()
        if not self.pipeline:
            self._answering = self.cycle

    def on_message_complete(self) -> None:
        self._is_receiving, self._drop_at, self._header_bytes = False, time.monotonic() + _REPLY_SECONDS, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._answering = self.pipeline[-1][0] if self.pipeline else None
        super().on_response_complete()

    def _check_deadline(self) -> None:
        """Drops the connection if it is overdue. One timer for each connection costs less than one for each request."""
        if (left := self._drop_at - time.monotonic()) <= 0:
            self._drop("slow")
        else:
            self._timer = self.loop.call_later(min(left + 0.01, REQUEST_SECONDS), self._check_deadline)

    def _drop(self, bound: Bound) -> None:
        self._metrics.dropped_connections.labels(bound).inc()
        self.transport.abort()
