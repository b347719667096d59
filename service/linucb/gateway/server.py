"""Runs the gateway on uvicorn until it is told to stop, and then drains it."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn

from linucb.client import AsyncClient
from linucb.errors import Failure
from linucb.gateway.access import Access
from linucb.gateway.app import App
from linucb.gateway.metrics import GatewayMetrics
from linucb.gateway.protocol import KEEP_ALIVE_SECONDS, BoundedProtocol
from linucb.settings.gateway import Gateway
from linucb.settings.service import Settings
from linucb.telemetry.logs import log

_CONNECT_SECONDS = 2
_LAME_DUCK_SECONDS = 1  # replies say `Connection: close`, so that no caller writes to a connection as it closes
_DRAIN_SECONDS = 15


class Server:
    def __init__(self, settings: Gateway) -> None:
        """Checks the tokens and takes the port. Raises Misuse or Failure."""
        self._access, self._is_stopping = Access(settings), False
        self._server: uvicorn.Server | None = None
        host, port, is_ipv6 = settings.host, settings.port, ":" in settings.host
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
        except OSError as error:
            raise Failure(f"cannot listen on {host}:{port} ({error}); set gateway.host or gateway.port") from None
        self._host, self._port = host, self._socket.getsockname()[1]
        self.url = f"http://[{host}]:{self._port}" if is_ipv6 else f"http://{host}:{self._port}"

    def run(self, settings: Settings, on_start: Callable[[], None] = lambda: None) -> None:
        """Blocks until SIGTERM or SIGINT, whether or not Kafka can be reached. Call it on the main thread."""
        for name in ("asyncio", "uvicorn.error", "linucb.client"):
            logging.getLogger(name).addHandler(_LogRelay(logging.WARNING))
        client, metrics = AsyncClient(settings), GatewayMetrics()
        protocol: Any = partial(BoundedProtocol, metrics)
        config = uvicorn.Config(
            App(settings, self._access, client, metrics),
            http=protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_lame_duck=_LAME_DUCK_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        self._server = server = uvicorn.Server(config)
        server.should_exit = self._is_stopping
        # uvicorn raises the signal again once it has drained, which must not end the process before the client closes.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stop())
        with self._socket, asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(self._serve(server, client, on_start))

    def stop(self) -> None:
        """Makes `run` drain and return. Any thread may call it."""
        self._is_stopping = True
        if self._server:
            self._server.should_exit = True

    async def _serve(self, server: uvicorn.Server, client: AsyncClient, on_start: Callable[[], None]) -> None:
        try:
            try:
                await client.connect(_CONNECT_SECONDS)
            except TimeoutError as error:
                log.warning("starting without Kafka; requests get their baselines", detail=str(error))
            gc.freeze()  # a full collection of what the imports made would stall every waiting request
            log.info("listening", host=self._host, port=self._port)
            on_start()
            await server.serve([self._socket])
        finally:
            await client.close()
        log.info("stopped")


class _LogRelay(logging.Handler):
    """Passes the records of asyncio, uvicorn and the client to the service's log, which throttles them by logger."""

    def emit(self, record: logging.LogRecord) -> None:
        log.log(min(record.levelno, logging.ERROR), record.name, detail=record.getMessage(), exc_info=record.exc_info)
