"""The open events of one journal partition, numbered in order of arrival and closed oldest first.

They live in fixed blocks, so memory follows their number and nothing is ever copied to make room.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from linucb.bandit.arrays import Floats, Strings, Table

EVENT = np.dtype(
    [("position", "i8"), ("standing", "f8"), ("tick", "i8"), ("link", "i4"), ("slots", "u1"), ("flags", "u1")]
)
_BLOCK = 1024


class Event(Struct, gc=False):
    """A row of EVENT."""

    position: int
    standing: float
    tick: int
    link: int  # how far back a duplicate's original is, or a reward's predecessor; 0 if there is none
    slots: int
    flags: int


class _Block(NamedTuple):
    events: Table
    arms: Strings
    X: Floats


class Window:
    def __init__(self, width: int) -> None:
        self._width = width
        self._blocks: dict[int, _Block] = {}
        self.tail = self.end = 0  # the open events are numbered from tail to end - 1

    def append(self, events: Table, arms: Strings, X: Floats) -> None:
        first, self.end = self.end, self.end + len(events)
        for number, inside, given in _spans(first, self.end):
            if number not in self._blocks:
                parts = np.empty(_BLOCK, EVENT), np.empty(_BLOCK, object), np.empty((_BLOCK, self._width))
                self._blocks[number] = _Block(*parts)
            block = self._blocks[number]
            block.events[inside], block.arms[inside], block.X[inside] = events[given], arms[given], X[given]

    def close(self, tail: int) -> Table:
        """Moves the tail forward, and returns the flags of the events that it passed."""
        flags = [self._blocks[number].events["flags"][inside] for number, inside, _ in _spans(self.tail, tail)]
        for number in range(self.tail // _BLOCK, tail // _BLOCK):
            del self._blocks[number]
        self.tail = tail
        return np.concatenate([np.zeros(0, np.uint8), *flags])

    def first_from(self, position: int) -> int:
        """The first open event at or after a position; `end` if there is none."""
        for number, inside, _ in _spans(self.tail, self.end):
            positions = self._blocks[number].events["position"][inside]
            if positions[-1] >= position:
                return int(number * _BLOCK + inside.start + positions.searchsorted(position))
        return self.end

    def event(self, number: int) -> Event:
        return Event(*self._blocks[number // _BLOCK].events.item(number % _BLOCK))

    def arm(self, number: int) -> str | None:
        arm: str | None = self._blocks[number // _BLOCK].arms[number % _BLOCK]
        return arm

    def features(self, number: int) -> Floats:
        x: Floats = self._blocks[number // _BLOCK].X[number % _BLOCK]
        return x

    def set(self, number: int, field: str, value: float) -> None:
        self._blocks[number // _BLOCK].events[field][number % _BLOCK] = value


def _spans(start: int, end: int) -> Iterator[tuple[int, slice, slice]]:
    """For each block that start..end touches: its number, the part of it, and the part of the range."""
    at = start
    while at < end:
        number, inside = divmod(at, _BLOCK)
        length = min(_BLOCK - inside, end - at)
        yield number, slice(inside, inside + length), slice(at - start, at - start + length)
        at += length
