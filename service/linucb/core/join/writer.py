"""Turns Join's changes into updates.

A writer keeps each change until the model has passed it, and always writes from where the model stands. So
it does not matter whose update the model took, or whether one was lost.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, looked_up
from linucb.bandit.model.forgetting import DECAY_PER_TICK, Clock
from linucb.bandit.model.statistics import CLICKS, DECAYING, IMPRESSIONS, REWARD, TOTALS, Sums, packed_length
from linucb.core.join.changes import Changes, Outcome
from linucb.core.join.join import Join
from linucb.core.journal.records import Flag, JournalRecord
from linucb.core.model.model import Model
from linucb.core.model.updates import MAX_UPDATE_BYTES, PositionRange, Update


class Tally(NamedTuple):
    """What an update covers, for its writer to count once the model has taken it."""

    outcomes: Ints  # by Outcome
    arms: list[str]
    impressions: Ints  # by arm
    clicks: Ints
    random_impressions: int
    random_clicks: int


class _Slice(NamedTuple):
    end: int
    recovery_offset: int
    changes: Changes


class PartitionState:
    """One journal partition in a writer's hands: its Join, and the changes that the model has yet to pass."""

    def __init__(self, model: Model, partition: int) -> None:
        self.partition, self._rewinds = partition, model.state.rewinds
        self.first_offset = model.state.recovery_offsets[partition]
        self.join = Join(model.arms.layout.width, self.first_offset)
        self.stride: int | None = None  # while updates are full: how many changes the next may try to take
        self._slices: deque[_Slice] = deque()

    def is_outdated(self, model: Model) -> bool:
        """Whether the model's positions were set anew since this share began, so that another must take its place."""
        return self._rewinds != model.state.rewinds

    def fold(self, model: Model, records: Iterable[JournalRecord]) -> None:
        changes = self.join.fold(records)
        # While recovering, the output is muted: the model has it already.
        if self.join.position > model.state.positions[self.partition]:
            self._slices.append(_Slice(self.join.position, self.join.recovery_offset, changes))

    def unwritten(self, model: Model) -> int:
        """About how many changes the model has yet to pass."""
        if self.is_outdated(model):
            return 0
        while self._slices and self._slices[0].end <= model.state.positions[self.partition]:
            self._slices.popleft()
        return sum(len(part.changes.rows) + 1 for part in self._slices)

    def next_range(self, model: Model, most: int) -> tuple[PositionRange, Changes]:
        """From the model's position: about `most` changes, and at least those of one position."""
        start = model.state.positions[self.partition]
        stretch = PositionRange(self.partition, start, start, model.state.recovery_offsets[self.partition])
        parts: list[Changes] = []
        for end, recovery_offset, changes in self._slices:
            at, is_first = changes.rows["at"], not parts
            at = at[at >= start] if is_first else at
            if len(at) > most:
                stretch.end = max(int(np.partition(at, most)[most]), int(at.min()) + 1)
                parts.append(changes.between(start, stretch.end))
                break
            parts.append(changes.between(start, end) if is_first else changes)
            stretch.end, stretch.recovery_offset = end, max(stretch.recovery_offset, recovery_offset)
            most -= len(at)
        return stretch, Changes.joined(parts)


def next_update(model: Model, shares: Mapping[int, PartitionState], now_ms: int) -> tuple[Update, Tally] | None:
    """As much of what is unwritten as fits one record."""
    waiting = {share: rows for share in shares.values() if (rows := share.unwritten(model))}
    if not waiting:
        return None
    # Drafting all of a long backlog for each update would take time by its square.
    most = max(min(rows, share.stride or rows) for share, rows in waiting.items())
    while True:
        stretches, parts = zip(*(share.next_range(model, most) for share in waiting), strict=True)
        draft = _Draft(model, list(stretches), list(parts))
        if draft.size <= MAX_UPDATE_BYTES or (most == 0 and len(waiting) == 1):
            for share, rows in waiting.items():
                share.stride = most + most // 4 + 1 if most < rows else None
            return draft.finish(max(share.join.clock for share in waiting), now_ms)
        if most == 0:
            waiting.popitem()
        most = min(most - 1, int(most * 0.9 * MAX_UPDATE_BYTES / draft.size)) if most else 0


class _Draft:
    def __init__(self, model: Model, stretches: list[PositionRange], parts: list[Changes]) -> None:
        self._model, self._stretches = model, stretches
        self._partitions = np.repeat([stretch.partition for stretch in stretches], [len(part.rows) for part in parts])
        self._changes = Changes.joined(parts)
        ids = self._changes.arms.tolist()
        index = {arm: nth for nth, arm in enumerate(dict.fromkeys(ids))}
        self._ids, self._arms = list(index), looked_up(index, ids)

        width = model.arms.layout.width
        as_rows, as_sums = np.bincount(self._arms) * (8 * (width + TOTALS) + 4), 8 * packed_length(width) + 4
        self._is_summed = as_rows > as_sums
        names = len("".join(index).encode()) + 3 * len(index)
        self.size = int(np.minimum(as_rows, as_sums).sum()) + names + 40 * len(stretches)

    def finish(self, clock: Clock, now_ms: int) -> tuple[Update, Tally]:
        changes, arms, tally = self._changes, self._arms, self._tally()
        amounts = changes.amounts()
        if (ticks := clock.tick - changes.rows["tick"]).any():
            amounts[:, DECAYING] *= (DECAY_PER_TICK**ticks)[:, None]
        positions = changes.rows["impression"]
        counts = positions >= self._model.floors(self._ids)[arms, self._partitions]
        for hole in self._model.state.holes:
            counts &= (self._partitions != hole.partition) | (positions < hole.start) | (positions >= hole.end)
        teaches = counts & ((amounts[:, IMPRESSIONS] != 0) | (amounts[:, CLICKS] != 0) | (amounts[:, REWARD] != 0))
        in_sums, in_rows = (
            (teaches & wanted).nonzero()[0] for wanted in (self._is_summed[arms], ~self._is_summed[arms])
        )
        summed, packed = np.zeros(0, np.int64), np.zeros(0)
        if len(in_sums):
            summed, sums = Sums.of_rows(arms, changes.X, amounts, in_sums)
            packed = sums.packed()
        update = Update(
            self._model.state.epoch,
            now_ms if len(changes.rows) else self._model.state.time_ms,  # a mark alone is no sign of traffic
            clock,
            self._stretches,
            int(tally.impressions.sum()),
            int(tally.clicks.sum()),
            int(tally.outcomes[Outcome.CREDITED]),
            self._ids,
            summed.astype("<i4").tobytes(),
            _bytes(packed),
            arms[in_rows].astype("<i4").tobytes(),
            _bytes(changes.X.take(in_rows, axis=0)),
            _bytes(amounts.take(in_rows, axis=0)),
        )
        return update, tally

    def _tally(self) -> Tally:
        changes = self._changes
        seen = changes.rows["flags"] & Flag.STALE.value == 0
        opened, clicked = changes.openings() & seen, changes.first_clicks() & seen
        random = changes.rows["flags"] & Flag.RANDOM.value != 0
        return Tally(
            np.bincount(changes.counts["outcome"], minlength=len(Outcome)),
            self._ids,
            np.bincount(self._arms[opened], minlength=len(self._ids)),
            np.bincount(self._arms[clicked], minlength=len(self._ids)),
            int(np.count_nonzero(opened & random)),
            int(np.count_nonzero(clicked & random)),
        )


def _bytes(values: Floats) -> bytes:
    return values.astype("<f8", copy=False).tobytes()
