"""The arms of a catalogue file, which say what a filter or a schedule left on offer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linucb.bandit.arrays import Mask
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.select.filters import matching, off_schedule
from linucb.bandit.select.labels import Labels
from linucb.events import Arm
from linucb.settings.rules import Rules


class Listing:
    def __init__(self, entries: Sequence[Arm], rules: Rules, *, unlisted: Sequence[Arm] = ()) -> None:
        """`unlisted` arms are only ever candidates. Raises Refusal for an entry that the service would refuse."""
        self._table = Arms(rules.features, rules.arm_features.layout)
        for entry in (*entries, *unlisted):
            # An arm that is paused or retired today may have been active when the log was written.
            self._table.put_checked(self._table.checked(entry), Status.ACTIVE)
        self._labels = Labels(self._table)
        self.arms = [str(entry.arm) for entry in entries]
        self.inactive = {str(entry.arm) for entry in entries if entry.status != "active"}
        self.has_placements = any(each.any() for each in (self._table.starts_ms, self._table.ends_ms, self._table.pins))

    def allows(self, arms: Sequence[str], where: Mapping[str, Any] | None, seconds: float | None, slots: int) -> Mask:
        """Returns which arms pass a context's filter, are on schedule, and are not pinned below its last slot."""
        table, found = self._table, self._table.find(arms)
        allowed: Mask = table.pins[found] <= slots
        if seconds is not None and (off := off_schedule(table, np.array([round(seconds * 1000)]), found)) is not None:
            allowed &= ~off[0]
        if where:
            allowed &= matching(self._labels, [where], found)[0]
        return allowed
