"""Stores the impressions or the rewards of one journal partition while their reward window is open.

Events are numbered as they arrive, and closed oldest first. They are kept in fixed blocks, which are never copied.
The slots of a ranking share one row of features, unless their candidates brought their own.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
from msgspec import Struct

from linucb.bandit.arrays import Floats, Ints, Mask, Strings, Table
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
        ("weight", "f8"),
        ("features", "u4"),
    ]
)
REWARD = np.dtype([("position", "i8"), ("effective", "f8"), ("used_by", "i8"), ("link", "i4")])
UNUSED = -1
_BLOCK = 1024
_BLOCK_NUMBERS = 2**32 // _BLOCK  # rows of features are numbered in 32 bits, which wrap around


class OpenImpression(Struct, gc=False):
    """A row of IMPRESSION."""

    position: int
    effective: float  # the effective reward
    tick: int
    link: int  # how far back a duplicate's original is; 0 for an original
    slots: int
    flags: int
    label: int
    weight: float
    features: int  # the number of its row in OpenFeatures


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


class Window(Generic[Event]):
    """The open events are numbered from `tail` to `end - 1`, and `index` finds them by the hash of their id."""

    def __init__(self, kind: type[Event]) -> None:
        self._kind: type[Event] = kind
        self._dtype = IMPRESSION if kind is OpenImpression else REWARD
        self._blocks: dict[int, _Block] = {}
        self.index = Index()
        self.tail = self.end = 0

    def __len__(self) -> int:
        return self.end - self.tail

    def append(self, events: Table, arms: Strings) -> None:
        first, self.end = self.end, self.end + len(events)
        for number, inside, given in _spans(first, self.end):
            if number not in self._blocks:
                self._blocks[number] = _Block(np.empty(_BLOCK, self._dtype), np.empty(_BLOCK, object))
            block = self._blocks[number]
            block.events[inside], block.arms[inside] = events[given], arms[given]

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

    def set(self, number: int, field: str, value: float) -> None:
        self._blocks[number // _BLOCK].events[field][number % _BLOCK] = value


class OpenFeatures:
    """The features of the open impressions, without their weights, in rows that are numbered as they arrive."""

    def __init__(self, width: int) -> None:
        self._width, self._end = width, 0
        self._blocks: dict[int, Floats] = {}

    def append(self, X: Floats, is_head: Mask) -> Ints:
        """Stores the features of some slots, and returns each one's number. `is_head` marks an answer's first slot."""
        is_new = is_head
        if not is_head.all():
            is_new = is_head.copy()
            is_new[0], is_new[1:] = True, is_head[1:] | (X[1:] != X[:-1]).any(axis=1)
            X = X[is_new]
        first, self._end = self._end, self._end + len(X)
        for number, inside, given in _spans(first, self._end):
            if (key := number % _BLOCK_NUMBERS) not in self._blocks:
                self._blocks[key] = np.empty((_BLOCK, self._width))
            self._blocks[key][inside] = X[given]
        return cast(Ints, first - 1 + is_new.cumsum())

    def of(self, impression: OpenImpression) -> Floats:
        """Returns the features as they are learned, with the impression's weight."""
        return cast(
            Floats, self._blocks[impression.features // _BLOCK][impression.features % _BLOCK] * impression.weight
        )

    def keep_from(self, oldest: OpenImpression | None) -> None:
        """Frees the rows before those of the oldest open impression, or all if there is none."""
        needed = oldest.features // _BLOCK if oldest else None
        for key in list(takewhile(lambda key: key != needed, self._blocks)):
            del self._blocks[key]


def _spans(start: int, end: int) -> Iterator[tuple[int, slice, slice]]:
    """Yields each block that start..end overlaps, and the overlap as a slice of the block and of that range."""
    at = start
    while at < end:
        number, inside = divmod(at, _BLOCK)
        length = min(_BLOCK - inside, end - at)
        yield number, slice(inside, inside + length), slice(at - start, at - start + length)
        at += length
