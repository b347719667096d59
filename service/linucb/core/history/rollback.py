"""Rollback."""

import sys
from collections.abc import Iterable

import numpy as np

from linucb.core.history.rebuild import relearn, slices
from linucb.core.join.writer import PartitionState
from linucb.core.journal.records import JournalRecord, position_of
from linucb.core.model.model import Model
from linucb.core.model.state import Hole


class Rollback:
    """Gives an earlier model the rewards of its open impressions, and leaves out all impressions since."""

    def __init__(self, earlier: Model, current: Model) -> None:
        """Call `settle` or `skip` for each partition. `earlier` is changed, and becomes `model`."""
        self.model, self._current = earlier, current.state
        self.is_settled = True  # whether every open impression has its rewards
        self._arms = np.arange(len(earlier.arms))
        earlier.state.arm_limit, earlier.state.gaps = sys.maxsize, current.state.gaps

    def settle(self, partition: int, records: Iterable[JournalRecord]) -> None:
        """Takes the records from the recovery offset up to the current model, and stops once none is open."""
        model, share = self.model, PartitionState(self.model, partition)
        start, end = model.state.positions[partition], self._current.positions[partition]
        model.state.holes.append(Hole(partition, start, end))
        for part in slices(records):
            relearn(model, share, part)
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
