"""The Python clients of a running service: `Client` for threads, and `AsyncClient` for asyncio."""

import asyncio
import ctypes
import math
import os
import threading
import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

import msgspec

from linucb.client import outcomes
from linucb.client.arms import check_arm
from linucb.client.connection import Connection, Headers, Request
from linucb.client.records import encode
from linucb.client.replies import reply_topic
from linucb.core.codec.checks import check_id, check_reward, to_event
from linucb.events import PLACEMENT, Arm, Candidate, Context, Label, Recommendation, Reward
from linucb.ids import as_id
from linucb.settings.loading import load_settings
from linucb.settings.service import Settings
from linucb.times import as_time_ms

TIMEOUT_SECONDS = 1.0
_CONNECT_SECONDS = _WRITE_SECONDS = 10.0
_OPTIONS = frozenset(Context.__struct_fields__) - {"features", "deadline_ms"}

Features = Sequence[float] | Mapping[str, Any] | None
Status = Literal["active", "paused", "retired"]
_Records = list[tuple[bytes | None, bytes]]


class Options(TypedDict, total=False):
    """The optional fields of a context. Without an `event_id`, the client makes one up."""

    event_id: str | int | None
    candidates: Sequence[str | int | Candidate] | None
    exclude: Sequence[str | int] | None
    count: int | None
    explain: bool | None
    user_id: str | int | None
    baseline: str | int | Sequence[str | int] | None
    where: Mapping[str, Label | Collection[Label]] | None


class Placement(TypedDict, total=False):
    """When and where an arm is shown. It keeps what is left out, and None clears a time or the pin."""

    starts_at: date | str | float | None
    ends_at: date | str | float | None
    pin: int | None


def new_event_id() -> str:
    return os.urandom(16).hex()


class _BaseClient:
    """What both clients share. It holds one connection for each process, which is opened on first use."""

    _LINGER_MS = 0

    def __init__(self, settings: Settings | Mapping[str, Any] | str | Path | None = None) -> None:
        """Takes the service's settings file (`LINUCB_CONFIG` unless given), or the same keys as a mapping."""
        if isinstance(settings, Settings | Mapping):
            self._settings = Settings.model_validate(settings)
        else:
            path = settings or os.environ.get("LINUCB_CONFIG")
            self._settings = load_settings(Path(path) if path else None)
        reply_topic(self._settings)  # so that settings without one are refused now, and not at the first call
        self._lock, self._is_closed = threading.Lock(), False
        self._connection: Connection | None = None
        _CLIENTS.add(self)

    @property
    def has_connected(self) -> bool:
        """Whether the client has reached Kafka and found its topics. It stays true through later outages."""
        return self._connected().is_ready

    def _connected(self) -> Connection:
        with self._lock:
            if self._is_closed:
                raise ConnectionError("the client is closed")
            if self._connection is None:
                self._connection = Connection(self._settings, self._LINGER_MS)
                # So queued rewards are still sent if the client is dropped, or the program ends, without `close`.
                self._finalizer = weakref.finalize(self, self._connection.close)
            return self._connection

    def _reward_records(self, rewards: Iterable[Reward | Mapping[str, Any]]) -> _Records:
        encoder, records = self._connected().encoder, _Records()
        for each in rewards:
            reward = each if isinstance(each, Reward) else to_event(each, Reward)
            check_reward(reward, self._settings.rewards.max)
            records.append((None, encoder.reward(reward)))
        return records

    def _arm_records(self, arm: str | int, status: Status, features: Features, placement: Placement) -> _Records:
        if unknown := placement.keys() - PLACEMENT:
            raise TypeError(f"set_arm() has no option {min(unknown)!r}; it has {', '.join(PLACEMENT)}")
        fields = {"arm": as_id(arm), "status": status, "features": features, **placement}
        for name in ("starts_at", "ends_at"):
            if fields.get(name) is not None:
                fields[name] = as_time_ms(fields[name], name)
        entry = to_event(msgspec.json.decode(encode(fields)), Arm)
        check_arm(entry, self._settings)
        return [(str(entry.arm).encode(), encode(entry))]

    def _close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._connection:
            self._finalizer()

    def _reset_after_fork(self) -> None:
        if self._connection:
            # librdkafka's threads stayed in the parent, and freeing its handles would wait for them for ever.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._connection))
            self._finalizer.detach()
        self._lock, self._connection = threading.Lock(), None


class Client(_BaseClient):
    """A blocking client. Make one and share it: it is safe across threads, and across a server's fork."""

    def connect(self, timeout: float = _CONNECT_SECONDS) -> None:
        """Waits for Kafka now, so that the first `recommend` need not. Raises TimeoutError with the cause."""
        self._connected().wait_until_ready(timeout)

    def recommend(
        self,
        features: Features,
        *,
        timeout: float = TIMEOUT_SECONDS,
        headers: Headers = (),
        has_fallback: bool = False,
        **options: Unpack[Options],
    ) -> Recommendation:
        """Blocks for at most `timeout` seconds. Raises Refusal, TimeoutError or ConnectionError.

        If no answer comes, the client cancels the event with a reward of -1. With `has_fallback`, the caller shows
        something else under the same event id, so later rewards for it are ignored too. `headers` go on the record.
        """
        connection, future = self._connected(), Future[Any]()
        request = connection.ask(_context(features, options, timeout), headers, has_fallback, timeout, future)
        try:
            answer: Recommendation = outcomes.wait(future, timeout)
        except BaseException as error:
            raise _give_up(connection, request, error, timeout) from None
        connection.finish(request)
        return answer

    def reward(self, event_id: str | int, reward: float = 1, *, arm: str | int | None = None) -> None:
        """Queues the reward and returns at once. Raises ConnectionError if the queue is full."""
        self._connected().send_reward(Reward(event_id, reward, arm))

    def send_rewards(
        self, rewards: Iterable[Reward | Mapping[str, Any]], *, timeout: float = _WRITE_SECONDS, headers: Headers = ()
    ) -> None:
        """Blocks until Kafka has all the rewards. Raises Refusal, and sends none, if one of them is invalid.

        After TimeoutError or ConnectionError some may still arrive. Sending them again is harmless.
        """
        self._write("rewards", self._reward_records(rewards), headers, timeout)

    def set_arm(
        self,
        arm: str | int,
        status: Status = "active",
        *,
        features: Features = None,
        timeout: float = _WRITE_SECONDS,
        headers: Headers = (),
        **placement: Unpack[Placement],
    ) -> None:
        """Adds, changes, pauses or retires an arm, and blocks until Kafka has the edit. Raises as `send_rewards`."""
        self._write("arms", self._arm_records(arm, status, features, placement), headers, timeout)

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

    def _write(self, role: str, records: _Records, headers: Headers, timeout: float) -> None:
        connection, done = self._connected(), Future[Any]()
        connection.write(role, records, headers, done)
        try:
            outcomes.wait(done, timeout)
        except TimeoutError:
            raise connection.timeout_error("no acknowledgement", timeout) from None


class AsyncClient(_BaseClient):
    """`Client` for asyncio, with the same methods as coroutines. It can be used from any number of event loops.

    Cancelling a `recommend` counts as giving up.
    """

    _LINGER_MS = 2  # the broker's cost is mostly per request, so concurrent tasks share one

    async def connect(self, timeout: float = _CONNECT_SECONDS) -> None:
        await asyncio.to_thread(self._connected().wait_until_ready, timeout)

    async def recommend(
        self,
        features: Features,
        *,
        timeout: float = TIMEOUT_SECONDS,
        headers: Headers = (),
        has_fallback: bool = False,
        **options: Unpack[Options],
    ) -> Recommendation:
        connection, future = self._connected(), asyncio.get_running_loop().create_future()
        request = connection.ask(_context(features, options, timeout), headers, has_fallback, timeout, future)
        try:
            answer: Recommendation = await outcomes.wait_async(future, timeout)
        except BaseException as error:
            raise _give_up(connection, request, error, timeout) from None
        connection.finish(request)
        return answer

    async def reward(self, event_id: str | int, reward: float = 1, *, arm: str | int | None = None) -> None:
        self._connected().send_reward(Reward(event_id, reward, arm))

    async def send_rewards(
        self, rewards: Iterable[Reward | Mapping[str, Any]], *, timeout: float = _WRITE_SECONDS, headers: Headers = ()
    ) -> None:
        await self._write("rewards", self._reward_records(rewards), headers, timeout)

    async def set_arm(
        self,
        arm: str | int,
        status: Status = "active",
        *,
        features: Features = None,
        timeout: float = _WRITE_SECONDS,
        headers: Headers = (),
        **placement: Unpack[Placement],
    ) -> None:
        await self._write("arms", self._arm_records(arm, status, features, placement), headers, timeout)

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

    async def _write(self, role: str, records: _Records, headers: Headers, timeout: float) -> None:
        connection, done = self._connected(), asyncio.get_running_loop().create_future()
        connection.write(role, records, headers, done)
        try:
            await outcomes.wait_async(done, timeout)
        except TimeoutError:
            raise connection.timeout_error("no acknowledgement", timeout) from None


def _context(features: Features, options: Mapping[str, Any], timeout: float) -> dict[str, Any]:
    """The fields of a context, by their plain names."""
    if not _OPTIONS.issuperset(options):
        unknown = min(options.keys() - _OPTIONS)
        raise TypeError(f"recommend() has no option {unknown!r}; it has {', '.join(sorted(_OPTIONS))}")
    if not 0 < timeout < math.inf:
        raise ValueError(f"timeout is {timeout}; it must be a number of seconds above 0")
    context = {name: value for name, value in options.items() if value is not None}
    if "event_id" in context:
        check_id("event_id", context["event_id"])  # the service cannot answer a context whose id it cannot read
    else:
        context["event_id"] = new_event_id()
    if features is not None:
        context["features"] = features
    return context


def _give_up(connection: Connection, request: Request, error: BaseException, timeout: float) -> BaseException:
    """Ends a request that got no recommendation, and returns the error for its caller."""
    connection.give_up(request, error)
    return connection.timeout_error("no answer", timeout) if isinstance(error, TimeoutError) else error


_CLIENTS: weakref.WeakSet[_BaseClient] = weakref.WeakSet()


def _after_fork() -> None:
    for client in _CLIENTS:
        client._reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
