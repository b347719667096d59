"""How a task of the replica's loop waits without holding up the others."""

import time
from collections.abc import Iterator


class Scheduler:
    """Generators that take turns. Each yields after a slice of work: True if it has more to do at once."""

    def __init__(self, *tasks: Iterator[bool]) -> None:
        self._tasks = tasks
        self.is_busy = False
        self.last_busy = 0.0

    def run(self, seconds: float) -> None:
        """Gives each a turn, and more turns while any is busy and there is time."""
        deadline = time.monotonic() + seconds
        while True:
            self.is_busy = sum(map(next, self._tasks)) > 0
            if not self.is_busy:
                return
            self.last_busy = time.monotonic()
            if self.last_busy >= deadline:
                return


def idle(seconds: float) -> Iterator[bool]:
    due = time.monotonic() + seconds
    while time.monotonic() < due:
        yield False
