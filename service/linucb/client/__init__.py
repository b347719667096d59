"""Asks a running service for recommendations, from threads or from asyncio tasks."""

import asyncio
import ctypes
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from linucb.client.connection import Connection
from linucb.events import Candidate, Recommendation
from linucb.settings.loading import load_settings
from linucb.settings.service import Settings

TIMEOUT_SECONDS = 1.0
_CONNECT_SECONDS = 10.0

Features = Sequence[float] | Mapping[str, Any]


class Options(TypedDict, total=False):
    """The optional fields of a context. Without an `event_id`, the client makes one up."""

    event_id: str | int | None
    candidates: Sequence[str | int | Candidate] | None
    exclude: Sequence[str | int] | None
    count: int | None
    explain: bool | None


class _Caller:
    """Holds one connection for each process, opened on first use."""

    def __init__(self, settings: Settings | Mapping[str, Any] | str | Path | None = None) -> None:
        """Takes the service's settings file (`LINUCB_CONFIG` unless given), or the same keys as a mapping."""
        if isinstance(settings, Settings | Mapping):
            self._settings = Settings.model_validate(settings)
        else:
            path = settings or os.environ.get("LINUCB_CONFIG")
            self._settings = load_settings(Path(path) if path else None)
        self._lock, self._is_closed = threading.Lock(), False
        self._connection: Connection | None = None
        _CALLERS.add(self)

    def _connected(self) -> Connection:
        with self._lock:
            if self._is_closed:
                raise ConnectionError("the client is closed")
            if self._connection is None:
                self._connection = Connection(self._settings)
                # So queued rewards are still sent if the client is dropped, or the program ends, without `close`.
                self._finalizer = weakref.finalize(self, self._connection.close)
            return self._connection

    def _close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._connection:
            self._finalizer()

    def _forked(self) -> None:
        if self._connection:
            # librdkafka's threads stayed in the parent, and freeing its handles would wait for them for ever.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._connection))
            self._finalizer.detach()
        self._lock, self._connection = threading.Lock(), None


class Client(_Caller):
    """Make one and share it: it is safe across threads, and across the fork of a pre-fork server."""

    def connect(self, timeout: float = _CONNECT_SECONDS) -> None:
        """Optional: spares the first `recommend` the wait for Kafka. Raises TimeoutError with the cause."""
        self._connected().wait_until_ready(timeout)

    def recommend(
        self, features: Features, *, timeout: float = TIMEOUT_SECONDS, **options: Unpack[Options]
    ) -> Recommendation:
        """Blocks for at most `timeout` seconds. Raises Refusal, TimeoutError or ConnectionError."""
        with self._connected().asking(features, options, timeout) as answer:
            return answer.result(timeout)

    def reward(self, event_id: str | int, reward: float = 1, *, arm: str | int | None = None) -> None:
        """Queues the reward and returns at once. Raises ConnectionError if the queue is full."""
        self._connected().reward(event_id, reward, arm)

    def close(self) -> None:
        """Waits up to five seconds for queued rewards to reach Kafka."""
        self._close()

    def __enter__(self) -> Self:
        try:
            self.connect()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Caller):
    """`Client` for asyncio, tied to no one event loop. A cancelled `recommend` counts as giving up."""

    async def connect(self, timeout: float = _CONNECT_SECONDS) -> None:
        await asyncio.to_thread(self._connected().wait_until_ready, timeout)

    async def recommend(
        self, features: Features, *, timeout: float = TIMEOUT_SECONDS, **options: Unpack[Options]
    ) -> Recommendation:
        with self._connected().asking(features, options, timeout) as answer:
            async with asyncio.timeout(timeout):
                return await asyncio.wrap_future(answer)

    async def reward(self, event_id: str | int, reward: float = 1, *, arm: str | int | None = None) -> None:
        self._connected().reward(event_id, reward, arm)

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> Self:
        try:
            await self.connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


_CALLERS: weakref.WeakSet[_Caller] = weakref.WeakSet()


def _after_fork() -> None:
    for caller in _CALLERS:
        caller._forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
