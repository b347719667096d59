"""How a task of the replica's loop waits without holding up the others."""

import time
from collections.abc import Iterator


def idle(seconds: float) -> Iterator[bool]:
    due = time.monotonic() + seconds
    while time.monotonic() < due:
        yield False
