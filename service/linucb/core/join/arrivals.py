"""Unpacks consecutive journal batches into one set of columns, so that Join can process them all at once."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Strings, Table
from linucb.core.experiment.labels import LABEL, Labels
from linucb.core.join.changes import SILENT, VOID, effective_rewards
from linucb.core.join.window import IMPRESSION, REWARD, UNUSED
from linucb.core.journal.records import FALLBACK_WEIGHT, ROW, ROW_BITS, EventBatch


class DecodedBatch(NamedTuple):
    offset: int
    stamp_ms: int
    batch: EventBatch


class Arrivals(NamedTuple):
    """Impressions and rewards in journal order. `X` has a row for each impression, without its weight."""

    rows: Table  # ROW
    positions: Ints
    arms: Strings
    ticks: Ints
    caps: Ints
    is_reward: Mask
    labels: Labels
    X: Floats

    def impressions(self) -> tuple[Table, Strings]:
        """Returns the impressions as the window stores them, but for the numbers of their features."""
        which = ~self.is_reward if len(self.X) < len(self.rows) else slice(None)
        events = np.zeros(len(self.X), IMPRESSION)
        events["position"], events["tick"], events["effective"] = self.positions[which], self.ticks[which], SILENT
        events["slots"], events["flags"] = self.rows["slots"][which], self.rows["flags"][which]
        events["label"], events["weight"] = self.labels[which], self.rows["weight"][which]
        return events, self.arms[which]

    def rewards(self) -> tuple[Table, Strings]:
        """Returns the rewards as the window stores them."""
        which = self.is_reward.nonzero()[0]
        events = np.zeros(len(which), REWARD)
        events["position"], events["used_by"] = self.positions[which], UNUSED
        events["effective"] = effective_rewards(self.rows["value"][which])
        events["effective"][self.rows["weight"][which] == FALLBACK_WEIGHT] = VOID
        return events, self.arms[which]


def unpack(records: Sequence[DecodedBatch], width: int) -> tuple[Arrivals, Ints]:
    """Returns the rows that count, and the positions of the impressions that were journaled too late to count."""
    batches = [record.batch for record in records]
    rows = np.frombuffer(b"".join([batch.rows for batch in batches]), ROW)
    by_record = np.array(
        [(at << ROW_BITS, stamp - b.window_ms, b.cap, b.clock.tick, len(b.arms)) for at, stamp, b in records]
    )
    lengths = by_record[:, -1]
    by_record[:, 0] -= lengths.cumsum() - lengths
    bases, oldest_ms, caps, ticks, _ = by_record.repeat(lengths, axis=0).T
    positions = bases + np.arange(len(rows))
    arms = np.fromiter(map(_interned, chain.from_iterable([batch.arms for batch in batches])), object, len(rows))
    is_reward = np.repeat([not batch.features for batch in batches], lengths)

    X = np.frombuffer(b"".join([batch.features for batch in batches]), "<f8").reshape(-1, width)

    columns = rows, positions, arms, ticks, caps, is_reward, labels_in(batches)
    expired = (rows["time_ms"] < oldest_ms) & ~is_reward
    if expired.any():
        return Arrivals._make([*(column[~expired] for column in columns), X[~expired[~is_reward]]]), positions[expired]
    return Arrivals(*columns, X), positions[:0]


def labels_in(batches: Sequence[EventBatch]) -> Labels:
    """Returns the label of each row, which is 0 where there was no experiment."""
    return np.frombuffer(
        b"".join([batch.labels or bytes(LABEL.itemsize * len(batch.arms)) for batch in batches]), LABEL
    )


@lru_cache(maxsize=2**17)
def _interned(arm: str | None) -> str | None:
    """Lets all of an arm's open events share one string. `sys.intern` would never free it on Python 3.12."""
    return arm
