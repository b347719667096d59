"""Stores the impressions or the rewards of one journal partition while their reward window is open.

Events are numbered as they arrive, and closed oldest first. They are kept in fixed blocks, which are never copied.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
from msgspec import Struct

from linucb.bandit.arrays import Floats, Strings, Table
from linucb.core.join.index import Index

IMPRESSION = np.dtype(
    [
        ("position", "i8"),
        ("effective", "f8"),
        ("tick", "i8"),
        ("link", "i4"),
        ("slots", "u1"),
        ("flags", "u1"),
        ("label", "u4"),
    ]
)
REWARD = np.dtype([("position", "i8"), ("effective", "f8"), ("used_by", "i8"), ("link", "i4")])
UNUSED = -1
_BLOCK = 1024


class OpenImpression(Struct, gc=False):
    """A row of IMPRESSION."""

    position: int
    effective: float  # the effective reward
    tick: int
    link: int  # how far back a duplicate's original is; 0 for an original
    slots: int
    flags: int
    label: int


class OpenReward(Struct, gc=False):
    """A row of REWARD."""

    position: int
    effective: float  # the effective reward
    used_by: int  # the position of the impression that it was matched to, or UNUSED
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
            self.index = Index()
        return np.concatenate([np.zeros(0, self._dtype[field]), *passed])

    def first_from(self, position: int) -> int:
        """Returns the number of the first open event at or after a position, or `end` if there is none."""
        for number, inside, _ in _spans(self.tail, self.end):
            positions = self._blocks[number].events["position"][inside]
            if positions[-1] >= position:
                return int(number * _BLOCK + inside.start + positions.searchsorted(position))
        return self.end

    def event(self, number: int) -> Event:
        return self._kind(*self._blocks[number // _BLOCK].events.item(number % _BLOCK))

    def arm(self, number: int) -> str | None:
        return cast("str | None", self._blocks[number // _BLOCK].arms[number % _BLOCK])

    def features(self, number: int) -> Floats:
        return cast(Floats, self._blocks[number // _BLOCK].X[number % _BLOCK])

    def set(self, number: int, field: str, value: float) -> None:
        self._blocks[number // _BLOCK].events[field][number % _BLOCK] = value


def _spans(start: int, end: int) -> Iterator[tuple[int, slice, slice]]:
    """Yields each block that start..end overlaps, and the overlap as a slice of the block and of that range."""
    at = start
    while at < end:
        number, inside = divmod(at, _BLOCK)
        length = min(_BLOCK - inside, end - at)
        yield number, slice(inside, inside + length), slice(at - start, at - start + length)
        at += length
