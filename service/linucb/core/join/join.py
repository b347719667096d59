"""The stream join of impressions and rewards, over one journal partition.

Join has no clock and no settings, and its output does not depend on how the records are sliced. Every event stays open
until a mark or the cap closes it. Impressions and rewards have separate caps, so a flood of rewards cannot close an
impression.
"""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Strings, Table
from linucb.bandit.model.forgetting import Clock
from linucb.core.experiment.labels import LABEL
from linucb.core.join.arrivals import Arrivals, DecodedBatch, unpack
from linucb.core.join.changes import CHANGE, COUNT, SILENT, UNSEEN, Changes, Outcome
from linucb.core.join.credit import DUPLICATE, Matching
from linucb.core.join.window import UNUSED, OpenFeatures, OpenImpression, OpenReward, Window
from linucb.core.journal.records import FORMAT, ROW, EventBatch, JournalRecord, Mark, offset_of, position_of
from linucb.errors import Damaged

CLOCK_SKEW = 1.1  # an event may close once it is this many windows old
_EXPIRY_STEPS = 50  # per window


class Join:
    """Keeps a partition's open events, and turns each new record into changes to the model.

    Its state is only in memory. A new Join that reads from `recovery_offset` gives the same output from `position` on.
    """

    def __init__(self, width: int, offset: int) -> None:
        self._width = width
        self._impressions, self._rewards = Window(OpenImpression), Window(OpenReward)
        self._features = OpenFeatures(width)
        self.position = position_of(offset)  # everything below it has been folded
        self.pending = 0  # open impressions, without duplicates
        self.clock = Clock()
        # In each (position, offset), the events from that position on can be recovered by reading from that offset.
        self._dependencies: deque[tuple[int, int]] = deque()
        # (time in ms, offset): from that time on, a mark may close what is below the offset
        self._expiries: deque[tuple[float, int]] = deque()

    @property
    def recovery_offset(self) -> int:
        return self._dependencies[0][1] if self._dependencies else offset_of(self.position)

    def closable_below(self, now_ms: float) -> int | None:
        """Returns the offset below which a mark may close events, or None if no open event has outlived its window."""
        due = bisect_right(self._expiries, (now_ms, math.inf))
        return self._expiries[due - 1][1] if due else None

    def fold(self, records: Iterable[JournalRecord]) -> Changes:
        """Processes records in order. It skips and counts a damaged one, and raises TooNew at a newer format."""
        parts: list[Changes] = []
        batches: list[DecodedBatch] = []
        for offset, stamp_ms, value in records:
            self.position = position_of(offset + 1)
            record = self._decode(value)
            if isinstance(record, EventBatch):
                batches.append(DecodedBatch(offset, stamp_ms, record))
                continue
            parts += self._take(batches)
            batches = []
            at = np.array([position_of(offset)])
            if not record:
                parts.append(self._counting(at, Outcome.DAMAGED))
            elif record.below <= offset:  # or else it was meant for a journal that has been deleted since
                parts.append(self._mark(record, at))
        return Changes.joined(parts + self._take(batches) or [Changes.none(self._width)])

    def _decode(self, value: bytes | None) -> EventBatch | Mark | None:
        try:
            record = FORMAT.decode(value)
        except Damaged:
            return None
        if isinstance(record, Mark):
            return record
        n = len(record.arms)
        fits = len(record.rows) == n * ROW.itemsize and len(record.features) in (0, 8 * self._width * n)
        return record if n and fits and len(record.labels) in (0, n * LABEL.itemsize) else None

    def _take(self, batches: list[DecodedBatch]) -> list[Changes]:
        if not batches:
            return []
        self.clock = max(self.clock, *(record.batch.clock for record in batches))
        arrivals, expired = unpack(batches, self._width)
        parts = [self._counting(expired, Outcome.EXPIRED)] if len(expired) else []
        if not len(arrivals.rows):
            return parts
        impressions, rewards, is_reward = self._impressions, self._rewards, arrivals.is_reward
        ends, tails = _ends_and_tails(impressions.end, impressions.tail, ~is_reward, arrivals.caps)
        # A reward needs to stay open only until its context comes, so a quarter of the cap is plenty.
        reward_caps = np.minimum(arrivals.caps, arrivals.caps // 4 + 1000)
        reward_ends, reward_tails = _ends_and_tails(rewards.end, rewards.tail, is_reward, reward_caps)
        first, (shown, arms), is_head = impressions.end, arrivals.impressions(), arrivals.rows["slot"][~is_reward] == 0
        shown["features"] = self._features.append(arrivals.X, is_head)
        impressions.append(shown, arms)
        if reward_ends[-1] > rewards.end:
            rewards.append(*arrivals.rewards())
        matching = self._match(arrivals, np.where(is_reward, reward_ends, ends) - 1, tails, reward_tails)
        self._note_dependency(int(arrivals.positions[0]), offset_of(min([self._oldest(), *matching.depends_on])))
        self._note_expiries(batches)
        parts.append(self._openings(shown, arms, arrivals.X, is_head, np.array(matching.duplicates, np.int64) - first))
        parts += matching.changes(self._features, self._width)
        if tails[-1] > impressions.tail or reward_tails[-1] > rewards.tail:
            closed_at = (
                arrivals.positions[moved.searchsorted(np.arange(tail, moved[-1]), "right")]
                for tail, moved in ((impressions.tail, tails), (rewards.tail, reward_tails))
            )
            parts += self._close(*closed_at, by_cap=True)
        return parts

    def _match(self, arrivals: Arrivals, numbers: Ints, tails: Ints, reward_tails: Ints) -> Matching:
        """Indexes the arrivals, and hands those that share an id with any other event to Matching."""
        heads = (arrivals.rows["slot"] == 0).nonzero()[0]
        rows = heads[arrivals.rows["key"][heads].argsort(kind="stable")]
        keys, is_reward, numbers = arrivals.rows["key"][rows], arrivals.is_reward[rows], numbers[rows]
        impressions, rewards = self._impressions, self._rewards
        last_impressions, last_rewards = impressions.index.latest(keys), rewards.index.latest(keys)
        impressions.index.add(keys[~is_reward], numbers[~is_reward], impressions.tail)
        rewards.index.add(keys[is_reward], numbers[is_reward], rewards.tail)

        shared = (last_impressions >= impressions.tail) | (last_rewards >= rewards.tail)
        twins = (keys[1:] == keys[:-1]).nonzero()[0]
        shared[twins] = shared[twins + 1] = True
        matching, chosen = Matching(impressions, rewards), shared.nonzero()[0]
        columns = keys, numbers, is_reward, last_impressions, last_rewards, tails[rows], reward_tails[rows]
        # Ids do not affect each other, so they are taken one after another, each in order of arrival.
        last_key = last_impression = last_reward = -1
        for key, number, reward, *latest, tail, reward_tail in zip(
            *(column[chosen].tolist() for column in columns), strict=True
        ):
            if key != last_key:
                last_key, (last_impression, last_reward) = key, latest
            if reward:
                matching.reward(number, last_impression, last_reward, tail, reward_tail)
                last_reward = number
            else:
                matching.impression(number, last_impression, last_reward, tail, reward_tail)
                last_impression = number
        return matching

    def _openings(self, events: Table, arms: Strings, X: Floats, is_head: Mask, duplicates: Ints) -> Changes:
        if len(duplicates):
            kept = np.delete(np.arange(len(events)), duplicates)
            events, arms, X, is_head = events[kept], arms[kept], X[kept], is_head[kept]
        self.pending += len(events)
        rows = np.empty(len(events), CHANGE)
        rows["at"] = rows["impression"] = events["position"]
        rows["before"], rows["after"] = UNSEEN, SILENT
        rows["tick"], rows["flags"] = events["tick"], events["flags"]
        rows["label"], rows["contexts"] = events["label"], is_head
        weights = events["weight"]
        return Changes(rows, arms, X if (weights == 1).all() else X * weights[:, None], np.zeros(0, COUNT))

    def _mark(self, mark: Mark, at: Ints) -> Changes:
        below = position_of(mark.below)
        closed_at = (at.repeat(each.first_from(below) - each.tail) for each in (self._impressions, self._rewards))
        return Changes.joined(self._close(*closed_at, by_cap=False))

    def _close(self, impressions_at: Ints, rewards_at: Ints, *, by_cap: bool) -> list[Changes]:
        """Closes the oldest impressions and rewards. Each array entry is the journal position that closes one event."""
        impressions, rewards = self._impressions, self._rewards
        originals = impressions.close(impressions.tail + len(impressions_at), "flags") & DUPLICATE == 0
        unused = rewards.close(rewards.tail + len(rewards_at), "used_by") == UNUSED
        self.pending -= int(originals.sum())
        self._features.keep_from(impressions.event(impressions.tail) if impressions else None)
        if impressions or rewards:
            oldest = self._oldest()
            while len(self._dependencies) > 1 and self._dependencies[1][0] <= oldest:
                self._dependencies.popleft()
            while self._expiries[0][1] <= offset_of(oldest):
                self._expiries.popleft()
        else:
            self._dependencies.clear()
            self._expiries.clear()
        capped = self._counting(impressions_at[originals & by_cap], Outcome.CAPPED)
        return [self._counting(rewards_at[unused], Outcome.UNMATCHED), capped]

    def _oldest(self) -> int:
        """Returns the position of the oldest open event. There must be one."""
        return min(each.event(each.tail).position for each in (self._impressions, self._rewards) if each)

    def _note_dependency(self, position: int, offset: int) -> None:
        while self._dependencies and self._dependencies[-1][1] >= offset:
            position, _ = self._dependencies.pop()
        self._dependencies.append((position, offset))

    def _note_expiries(self, batches: list[DecodedBatch]) -> None:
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


def _ends_and_tails(end: int, tail: int, is_added: Mask, caps: Ints) -> tuple[Ints, Ints]:
    """Returns a window's end and tail after each arrival. `is_added` says which arrivals go into this window."""
    ends = end + is_added.cumsum()
    return ends, np.maximum.accumulate(np.maximum((ends - caps) * is_added, tail))
