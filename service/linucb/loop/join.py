"""Join: the fold over one journal partition that turns impressions and rewards into changes.

It has no clock and no settings, and its output does not depend on how the records are sliced. Every event,
duplicates and used rewards included, stays open until the tail passes it. What a new event does depends only
on the open ones, and theirs on those that were open when they arrived. So a new Join that reads from
`recovery_offset` puts out, from `position` on, exactly what this one would.
"""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable

import numpy as np

from linucb.bandit.arrays import Ints, Table
from linucb.bandit.forgetting import Clock
from linucb.bandit.stored import Damaged
from linucb.loop.arrivals import Arrivals, Stamped, unpack
from linucb.loop.changes import CHANGE, COUNT, SILENT, UNSEEN, Changes, Outcome
from linucb.loop.index import Index
from linucb.loop.journal import FORMAT, ROW, Batch, Flag, Mark, offset_of, position_of
from linucb.loop.matching import DUPLICATE, WAITING, Matching
from linucb.loop.window import Window

CLOCK_SKEW = 1.1  # an event may close once it is this many windows old
_EXPIRY_STEPS = 50  # a window


class Join:
    def __init__(self, width: int, offset: int) -> None:
        self._width = width
        self._window = Window(width)
        self._impressions, self._rewards = Index(), Index()
        self.position = position_of(offset)  # everything below it has been folded
        self.pending = 0  # open impressions, without duplicates
        self.clock = Clock()
        # (event number, the tail's offset when it arrived), wherever that offset changed
        self._tails: deque[tuple[int, int]] = deque()
        # (time in ms, offset): from that time on, a mark may close what is below the offset
        self._expiries: deque[tuple[float, int]] = deque()

    @property
    def recovery_offset(self) -> int:
        return self._tails[0][1] if self._tails else offset_of(self.position)

    def closable_below(self, now_ms: float) -> int | None:
        """The offset for a mark, if any open event has outlived its window."""
        due = bisect_right(self._expiries, (now_ms, math.inf))
        return self._expiries[due - 1][1] if due else None

    def fold(self, records: Iterable[tuple[int, int, bytes | None]]) -> Changes:
        """Takes (offset, broker's stamp in ms, value) in order. Skips a damaged record; raises TooNew."""
        parts: list[Changes] = []
        batches: list[Stamped] = []
        for offset, stamp_ms, value in records:
            self.position = position_of(offset + 1)
            record = self._decode(value)
            if isinstance(record, Batch):
                batches.append(Stamped(offset, stamp_ms, record))
                continue
            parts += self._take(batches)
            batches = []
            at = np.array([position_of(offset)])
            parts.append(self._mark(record, at) if record else self._counting(at, Outcome.DAMAGED))
        return Changes.joined(parts + self._take(batches) or [Changes.none(self._width)])

    def _decode(self, value: bytes | None) -> Batch | Mark | None:
        try:
            record = FORMAT.decode(value)
        except Damaged:
            return None
        if isinstance(record, Mark):
            return record
        n = len(record.arms)
        is_reward = record.rows[-1:] == bytes([Flag.REWARD])
        fits = len(record.rows) == n * ROW.itemsize and len(record.features) == 8 * self._width * n * (not is_reward)
        return record if n and fits else None

    def _take(self, batches: list[Stamped]) -> list[Changes]:
        if not batches:
            return []
        self.clock = max(self.clock, *(record.batch.clock for record in batches))
        arrivals, expired = unpack(batches, self._width)
        parts = [self._counting(expired, Outcome.EXPIRED)] if len(expired) else []
        if not len(arrivals.events):
            return parts
        window = self._window
        first = window.end
        window.append(arrivals.events, arrivals.arms, arrivals.X)
        self._note_tail(first)
        self._note_expiries(batches)
        tails = np.maximum.accumulate(np.maximum(np.arange(first + 1, window.end + 1) - arrivals.caps, window.tail))
        matching = self._match(arrivals, first, tails)
        parts.append(self._openings(arrivals, np.array(matching.duplicates, np.int64) - first))
        if matching.has_output:
            parts.append(matching.changes(self._width))
        if tails[-1] > window.tail:
            closed_by = tails.searchsorted(np.arange(window.tail, tails[-1]), "right")
            parts += self._close(int(tails[-1]), arrivals.events["position"][closed_by], by_cap=True)
        return parts

    def _match(self, arrivals: Arrivals, first: int, tails: Ints) -> Matching:
        """Indexes the arrivals, and hands those that share an id with any other event to Matching."""
        heads = arrivals.is_first.nonzero()[0]
        rows = heads[arrivals.keys[heads].argsort(kind="stable")]
        keys, is_reward, tail = arrivals.keys[rows], arrivals.is_reward[rows], self._window.tail
        impressions, rewards = self._impressions.latest(keys), self._rewards.latest(keys)
        self._impressions.add(keys[~is_reward], rows[~is_reward] + first, tail)
        self._rewards.add(keys[is_reward], rows[is_reward] + first, tail)

        shared = is_reward | (np.maximum(impressions, rewards) >= tail)
        twins = (keys[1:] == keys[:-1]).nonzero()[0]
        shared[twins] = shared[twins + 1] = True
        matching, chosen = Matching(self._window), shared.nonzero()[0]
        columns = keys, rows + first, is_reward, impressions, rewards, tails[rows]
        # Ids do not affect each other, so they are taken one after another, each in order of arrival.
        last_key = last_impression = last_reward = -1
        for key, number, reward, *latest, its_tail in zip(
            *(column[chosen].tolist() for column in columns), strict=True
        ):
            if key != last_key:
                last_key, (last_impression, last_reward) = key, latest
            if reward:
                matching.reward(number, last_impression, last_reward, its_tail)
                last_reward = number
            else:
                matching.impression(number, last_impression, last_reward, its_tail)
                last_impression = number
        return matching

    def _openings(self, arrivals: Arrivals, duplicates: Ints) -> Changes:
        opens = ~arrivals.is_reward
        opens[duplicates] = False
        events, arms, X = arrivals.events, arrivals.arms, arrivals.X
        if not opens.all():
            events, arms, X = (column.compress(opens, axis=0) for column in (events, arms, X))
        self.pending += len(events)
        rows = np.empty(len(events), CHANGE)
        rows["at"] = rows["impression"] = events["position"]
        rows["before"], rows["after"], rows["tick"], rows["flags"] = (
            UNSEEN,
            SILENT,
            events["tick"],
            events["flags"],
        )
        return Changes(rows, arms, X, np.zeros(0, COUNT))

    def _mark(self, mark: Mark, at: Ints) -> Changes:
        tail = self._window.first_from(position_of(mark.below))
        return Changes.joined(self._close(tail, at.repeat(tail - self._window.tail), by_cap=False))

    def _close(self, tail: int, at: Ints, *, by_cap: bool) -> list[Changes]:
        """`at` holds, for each event that closes, the position of what closes it."""
        window = self._window
        flags: Table = window.close(tail)
        originals = flags & (Flag.REWARD.value | DUPLICATE) == 0
        self.pending -= int(originals.sum())
        if tail == window.end:
            for emptied in (self._tails, self._expiries, self._impressions, self._rewards):
                emptied.clear()
        else:
            oldest_offset = offset_of(window.event(tail).position)
            while len(self._tails) > 1 and self._tails[1][0] <= tail:
                self._tails.popleft()
            while self._expiries[0][1] <= oldest_offset:
                self._expiries.popleft()
        unmatched = self._counting(at[flags & WAITING != 0], Outcome.UNMATCHED)
        return [unmatched, self._counting(at[originals & by_cap], Outcome.CAPPED)]

    def _note_tail(self, number: int) -> None:
        offset = offset_of(self._window.event(self._window.tail).position)
        if not self._tails or self._tails[-1][1] != offset:
            self._tails.append((number, offset))

    def _note_expiries(self, batches: list[Stamped]) -> None:
        expiries = self._expiries
        for offset, stamp_ms, batch in batches:
            time_ms = stamp_ms + CLOCK_SKEW * batch.window_ms
            if expiries and time_ms <= expiries[-1][0]:
                expiries[-1] = expiries[-1][0], offset + 1
            else:
                expiries.append((time_ms + batch.window_ms / _EXPIRY_STEPS, offset + 1))

    def _counting(self, at: Ints, outcome: Outcome) -> Changes:
        counts = np.empty(len(at), COUNT)
        counts["at"], counts["outcome"] = at, outcome
        return Changes.none(self._width)._replace(counts=counts)
