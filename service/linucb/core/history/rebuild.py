"""Rebuilds the model by learning the journal again on top of an earlier snapshot.

It runs the same Join and writer as the replicas. Excluded records become holes of the new model, so their duplicates
and rewards are still matched but not learned. The replicas then continue from the new model's positions.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import islice

import numpy as np

from linucb.bandit.arrays import Ints, with_rows
from linucb.bandit.model.arms import Status
from linucb.bandit.model.file import ModelFile
from linucb.core.history.period import Period
from linucb.core.join.writer import PartitionState, next_update
from linucb.core.journal.records import FORMAT, EventBatch, JournalRecord, offset_of, position_of
from linucb.core.model.model import Model
from linucb.core.model.state import Hole
from linucb.errors import Damaged

_SLICE_RECORDS = 100


class Rebuild:
    """Learns the journal since `base`, without the excluded periods. `base` must be older than all of them."""

    def __init__(self, base: Model, current: Model, excluded: Sequence[Period]) -> None:
        self.undone = [version for version, _ in current.state.replacements if version > base.version]
        self.model = _starting_point(base, None if self.undone else current)
        self.model.state.gaps = current.state.gaps
        self.left_out = 0  # impressions
        self._excluded = excluded
        self._states = [PartitionState(self.model, partition) for partition in range(len(base.state.positions))]

    def next_offset(self, partition: int) -> int:
        return offset_of(self._states[partition].join.position)

    def fold(self, partition: int, records: Iterable[JournalRecord]) -> None:
        """Takes a partition's records in order, from `next_offset`."""
        for part in slices(records):
            for offset, stamp_ms, value in part:
                if any(start <= stamp_ms < end for start, end in self._excluded):
                    self._leave_out(Hole(partition, position_of(offset), position_of(offset + 1)), value)
            relearn(self.model, self._states[partition], part)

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
    return iter(lambda: list(islice(remaining, _SLICE_RECORDS)), [])


def relearn(model: Model, state: PartitionState, records: list[JournalRecord]) -> None:
    """Runs records through Join, and applies the updates directly to `model`."""
    state.fold(model, records)
    while written := next_update(model, {state.partition: state}, records[-1].stamp_ms):
        model.apply(model.version + 1, written[0], dict[str, ModelFile]().__getitem__)  # it fetches no snapshot


def _starting_point(base: Model, current: Model | None) -> Model:
    """Returns `base` without the learning of the arms that `current` has dropped since."""
    arms = base.arms.copy()
    if current:
        arms.enter(list(current.arms.index))
    ids = list(arms.index)
    floors = base.floors(ids)
    if current:
        dropped = _dropped_since(base, current, ids)
        # Arms that are still retired learn again, so that the prior gets their sums when the model is replaced.
        dropped = dropped[current.arms.status[current.arms.find(ids)][dropped] != Status.RETIRED]
        arms.forget(dropped)
        floors[dropped] = current.floors(ids)[dropped]
    # The catalogue is applied when the result replaces the model; until then every arm learns.
    arms.clear_catalogue()
    state = deepcopy(base.state)
    state.arm_limit += len(ids)
    return Model(arms, state, with_rows(floors, len(arms.ids)), np.zeros(len(arms.ids), np.int64))


def _dropped_since(base: Model, current: Model, ids: list[str]) -> Ints:
    """Returns the arms whose sums were dropped since `base`, which shows as a rise in their floors.

    A gap raises the floors of all arms, so only a rise beyond that counts.
    """
    then, now = base.floors(ids), current.floors(ids)
    if current.state.gaps != base.state.gaps:
        then = np.maximum(then, now.min(axis=0, initial=sys.maxsize))
    return np.flatnonzero((now > then).any(axis=1))
