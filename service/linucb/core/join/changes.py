"""What Join puts out: changes in the standing of impressions, and things to count, each at a journal position.

An impression's *standing* is the one reward that stands for it. Standings are ordered so that the highest
wins, which is why neither the order of rewards nor their repeats can matter.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Mask, Strings, Table
from linucb.bandit.model.statistics import amounts_of
from linucb.core.journal.records import Flag

UNSEEN, SILENT, NO_CLICK, CANCELLED = -3.0, -2.0, -1.0, 0.0  # then come the rewards above 0, as themselves
VOID = math.inf

CHANGE = np.dtype(
    [("at", "i8"), ("impression", "i8"), ("before", "f8"), ("after", "f8"), ("tick", "i8"), ("flags", "u1")]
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
    rows: Table  # CHANGE
    arms: Strings
    X: Floats  # with the slot's weight applied
    counts: Table  # COUNT

    @classmethod
    def none(cls, width: int) -> "Changes":
        return cls(np.zeros(0, CHANGE), np.zeros(0, object), np.zeros((0, width)), np.zeros(0, COUNT))

    @classmethod
    def joined(cls, parts: Sequence["Changes"]) -> "Changes":
        if len(parts) == 1:
            return parts[0]
        rows, arms, X, counts = zip(*parts, strict=True)
        return cls(_joined(rows), np.concatenate(arms), np.concatenate(X), _joined(counts))

    def between(self, start: int, end: int) -> "Changes":
        at, counted_at = self.rows["at"], self.counts["at"]
        inside, counts = (at >= start) & (at < end), self.counts[(counted_at >= start) & (counted_at < end)]
        if inside.all():
            return self._replace(counts=counts)
        rows = inside.nonzero()[0]
        return Changes(self.rows.take(rows), self.arms.take(rows), self.X.take(rows, axis=0), counts)

    def amounts(self) -> Floats:
        """What each row adds to its arm's totals, before forgetting."""
        before, after, flags = self.rows["before"], self.rows["after"], self.rows["flags"]
        amounts = _worth(after, flags)
        corrections = (before != UNSEEN).nonzero()[0]
        amounts[corrections] -= _worth(before[corrections], flags[corrections])
        return amounts

    def openings(self) -> Mask:
        opened: Mask = self.rows["before"] == UNSEEN
        return opened

    def first_clicks(self) -> Mask:
        clicked: Mask = (self.rows["before"] <= 0) & _is_click(self.rows["after"])
        return clicked


def _worth(standings: Floats, flags: Table) -> Floats:
    teaches, silence_teaches = flags & Flag.PAUSED.value == 0, flags & Flag.IGNORE_SILENCE.value == 0
    clicked = _is_click(standings) & teaches
    unclicked = ((standings == NO_CLICK) | ((standings == SILENT) & silence_teaches)) & teaches
    return amounts_of((clicked | unclicked).astype(np.float64), np.where(clicked, standings, 0))


def _is_click(standings: Floats) -> Mask:
    return (standings > 0) & (standings < VOID)


def _joined(tables: Sequence[Table]) -> Table:
    # np.concatenate compares the fields of every part, which costs more than the copy.
    return np.frombuffer(b"".join(table.tobytes() for table in tables), tables[0].dtype)
