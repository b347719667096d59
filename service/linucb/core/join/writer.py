"""Turns Join's changes into records for the updates topic.

A writer keeps each change until the model has applied it, and always starts an update at the model's position. So it
does not matter whose update the model took, or whether one was lost.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Ints
from linucb.bandit.model.forgetting import DECAY_PER_TICK, Clock
from linucb.bandit.model.statistics import CLICKS, DECAYING, IMPRESSIONS, REWARD, TOTALS, Sums, packed_length
from linucb.core.experiment.counts import increments_of
from linucb.core.join.changes import Changes, Outcome
from linucb.core.join.join import Join
from linucb.core.journal.records import Flag, JournalRecord
from linucb.core.model.model import Model
from linucb.core.model.updates import MAX_UPDATE_BYTES, PositionRange, Update


class Tally(NamedTuple):
    """The counts of one update, which its writer adds to the metrics once the model has applied it."""

    outcomes: Ints  # by Outcome
    arms: list[str]
    impressions: Ints  # by arm
    clicks: Ints
    random_impressions: int
    random_clicks: int
    reward: float = 0.0


class _Slice(NamedTuple):
    end: int
    recovery_offset: int
    changes: Changes


class PartitionState:
    """A writer's state for one journal partition, which is its Join and the changes that the model still lacks."""

    def __init__(self, model: Model, partition: int) -> None:
        self.partition, self._rewinds = partition, model.state.rewinds
        self.first_offset = model.state.recovery_offsets[partition]
        self.join = Join(model.arms.layout.width, self.first_offset)
        self.stride: int | None = None  # during a backlog, the most changes that the next update tries to take
        self._slices: deque[_Slice] = deque()

    def is_outdated(self, model: Model) -> bool:
        """Returns whether a rollback, a rebuild or a new journal has reset the model's positions since this began."""
        return self._rewinds != model.state.rewinds

    def fold(self, model: Model, records: Iterable[JournalRecord]) -> None:
        changes = self.join.fold(records)
        # During recovery the model already has these changes, so they are dropped.
        if self.join.position > model.state.positions[self.partition]:
            self._slices.append(_Slice(self.join.position, self.join.recovery_offset, changes))

    def unwritten(self, model: Model) -> int:
        """Returns about how many changes the model still lacks, and frees those that it has."""
        if self.is_outdated(model):
            return 0
        while self._slices and self._slices[0].end <= model.state.positions[self.partition]:
            self._slices.popleft()
        return sum(len(part.changes.rows) + 1 for part in self._slices)

    def next_range(self, model: Model, most: int) -> tuple[PositionRange, Changes]:
        """Returns the next range with about `most` changes. It never splits the changes of one journal position."""
        start = model.state.positions[self.partition]
        covered = PositionRange(self.partition, start, start, model.state.recovery_offsets[self.partition])
        parts: list[Changes] = []
        for end, recovery_offset, changes in self._slices:
            at, is_first = changes.rows["at"], not parts
            at = at[at >= start] if is_first else at
            if len(at) > most:
                covered.end = max(int(np.partition(at, most)[most]), int(at.min()) + 1)
                parts.append(changes.between(start, covered.end))
                break
            parts.append(changes.between(start, end) if is_first else changes)
            covered.end, covered.recovery_offset = end, max(covered.recovery_offset, recovery_offset)
            most -= len(at)
        return covered, Changes.joined(parts)


def next_update(model: Model, states: Mapping[int, PartitionState], now_ms: int) -> tuple[Update, Tally] | None:
    """Returns an update with as many unwritten changes as fit one record, or None if there are none."""
    waiting = {state: rows for state in states.values() if (rows := state.unwritten(model))}
    if not waiting:
        return None
    # Without the stride, each update would size the whole backlog, which takes quadratic time.
    most = max(min(rows, state.stride or rows) for state, rows in waiting.items())
    while True:
        ranges, parts = zip(*(state.next_range(model, most) for state in waiting), strict=True)
        builder = _UpdateBuilder(model, list(ranges), list(parts))
        if builder.size <= MAX_UPDATE_BYTES or (most == 0 and len(waiting) == 1):
            for state, rows in waiting.items():
                state.stride = most + most // 4 + 1 if most < rows else None
            return builder.finish(max(state.join.clock for state in waiting), now_ms)
        if most == 0:
            waiting.popitem()
        most = min(most - 1, int(most * 0.9 * MAX_UPDATE_BYTES / builder.size)) if most else 0


class _UpdateBuilder:
    """Estimates an update's `size` cheaply, so that only one that fits is computed by `finish`."""

    def __init__(self, model: Model, ranges: list[PositionRange], parts: list[Changes]) -> None:
        self._model, self._ranges = model, ranges
        self._partitions = np.repeat([each.partition for each in ranges], [len(part.rows) for part in parts])
        self._changes = Changes.joined(parts)
        ids = self._changes.arms.tolist()
        index = {arm: nth for nth, arm in enumerate(dict.fromkeys(ids))}
        self._ids, self._arms = list(index), np.fromiter(map(index.__getitem__, ids), np.int64, len(ids))

        width = model.arms.layout.width
        as_rows, as_sums = np.bincount(self._arms) * (8 * (width + TOTALS) + 4), 8 * packed_length(width) + 4
        self._is_summed = as_rows > as_sums
        names = len("".join(index).encode()) + 3 * len(index)
        self._increments = self._experiment_increments()
        self.size = int(np.minimum(as_rows, as_sums).sum()) + names + 40 * len(ranges) + len(self._increments)

    def finish(self, clock: Clock, now_ms: int) -> tuple[Update, Tally]:
        changes, arms, tally = self._changes, self._arms, self._tally()
        amounts = changes.amounts()
        if (ticks := clock.tick - changes.rows["tick"]).any():
            amounts[:, DECAYING] *= (DECAY_PER_TICK**ticks)[:, None]
        positions = changes.rows["impression"]
        counts = positions >= self._model.floors(self._ids)[arms, self._partitions]
        for hole in self._model.state.holes:
            counts &= (self._partitions != hole.partition) | (positions < hole.start) | (positions >= hole.end)
        is_learned = counts & ((amounts[:, IMPRESSIONS] != 0) | (amounts[:, CLICKS] != 0) | (amounts[:, REWARD] != 0))
        in_sums, in_rows = (
            (is_learned & wanted).nonzero()[0] for wanted in (self._is_summed[arms], ~self._is_summed[arms])
        )
        summed, packed = np.zeros(0, np.int64), np.zeros(0)
        if len(in_sums):
            summed, sums = Sums.of_rows(arms, changes.X, amounts, in_sums)
            packed = sums.packed()
        update = Update(
            self._model.state.epoch,
            now_ms if len(changes.rows) else self._model.state.time_ms,  # a mark alone is no sign of traffic
            clock,
            self._ranges,
            int(tally.impressions.sum()),
            int(tally.clicks.sum()),
            int(tally.outcomes[Outcome.CREDITED]),
            self._ids,
            summed.astype("<i4").tobytes(),
            packed.astype("<f8", copy=False).tobytes(),
            arms[in_rows].astype("<i4").tobytes(),
            changes.X.take(in_rows, axis=0).astype("<f8", copy=False).tobytes(),
            amounts.take(in_rows, axis=0).astype("<f8", copy=False).tobytes(),
            reward=tally.reward,
            experiment=self._increments,
        )
        return update, tally

    def _experiment_increments(self) -> bytes:
        """The experiment counts what users saw, so pauses, floors and holes do not matter to it."""
        rows = self._changes.rows
        if not rows["label"].any():
            return b""
        counts = (rows["label"] != 0) & (rows["flags"] & Flag.STALE.value == 0)
        for partition, position in self._model.state.counted_below.items():
            counts &= (self._partitions != partition) | (rows["at"] >= position)
        return increments_of(rows["label"][counts], self._changes.measures()[counts])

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
            float(changes.rises() @ seen),
        )
