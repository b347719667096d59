"""The open impressions, or the open rewards, of one journal partition: numbered as they arrive, closed oldest first.

They live in fixed blocks, so memory follows their number and nothing is ever copied to make room.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from linucb.bandit.arrays import Floats, Strings, Table
from linucb.core.join.index import Index

IMPRESSION = np.dtype(
    [("position", "i8"), ("standing", "f8"), ("tick", "i8"), ("link", "i4"), ("slots", "u1"), ("flags", "u1")]
)
REWARD = np.dtype([("position", "i8"), ("standing", "f8"), ("used_by", "i8"), ("link", "i4")])
UNUSED = -1
_BLOCK = 1024


class OpenImpression(Struct, gc=False):
    """A row of IMPRESSION."""

    position: int
    standing: float
    tick: int
    link: int  # how far back a duplicate's original is; 0 for an original
    slots: int
    flags: int


class OpenReward(Struct, gc=False):
    """A row of REWARD."""

    position: int
    standing: float
    used_by: int  # the position of the impression that it met, or UNUSED
    link: int  # how far back the previous reward with this id is; 0 if there is none


Event = TypeVar("Event", OpenImpression, OpenReward)


class _Block(NamedTuple):
    events: Table
    arms: Strings
    X: Floats


class Window(Generic[Event]):
    """The open events are numbered from `tail` to `end - 1`, and `index` finds them by the hash of their id."""

    def __init__(self, kind: type[Event], width: int) -> None:
        self._kind: type[Event] = kind
        self._dtype, self._width = IMPRESSION if kind is OpenImpression else REWARD, width
        self._blocks: dict[int, _Block] = {}
        self.index = Index()
        self.tail = self.end = 0

    def __len__(self) -> int:
        return self.end - self.tail

    def append(self, events: Table, arms: Strings, X: Floats) -> None:
        first, self.end = self.end, self.end + len(events)
        for number, inside, given in _spans(first, self.end):
            if number not in self._blocks:
                parts = np.empty(_BLOCK, self._dtype), np.empty(_BLOCK, object), np.empty((_BLOCK, self._width))
                self._blocks[number] = _Block(*parts)
            block = self._blocks[number]
            block.events[inside], block.arms[inside], block.X[inside] = events[given], arms[given], X[given]

    def close(self, tail: int, field: str) -> Table:
        """Moves the tail forward, and returns one field of the events that it passed."""
        passed: list[Table] = [self._blocks[at].events[field][inside] for at, inside, _ in _spans(self.tail, tail)]
        for number in range(self.tail // _BLOCK, tail // _BLOCK):
            del self._blocks[number]
        self.tail = tail
        if not self:
            self.index.clear()
        return np.concatenate([np.zeros(0, self._dtype[field]), *passed])

    def first_from(self, position: int) -> int:
        """The first open event at or after a position; `end` if there is none."""
        for number, inside, _ in _spans(self.tail, self.end):
            positions = self._blocks[number].events["position"][inside]
            if positions[-1] >= position:
                return int(number * _BLOCK + inside.start + positions.searchsorted(position))
        return self.end

    def event(self, number: int) -> Event:
        return self._kind(*self._blocks[number // _BLOCK].events.item(number % _BLOCK))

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
