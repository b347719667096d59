"""Learns a part of the journal again on top of an earlier model, for a rebuild or a rollback.

Both run the very Join and writer that the replicas run. What they leave out becomes a hole of the resulting model, so
its repeats and rewards still find it, and teach nothing either. The replicas then carry on from that model's positions.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import NamedTuple, NoReturn

import numpy as np

from linucb.bandit.arrays import Ints, with_rows
from linucb.bandit.model.arms import Status
from linucb.bandit.model.statistics import Sums
from linucb.core.join.writer import PartitionState, next_update
from linucb.core.journal.records import FORMAT, Batch, offset_of, position_of
from linucb.core.model.model import Hole, Model
from linucb.errors import Damaged

Record = tuple[int, int, bytes | None]  # offset, the broker's stamp in ms, and value

_SLICE_RECORDS = 100


class Period(NamedTuple):
    """By the broker's stamps on the journal. The end is not part of it."""

    start_ms: int
    end_ms: int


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

    def fold(self, partition: int, records: Iterable[Record]) -> None:
        """Takes a partition's records in order, from `next_offset`."""
        for part in _slices(records):
            for offset, stamp_ms, value in part:
                if any(start <= stamp_ms < end for start, end in self._excluded):
                    self._leave_out(Hole(partition, position_of(offset), position_of(offset + 1)), value)
            _learn(self.model, self._shares[partition], part)

    def _leave_out(self, hole: Hole, value: bytes | None) -> None:
        holes = self.model.state.holes
        if holes and (holes[-1].partition, holes[-1].end) == (hole.partition, hole.start):
            hole = holes.pop()._replace(end=hole.end)
        holes.append(hole)
        with suppress(Damaged):
            if isinstance(batch := FORMAT.decode(value), Batch) and batch.features:
                self.left_out += len(batch.arms)


class Rollback:
    """Gives an earlier model the rewards of its open impressions, and leaves out all impressions since."""

    def __init__(self, earlier: Model, current: Model) -> None:
        """Call `settle` or `skip` for each partition. `earlier` is changed, and becomes `model`."""
        self.model, self._current = earlier, current.state
        self.is_settled = True  # whether every open impression has its rewards
        self._arms = np.arange(len(earlier.arms))
        earlier.state.arm_limit, earlier.state.gaps = sys.maxsize, current.state.gaps

    def settle(self, partition: int, records: Iterable[Record]) -> None:
        """Takes the records from the recovery offset up to the current model, and stops once none is open."""
        model, share = self.model, PartitionState(self.model, partition)
        start, end = model.state.positions[partition], self._current.positions[partition]
        model.state.holes.append(Hole(partition, start, end))
        for part in _slices(records):
            _learn(model, share, part)
            if position_of(share.join.recovery_offset) >= start:
                self._jump(partition)
                break
            if len(model.arms) > len(self._arms) + self._current.arm_limit:
                model.keep_only(self._arms)
        if len(model.arms) > len(self._arms):  # those that only the hole names
            model.keep_only(self._arms)

    def skip(self, partition: int) -> None:
        """For a partition whose records the journal no longer has."""
        state = self.model.state
        self.is_settled &= position_of(state.recovery_offsets[partition]) == state.positions[partition]
        self.model.start_at(partition, 0)
        state.holes.append(Hole(partition, 0, self._current.positions[partition]))
        self._jump(partition)

    def _jump(self, partition: int) -> None:
        state, current = self.model.state, self._current
        state.positions[partition] = current.positions[partition]
        state.recovery_offsets[partition] = current.recovery_offsets[partition]


def _slices(records: Iterable[Record]) -> Iterator[list[Record]]:
    remaining = iter(records)
    while part := list(islice(remaining, _SLICE_RECORDS)):
        yield part


def _learn(model: Model, share: PartitionState, records: list[Record]) -> None:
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
