"""Cooperative scheduling of the tasks that share the replica's one thread with Decide."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

ACTIVE_WAIT_SECONDS, _IDLE_WAIT_SECONDS, _IDLE_AFTER_SECONDS = 0.003, 0.2, 1
_THREAD = "model"


class Scheduler:
    """Runs tasks in turn. A task is a generator that yields after a slice of work: True if more is waiting."""

    def __init__(self, *tasks: Iterator[bool]) -> None:
        self._tasks = tasks
        self.is_busy = False
        self.last_busy = 0.0

    @property
    def wait_seconds(self) -> float:
        """How long the loop may block for a context before the tasks need another turn."""
        is_idle = time.monotonic() - self.last_busy > _IDLE_AFTER_SECONDS
        return 0 if self.is_busy else _IDLE_WAIT_SECONDS if is_idle else ACTIVE_WAIT_SECONDS

    def run(self, seconds: float) -> None:
        """Gives each task one turn, and more while any is busy and `seconds` have not passed."""
        deadline = time.monotonic() + seconds
        while True:
            self.is_busy = sum(map(next, self._tasks)) > 0
            if not self.is_busy:
                return
            self.last_busy = time.monotonic()
            if self.last_busy >= deadline:
                return


def idle(seconds: float) -> Iterator[bool]:
    """Lets a task wait without holding up the others."""
    due = time.monotonic() + seconds
    while time.monotonic() < due:
        yield False


def on_thread(work: Callable[[], Result]) -> Generator[bool, None, Result]:
    """Lets a task wait for slow work on a daemon thread. An executor's would hold up the exit until it had ended."""
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name=_THREAD, daemon=True).start()
    yield True  # wakes an idle loop, which would be slow to see the result
    while not future.done():
        yield False
    return future.result()


def exit_if_at_work(status: int) -> None:
    """Ends the process at once if `on_thread` still has work running.

    An ordinary exit has OpenBLAS free its buffers, which crashes a thread that is in the middle of a product.
    """
    if any(thread.name == _THREAD for thread in threading.enumerate()):
        os._exit(status)
