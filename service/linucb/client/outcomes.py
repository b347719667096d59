"""Hands results from the client's background threads to the threads and tasks that wait for them.

A result is always set with `set_result`, even when it is an exception, and the first one stands.
"""

import asyncio
import concurrent.futures
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

Future = concurrent.futures.Future[Any] | asyncio.Future[Any]
Outcome = tuple[Future, object]


def deliver(outcomes: Iterable[Outcome]) -> None:
    """Completes the futures from any thread. Each event loop is woken once for the whole batch."""
    by_loop: dict[asyncio.AbstractEventLoop, list[Outcome]] = {}
    for outcome in outcomes:
        future, result = outcome
        if isinstance(future, concurrent.futures.Future):
            with suppress(concurrent.futures.InvalidStateError):
                future.set_result(result)
        else:
            by_loop.setdefault(future.get_loop(), []).append(outcome)
    for loop, batch in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_complete, batch)


def wait(future: concurrent.futures.Future[Any], timeout: float) -> Any:
    """Blocks for the result, and raises it if it is an exception. Raises TimeoutError."""
    result = future.result(timeout)
    if isinstance(result, Exception):
        raise result
    return result


async def wait_async(future: asyncio.Future[Any], timeout: float) -> Any:
    """`wait` for a task. A plain timer costs a fraction of what `asyncio.timeout` does."""
    timer = future.get_loop().call_later(timeout, _time_out, future)
    try:
        result = await future
    finally:
        timer.cancel()
    if isinstance(result, Exception):
        raise result
    return result


def _complete(outcomes: list[Outcome]) -> None:
    for future, result in outcomes:
        if not future.done():
            future.set_result(result)


def _time_out(future: asyncio.Future[Any]) -> None:
    _complete([(future, TimeoutError())])
