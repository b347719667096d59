"""Fills answers one slot at a time, under pins and `at_most`.

Which arms are open to a slot depends only on the request and on the slots before it. The best open arm and a random
one are both chosen from that set, so a slot's propensity is its true probability, given those before it.
"""

from typing import NamedTuple, Protocol

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, cells_of, count_by_row
from linucb.bandit.hashing import mixed
from linucb.bandit.select.ranking import Ranking, rank, struck
from linucb.bandit.select.rulebook import UNLIMITED, Rulebook


class Chooser(Protocol):
    def choose(self, is_open: Mask, sizes: Ints, seeds: Hashes, slots_left: int) -> Ranking:
        """Ranks one slot. Each row has `sizes` open arms."""


class Scored(NamedTuple):
    """Chooses by a full matrix of scores."""

    scores: Floats
    hashes: Hashes
    random: Mask | None

    def choose(self, is_open: Mask, sizes: Ints, seeds: Hashes, slots_left: int) -> Ranking:
        return rank(struck(self.scores.copy(), ~is_open), self.hashes, seeds, self.random, 1)


class Arrangement(NamedTuple):
    ranking: Ranking
    choices: Ints  # (n, count): how many arms were open to each slot
    is_pinned: Mask  # (n, count)


class _Pins(NamedTuple):
    """The eligible pinned arms that wait for their slots, ordered by row."""

    rows: Ints
    columns: Ints
    slots: Ints  # from 1

    def select(self, which: Mask) -> "_Pins":
        return _Pins._make(column[which] for column in self)


def arrange(
    rules: Rulebook, chooser: Chooser, arms: Ints, eligible: Mask, seeds: Hashes, asked: Ints, count: int
) -> Arrangement:
    """Fills `count` slots for each row. `arms` is (k,) or (n, k), and pins to slots beyond `asked` are left out."""
    n, every_row = len(eligible), np.arange(len(eligible))
    pin_of = rules.table.pins[arms]
    free, has_pin = eligible & (pin_of == 0), pin_of > 0
    rows, columns = cells_of(eligible & has_pin)
    pins = _Pins(rows, columns, np.broadcast_to(pin_of, eligible.shape)[rows, columns])
    pins = pins.select(pins.slots <= asked[rows])
    quota, slots = _Quota(rules, arms, n), []
    for slot in range(count):
        crowded = quota.crowded(pins)
        is_open = free.copy() if crowded is None else free & ~crowded
        sizes, is_pinned = count_by_row(is_open), np.zeros(n, bool)
        if (is_due := _due(pins, slot, sizes)).any():
            due, pins = pins.select(is_due), pins.select(~is_due)
            due = quota.preferred(due, pins)
            is_pinned[due.rows] = True
            is_open[is_pinned] = False
            is_open[due.rows, due.columns] = True
            sizes = np.where(is_pinned, np.bincount(due.rows, minlength=n), sizes)
        chosen = chooser.choose(is_open, sizes, seeds, count - slot)
        slots.append((*chosen, sizes[:, None], is_pinned[:, None]))
        if slot + 1 == count or not sizes.any():
            break
        free[every_row, chosen.columns[:, 0]] &= sizes == 0
        quota.take(sizes.nonzero()[0], chosen.columns[sizes > 0, 0])
        # A pinned slot can give back places that it held. The arms that this lets in have not lost the earlier draws,
        # so with the same tie-break keys they would win more than their share.
        seeds = np.where(is_pinned, mixed(seeds), seeds)
    *ranking, choices, pinned = map(np.hstack, zip(*slots, strict=True))
    return Arrangement(Ranking(*ranking), choices, pinned)


def _due(pins: _Pins, slot: int, sizes: Ints) -> Mask:
    """Returns the pins that take this slot. An answer has no gaps, so they move up if no other arm is open to it."""
    next_slot = np.full(len(sizes), UNLIMITED)
    np.minimum.at(next_slot, pins.rows, pins.slots)
    is_due: Mask = (pins.slots == next_slot[pins.rows]) & ((pins.slots == slot + 1) | (sizes[pins.rows] == 0))
    return is_due


class _Quota:
    """Counts each answer's labels against `at_most`. A label of a row is kept as one number, its key."""

    def __init__(self, rules: Rulebook, arms: Ints, n: int) -> None:
        self._rules, self._arms, self._n = rules, arms, n
        self._taken = np.zeros(0, np.int64)

    def take(self, rows: Ints, columns: Ints) -> None:
        if self._rules.at_most:
            self._taken = np.concatenate((self._taken, self._keys(rows, columns)[1]))

    def crowded(self, pins: _Pins) -> Mask | None:
        """Returns the arms with a label that has no place left, or None if there are none."""
        if not self._rules.at_most or not len(full := self._full(pins)):
            return None
        labels = self._rules.labels
        return labels.holders(self._n, full // len(labels), full % len(labels), self._arms)

    def preferred(self, due: _Pins, later: _Pins) -> _Pins:
        """Of several arms pinned to one slot, keeps those within the limits, or all if none is."""
        if not self._rules.at_most or (due.rows[1:] != due.rows[:-1]).all():
            return due
        places, keys = self._keys(due.rows, due.columns)
        fits = np.bincount(places[np.isin(keys, self._full(later))], minlength=len(due.rows)) == 0
        return due.select(fits | ~np.isin(due.rows, due.rows[fits]))

    def _full(self, pins: _Pins) -> Ints:
        """Returns the keys at their limit. A pinned slot holds a place for each label that an arm pinned to it has."""
        keys = self._taken
        if len(pins.rows):
            places, pinned = self._keys(pins.rows, pins.columns)
            span = pins.slots.max() + 1
            held, _ = np.unique(pinned * span + pins.slots[places], return_counts=True)  # sorting beats hashing here
            keys = np.concatenate((keys, held // span))
        keys, counts = np.unique(keys, return_counts=True)
        return keys[counts >= self._rules.limits[keys % max(len(self._rules.labels), 1)]]

    def _keys(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Returns the labels of these cells, each as a place among them and a key."""
        labels = self._rules.labels
        places, codes = labels.of(self._arms[columns] if self._arms.ndim == 1 else self._arms[rows, columns])
        return places, rows[places] * len(labels) + codes
