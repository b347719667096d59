"""Unpacks consecutive journal batches into one set of columns, so that many small records cost like one."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, Strings
from linucb.loop.changes import SILENT, standings_of
from linucb.loop.journal import ROW, ROW_BITS, Batch, Flag
from linucb.loop.window import EVENT


class Stamped(NamedTuple):
    offset: int
    stamp_ms: int
    batch: Batch


class Arrivals(NamedTuple):
    events: np.ndarray  # EVENT
    arms: Strings
    X: Floats  # with the slot's weight applied; zero for a reward
    keys: Hashes
    is_reward: Mask
    is_first: Mask  # a reward, or the first slot of an answer
    caps: Ints


def unpack(records: Sequence[Stamped], width: int) -> tuple[Arrivals, Ints]:
    """The rows that count, and the positions of the expired impressions, which do not."""
    batches = [record.batch for record in records]
    rows = np.frombuffer(b"".join([batch.rows for batch in batches]), ROW)
    by_record = np.array(
        [(at << ROW_BITS, stamp - b.window_ms, b.cap, b.clock.tick, len(b.arms)) for at, stamp, b in records]
    )
    lengths = by_record[:, -1]
    by_record[:, 0] -= lengths.cumsum() - lengths
    bases, oldest_ms, caps, ticks, _ = by_record.repeat(lengths, axis=0).T
    is_reward = rows["flags"] & Flag.REWARD.value != 0

    events = np.zeros(len(rows), EVENT)
    events["position"], events["tick"] = bases + np.arange(len(rows)), ticks
    events["standing"], events["slots"], events["flags"] = SILENT, rows["slots"], rows["flags"]
    features = [batch.features or bytes(8 * width * len(batch.arms)) for batch in batches]
    X = np.frombuffer(b"".join(features), "<f8").reshape(-1, width)
    if is_reward.any():
        events["standing"][is_reward] = standings_of(rows["value"][is_reward])
    if ((rows["weight"] != 1) & ~is_reward).any():
        X = X * rows["weight"][:, None]
    arms = np.fromiter(map(_shared, chain.from_iterable([batch.arms for batch in batches])), object, len(rows))

    arrivals = Arrivals(events, arms, X, rows["key"], is_reward, rows["slot"] == 0, caps)
    expired = (rows["time_ms"] < oldest_ms) & ~is_reward
    if expired.any():
        arrivals = Arrivals._make(column[~expired] for column in arrivals)
    return arrivals, events["position"][expired]


@lru_cache(maxsize=2**17)
def _shared(arm: str | None) -> str | None:
    """One string for all of an arm's open events. `sys.intern` would never free it on Python 3.12."""
    return arm
