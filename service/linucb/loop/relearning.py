"""Learns a stretch of the journal again, on top of an earlier model, leaving out some periods.

It runs the very Join and writer that the replicas run. An impression in an excluded period is folded as if
learning had been paused, so its repeats and rewards still find it, and teach nothing either.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, NoReturn

import numpy as np
from msgspec.structs import replace

from linucb.bandit.arms import Status
from linucb.bandit.arrays import with_rows
from linucb.bandit.stored import Damaged, array_from
from linucb.bandit.sums import Sums
from linucb.loop.journal import FORMAT, ROW, Batch, Flag, offset_of
from linucb.loop.model import Model
from linucb.loop.writer import Share, next_update

_SLICE_RECORDS = 100


class Period(NamedTuple):
    """By the broker's stamps on the journal. The end is not part of it."""

    start_ms: int
    end_ms: int


class Relearning:
    def __init__(self, base: Model, current: Model, excluded: Sequence[Period]) -> None:
        """`base` must have learned nothing of the excluded periods."""
        self.undone = [version for version, _ in current.state.replacements if version > base.version]
        self.model = _starting_point(base, None if self.undone else current)
        self.left_out = 0  # impressions
        self._excluded = excluded
        self._shares = [Share(self.model, partition) for partition in range(len(base.state.positions))]

    def next_offset(self, partition: int) -> int:
        return offset_of(self._shares[partition].join.position)

    def fold(self, partition: int, records: Iterable[tuple[int, int, bytes | None]]) -> None:
        """Takes (offset, broker's stamp in ms, value) in order, from `next_offset`."""
        model, share = self.model, self._shares[partition]
        muted = ((offset, stamp_ms, self._muted(stamp_ms, value)) for offset, stamp_ms, value in records)
        while part := list(islice(muted, _SLICE_RECORDS)):
            share.fold(model, part)
            while written := next_update(model, {partition: share}, part[-1][1]):
                model.apply(model.version + 1, written[0], _no_snapshot)

    def _muted(self, stamp_ms: int, value: bytes | None) -> bytes | None:
        if any(start <= stamp_ms < end for start, end in self._excluded):
            with suppress(Damaged):
                if isinstance(batch := FORMAT.decode(value), Batch) and batch.features:
                    rows = array_from(batch.rows, ROW, -1).copy()
                    rows["flags"] |= Flag.PAUSED.value
                    self.left_out += len(rows)
                    return FORMAT.encode(replace(batch, rows=rows.tobytes()))
        return value


def _starting_point(base: Model, current: Model | None) -> Model:
    """`base`, without the learning of the arms that `current` has dropped since, which their floors tell."""
    arms = base.arms.copy()
    if current:
        arms.enter(list(current.arms.index))
    ids = list(arms.index)
    floors = (current or base).floors(ids)
    dropped = np.flatnonzero((floors > base.floors(ids)).any(axis=1))
    arms.sums[dropped] = Sums.zeros(1, arms.layout.width)
    # The catalogue is applied when the result replaces the model; until then every arm learns.
    arms.status[:] = Status.UNLISTED
    state = replace(
        base.state,
        positions=base.state.positions.copy(),
        recovery_offsets=base.state.recovery_offsets.copy(),
        arm_limit=len(ids) + base.state.arm_limit,
    )
    return Model(arms, state, with_rows(floors, len(arms.ids)), np.zeros(len(arms.ids), np.int64))


def _no_snapshot(name: str) -> NoReturn:
    raise LookupError(f"an update cannot name a snapshot, and this one names {name}")
