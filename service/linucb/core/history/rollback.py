"""Makes the model for a rollback out of an earlier snapshot and the journal since."""

import sys
from collections.abc import Iterable

import numpy as np

from linucb.core.history.rebuild import relearn, slices
from linucb.core.join.writer import PartitionState
from linucb.core.journal.records import JournalRecord, position_of
from linucb.core.model.model import Model
from linucb.core.model.state import Hole


class Rollback:
    """Credits the rewards of an earlier model's open impressions, and leaves out all later impressions."""

    def __init__(self, earlier: Model, current: Model) -> None:
        """Call `settle` or `skip` for each partition. `earlier` is changed, and becomes `model`."""
        self.model, self._current = earlier, current.state
        self.is_settled = True  # whether every open impression has its rewards
        self._arms = np.arange(len(earlier.arms))
        earlier.state.arm_limit, earlier.state.gaps = sys.maxsize, current.state.gaps

    def settle(self, partition: int, records: Iterable[JournalRecord]) -> None:
        """Reads records from the earlier model's recovery offset, until none of its impressions is open any more."""
        model, writer = self.model, PartitionState(self.model, partition)
        start, end = model.state.positions[partition], self._current.positions[partition]
        model.state.holes.append(Hole(partition, start, end))
        for part in slices(records):
            relearn(model, writer, part)
            if position_of(writer.join.recovery_offset) >= start:
                self._jump(partition)
                break
            if len(model.arms) > len(self._arms) + self._current.arm_limit:
                model.keep_only(self._arms)
        if len(model.arms) > len(self._arms):  # drops the arms that only the left-out impressions name
            model.keep_only(self._arms)

    def skip(self, partition: int) -> None:
        """Moves past a partition whose records the journal no longer has."""
        state = self.model.state
        self.is_settled &= position_of(state.recovery_offsets[partition]) == state.positions[partition]
        self.model.start_at(partition, 0)
        state.holes.append(Hole(partition, 0, self._current.positions[partition]))
        self._jump(partition)

    def _jump(self, partition: int) -> None:
        state, current = self.model.state, self._current
        state.positions[partition] = current.positions[partition]
        state.recovery_offsets[partition] = current.recovery_offsets[partition]
