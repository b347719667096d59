"""Finds the latest event with a key, for many keys at once, in 16 bytes an event (a dict takes over 100)."""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Hashes, Ints

NONE = -1
_RATIO = 6
_SMALL_RUN = 512


class _Run(NamedTuple):
    keys: Hashes  # sorted; equal keys in the order of their numbers
    numbers: Ints


class Index:
    """A log-structured index of a few sorted runs, each several times longer than the next."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def latest(self, keys: Hashes) -> Ints:
        """Returns the number of each key's latest event, which may have closed, or NONE. Sorted keys are fastest."""
        found = np.full(len(keys), NONE)
        for run in self._runs:
            places = run.keys.searchsorted(keys, "right") - 1
            hits = (run.keys[places] == keys).nonzero()[0]
            if len(hits):
                found[hits] = run.numbers[places[hits]]
        return found

    def add(self, keys: Hashes, numbers: Ints, tail: int) -> None:
        """Adds events. `keys` must be sorted, and `numbers` higher than any before. Those below `tail` are closed."""
        if not len(keys):
            return
        merging, length = [_Run(keys, numbers)], len(keys)
        while self._runs and len(self._runs[-1].keys) <= max(length * _RATIO, _SMALL_RUN):
            merging.insert(0, self._runs.pop())
            length += len(merging[0].keys)
        keys, numbers = map(np.concatenate, zip(*merging, strict=True))
        order = keys.argsort(kind="stable")
        if numbers.min() < tail:
            order = order[numbers[order] >= tail]
        if len(order):
            self._runs.append(_Run(keys[order], numbers[order]))
