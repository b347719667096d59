"""Learns a part of the journal again on top of an earlier model, for a rebuild or a rollback.

Both run the very Join and writer that the replicas run. What they leave out becomes a hole of the resulting model, so
its repeats and rewards still find it, and teach nothing either. The replicas then carry on from that model's positions.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import NoReturn

import numpy as np

from linucb.bandit.arrays import Ints, with_rows
from linucb.bandit.model.arms import Status
from linucb.bandit.model.statistics import Sums
from linucb.core.history.period import Period
from linucb.core.join.writer import PartitionState, next_update
from linucb.core.journal.records import FORMAT, EventBatch, JournalRecord, offset_of, position_of
from linucb.core.model.model import Model
from linucb.core.model.state import Hole
from linucb.errors import Damaged

_SLICE_RECORDS = 100


class Rebuild:
    """A rebuild: learns everything since a base, except the impressions of some periods."""

    def __init__(self, base: Model, current: Model, excluded: Sequence[Period]) -> None:
        """`base` must have learned nothing of the excluded periods."""
        self.undone = [version for version, _ in current.state.replacements if version > base.version]
        self.model = _starting_point(base, None if self.undone else current)
        self.model.state.gaps = current.state.gaps
        self.left_out = 0  # impressions
        self._excluded = excluded
        self._shares = [PartitionState(self.model, partition) for partition in range(len(base.state.positions))]

    def next_offset(self, partition: int) -> int:
        return offset_of(self._shares[partition].join.position)

    def fold(self, partition: int, records: Iterable[JournalRecord]) -> None:
        """Takes a partition's records in order, from `next_offset`."""
        for part in slices(records):
            for offset, stamp_ms, value in part:
                if any(start <= stamp_ms < end for start, end in self._excluded):
                    self._leave_out(Hole(partition, position_of(offset), position_of(offset + 1)), value)
            relearn(self.model, self._shares[partition], part)

    def _leave_out(self, hole: Hole, value: bytes | None) -> None:
        holes = self.model.state.holes
        if holes and (holes[-1].partition, holes[-1].end) == (hole.partition, hole.start):
            hole = holes.pop()._replace(end=hole.end)
        holes.append(hole)
        with suppress(Damaged):
            if isinstance(batch := FORMAT.decode(value), EventBatch) and batch.features:
                self.left_out += len(batch.arms)


def slices(records: Iterable[JournalRecord]) -> Iterator[list[JournalRecord]]:
    remaining = iter(records)
    while part := list(islice(remaining, _SLICE_RECORDS)):
        yield part


def relearn(model: Model, share: PartitionState, records: list[JournalRecord]) -> None:
    share.fold(model, records)
    while written := next_update(model, {share.partition: share}, records[-1][1]):
        model.apply(model.version + 1, written[0], _no_snapshot)


def _starting_point(base: Model, current: Model | None) -> Model:
    """`base`, without the learning of the arms that `current` has dropped since."""
    arms = base.arms.copy()
    if current:
        arms.enter(list(current.arms.index))
    ids = list(arms.index)
    floors = base.floors(ids)
    if current:
        dropped = _dropped_since(base, current, ids)
        arms.sums[dropped], floors[dropped] = Sums.zeros(1, arms.layout.width), current.floors(ids)[dropped]
    # The catalogue is applied when the result replaces the model; until then every arm learns.
    arms.status[:] = Status.UNLISTED
    state = deepcopy(base.state)
    state.arm_limit += len(ids)
    return Model(arms, state, with_rows(floors, len(arms.ids)), np.zeros(len(arms.ids), np.int64))


def _dropped_since(base: Model, current: Model, ids: list[str]) -> Ints:
    """An arm whose floors have risen was dropped, unless a gap raised them, which it does for all arms alike."""
    then, now = base.floors(ids), current.floors(ids)
    if current.state.gaps != base.state.gaps:
        then = np.maximum(then, now.min(axis=0, initial=sys.maxsize))
    return np.flatnonzero((now > then).any(axis=1))


def _no_snapshot(name: str) -> NoReturn:
    raise LookupError(f"an update cannot name a snapshot, and this one names {name}")
