"""Fills answers one slot at a time, under pins and `at_most`.

Which arms are open to a slot depends only on the request and on the slots before it. The best open arm and a random
one are both chosen from that set, so a slot's propensity is its true probability, given those before it.
"""

from typing import NamedTuple, Protocol

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, cells_of, count_by_row, distinct
from linucb.bandit.hashing import mixed
from linucb.bandit.select.ranking import EXCLUDED, Ranking, rank, struck
from linucb.bandit.select.rulebook import UNLIMITED, Rulebook
from linucb.limits import MAX_COUNT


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
    n, pin_of = len(eligible), rules.table.pins[arms]
    free, pins = eligible & (pin_of == 0), _pins_among(eligible, pin_of, asked)
    quota, shape = _Quota(rules, arms, n, pins), (n, count)
    ranking = Ranking(np.zeros(shape, np.int64), np.full(shape, EXCLUDED), np.ones(shape))
    choices, is_pinned = np.zeros(shape, np.int64), np.zeros(shape, bool)
    for slot in range(count):
        is_open = quota.within_limits(free)
        sizes = count_by_row(is_open)
        if has_pins := len(pins.rows) and np.count_nonzero(is_due := _due(pins, slot, sizes)):
            due, pins = pins.select(is_due), pins.select(~is_due)
            quota.hold(pins)
            due = quota.preferred(due)
            is_pinned[due.rows, slot], is_open[due.rows] = True, False
            is_open[due.rows, due.columns] = True
            sizes[due.rows] = np.bincount(due.rows)[due.rows]
        if not len(rows := sizes.nonzero()[0]):
            break
        chosen = chooser.choose(is_open, sizes, seeds, count - slot)
        for whole, part in zip((*ranking, choices), (*chosen, sizes), strict=True):
            whole[:, slot] = part.ravel()
        if slot + 1 < count:
            columns = ranking.columns[rows, slot]
            free[rows, columns] = False
            quota.take(rows, columns)
            if has_pins:
                # A pinned slot can give back places that it held. The arms that this lets in have not lost the earlier
                # draws, so with the same tie-break keys they would win more than their share.
                seeds = np.where(is_pinned[:, slot], mixed(seeds), seeds)
    return Arrangement(ranking, choices, is_pinned)


def _pins_among(eligible: Mask, pin_of: Ints, asked: Ints) -> _Pins:
    rows, columns = cells_of(eligible & (pin_of > 0))
    pins = _Pins(rows, columns, _at(pin_of, rows, columns))
    return pins.select(pins.slots <= asked[rows])


def _at(values: Ints, rows: Ints, columns: Ints) -> Ints:
    """Returns some cells of a matrix, which is given as one row if all its rows are alike."""
    return values[columns] if values.ndim == 1 else values[rows, columns]


def _due(pins: _Pins, slot: int, sizes: Ints) -> Mask:
    """Returns the pins that take this slot. An answer has no gaps, so they move up if no other arm is open to it."""
    is_due: Mask = pins.slots == slot + 1
    if np.count_nonzero(sizes) < len(sizes):
        next_slot = np.full(len(sizes), UNLIMITED)
        np.minimum.at(next_slot, pins.rows, pins.slots)
        is_due |= (pins.slots == next_slot[pins.rows]) & (sizes[pins.rows] == 0)
    return is_due


class _Quota:
    """Counts each answer's labels against `at_most`. A label of a row is kept as one number, its key."""

    def __init__(self, rules: Rulebook, arms: Ints, n: int, pins: _Pins) -> None:
        self._rules, self._arms, self._n = rules, arms, n
        self._codes = len(rules.labels) if rules.at_most else 0
        self._taken = self._held = np.zeros(0, np.int64)
        self.hold(pins)

    def hold(self, pins: _Pins) -> None:
        """Holds, for each slot that these pins wait for, one place for each label that an arm pinned to it has."""
        self._held = self._held[:0]
        if self._codes and len(pins.rows):
            places, keys = self._keys(pins.rows, pins.columns)
            self._held = distinct(keys * (MAX_COUNT + 1) + pins.slots[places]) // (MAX_COUNT + 1)

    def take(self, rows: Ints, columns: Ints) -> None:
        if self._codes:
            self._taken = np.concatenate((self._taken, self._keys(rows, columns)[1]))

    def within_limits(self, free: Mask) -> Mask:
        """Returns a copy of `free` without the arms that have a label with no place left."""
        if not self._codes or not len(full := self._full()):
            return free.copy()
        rows, codes = np.divmod(full, self._codes)
        return free > self._rules.labels.holders(self._n, rows, codes, self._arms)

    def preferred(self, due: _Pins) -> _Pins:
        """Of several arms pinned to one slot, keeps those within the limits, or all if none is."""
        if not self._codes or not np.count_nonzero(due.rows[1:] == due.rows[:-1]):
            return due
        places, keys = self._keys(due.rows, due.columns)
        fits = np.bincount(places[np.isin(keys, self._full())], minlength=len(due.rows)) == 0
        return due.select(fits | ~np.isin(due.rows, due.rows[fits]))

    def _full(self) -> Ints:
        """Returns the keys at their limit, in order."""
        keys = np.concatenate((self._taken, self._held))
        keys.sort()
        counts_so_far = np.arange(1, len(keys) + 1) - keys.searchsorted(keys)
        full: Ints = keys[counts_so_far == self._rules.limits[keys % self._codes]]
        return full

    def _keys(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Returns the labels of these cells, each as a place among them and a key."""
        places, codes = self._rules.labels.of(_at(self._arms, rows, columns))
        return places, rows[places] * self._codes + codes
