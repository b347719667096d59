"""Join's output, which is changes to the effective rewards of impressions, and outcomes for the metrics.

An impression's *effective reward* is the highest of its rewards, in the order of the constants below. So neither the
order in which rewards arrive nor their duplicates can change what the model learns.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, cast

import numpy as np

from linucb.bandit.arrays import Floats, Mask, Strings, Table
from linucb.bandit.model.statistics import amounts_of
from linucb.core.journal.records import Flag

UNSEEN, SILENT, NO_CLICK, CANCELLED = -3.0, -2.0, -1.0, 0.0  # a positive reward ranks next, by its value
VOID = math.inf  # the id was answered with different arms, or a fallback was shown, so no reward can be credited

CHANGE = np.dtype(
    [
        ("at", "i8"),
        ("impression", "i8"),
        ("before", "f8"),
        ("after", "f8"),
        ("tick", "i8"),
        ("flags", "u1"),
        ("label", "u4"),
        ("contexts", "i1"),  # in an experiment, 1 if the answer now counts as shown, and -1 if it no longer does
    ]
)
COUNT = np.dtype([("at", "i8"), ("outcome", "u1")])


class Outcome(IntEnum):
    CREDITED = 0
    REPEAT = 1
    UNMATCHED = 2
    WRONG_ARM = 3
    CANCELLED = 4
    REWARD_VOID = 5
    CONTEXT_SAME = 6
    CONTEXT_VOID = 7
    CONTEXT_LATE = 8  # repeated after its first impression had closed
    CAPPED = 9
    EXPIRED = 10
    DAMAGED = 11


def effective_rewards(rewards: Floats) -> Floats:
    return np.where(rewards > 0, rewards, np.where(rewards == 0, NO_CLICK, CANCELLED))


class Changes(NamedTuple):
    """A table of changes. In each row, the event at `at` changed an effective reward from `before` to `after`."""

    rows: Table  # CHANGE
    arms: Strings
    X: Floats  # with the slot's weight applied
    counts: Table  # COUNT

    @classmethod
    def none(cls, width: int) -> "Changes":
        return cls(np.zeros(0, CHANGE), np.zeros(0, object), np.zeros((0, width)), np.zeros(0, COUNT))

    @classmethod
    def joined(cls, parts: Sequence["Changes"]) -> "Changes":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def between(self, start: int, end: int) -> "Changes":
        at, counted_at = self.rows["at"], self.counts["at"]
        inside, counts = (at >= start) & (at < end), self.counts[(counted_at >= start) & (counted_at < end)]
        if inside.all():
            return self._replace(counts=counts)
        rows = inside.nonzero()[0]
        return Changes(self.rows.take(rows), self.arms.take(rows), self.X.take(rows, axis=0), counts)

    def amounts(self) -> Floats:
        """Returns what each row adds to its arm's totals, before forgetting."""
        before, after, flags = self.rows["before"], self.rows["after"], self.rows["flags"]
        amounts = _amounts_at(after, flags)
        corrections = (before != UNSEEN).nonzero()[0]
        amounts[corrections] -= _amounts_at(before[corrections], flags[corrections])
        return amounts

    def openings(self) -> Mask:
        return cast(Mask, self.rows["before"] == UNSEEN)

    def first_clicks(self) -> Mask:
        return (self.rows["before"] <= 0) & _is_click(self.rows["after"])

    def rises(self) -> Floats:
        """Returns by how much each row raises a reward. As with `first_clicks`, a void event takes nothing back."""
        return np.where(_is_click(self.rows["after"]), self.rows["after"] - self.rows["before"].clip(0), 0)

    def measures(self) -> Floats:
        """Returns the contexts, clicks and reward that each row adds to its group, whether or not it teaches."""
        before, after = (np.where(_is_click(self.rows[each]), self.rows[each], 0) for each in ("before", "after"))
        return np.column_stack([self.rows["contexts"], np.sign(after) - np.sign(before), after - before])


def _amounts_at(effective: Floats, flags: Table) -> Floats:
    teaches, silence_teaches = flags & Flag.PAUSED.value == 0, flags & Flag.IGNORE_SILENCE.value == 0
    clicked = _is_click(effective) & teaches
    unclicked = ((effective == NO_CLICK) | ((effective == SILENT) & silence_teaches)) & teaches
    return amounts_of((clicked | unclicked).astype(np.float64), np.where(clicked, effective, 0))


def _is_click(effective: Floats) -> Mask:
    return (effective > 0) & (effective < VOID)
