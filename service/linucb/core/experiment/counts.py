"""The experiment's counts, which are part of the model's state.

They travel in the updates, so they are counted exactly once, are kept in snapshots, and are equal on all replicas.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from linucb.bandit.arrays import Floats
from linucb.core.experiment.labels import BANDIT, BUCKETS, CELLS, GROUPS, HOLDOUT, LABEL, Labels, seed_and_share
from linucb.core.experiment.sequential import CONTEXTS, MEASURES, evidence_of

MAX_PERIODS = 32
MAX_CHECKPOINTS = 256

_INCREMENT = np.dtype([("label", LABEL), ("measures", "<f8", len(MEASURES))])
_CHECKPOINTS_IN_AN_AGE = 100  # a checkpoint is due after this part of the comparison's age
_SHORTEST_STEP_MS = 1000


def increments_of(labels: Labels, measures: Floats) -> bytes:
    """Returns what some rows add to the counts, summed by label, for an update."""
    distinct, which = np.unique(labels, return_inverse=True)
    increments = np.empty(len(distinct), _INCREMENT)
    increments["label"] = distinct
    for measure in MEASURES:
        increments["measures"][:, measure] = np.bincount(which, measures[:, measure], len(distinct))
    return increments.tobytes()


class PeriodCounts(Struct):
    """All that was counted under one seed and one share, even if another share came between."""

    first_ms: int
    last_ms: int
    data: bytearray = field(default_factory=lambda: bytearray(8 * CELLS * len(MEASURES)))

    @property
    def cells(self) -> Floats:
        """The counts by group, bucket and measure. Writing to them changes `data`."""
        return np.frombuffer(self.data, "<f8").reshape(len(GROUPS), BUCKETS, len(MEASURES))


class Checkpoint(NamedTuple):
    seed: int
    time_ms: int
    evidence: list[float]  # the fields of an Evidence


class Counts(Struct):
    """Holds the MAX_PERIODS periods that were last in use, and checkpoints that thin out as they age."""

    periods: dict[int, PeriodCounts] = field(default_factory=dict)  # by number
    latest: int = 0  # the period of the latest contexts; only periods with its seed are compared
    checkpoints: list[Checkpoint] = field(default_factory=list)

    @property
    def seed(self) -> int:
        return seed_and_share(self.latest)[0]

    def add(self, data: bytes, time_ms: int) -> None:
        """Adds the result of `increments_of`."""
        increments = np.frombuffer(data, _INCREMENT, len(data) // _INCREMENT.itemsize)
        numbers, cells = np.divmod(increments["label"], CELLS)
        most = 0.0
        for number in np.unique(numbers).tolist():
            measures = increments["measures"][inside := numbers == number]
            if (contexts := measures[:, CONTEXTS].sum()) > 0:
                self._touch(number, time_ms)
            if contexts > most:
                self.latest, most = number, contexts
            if period := self.periods.get(number):
                period.cells.reshape(CELLS, -1)[cells[inside]] += measures
        self._checkpoint_if_due(time_ms)

    def current(self) -> dict[float, PeriodCounts]:
        """Returns the periods of the current seed by share, in the order that they began. Any thread may call it."""
        seed, named = self.seed, [(*seed_and_share(number), each) for number, each in self.periods.copy().items()]
        return {share: period for its_seed, share, period in named if its_seed == seed}

    def history(self) -> list[Checkpoint]:
        seed = self.seed
        return [each for each in self.checkpoints if each.seed == seed]

    def _touch(self, number: int, time_ms: int) -> None:
        periods = self.periods
        if number not in periods:
            if len(periods) == MAX_PERIODS:
                del periods[min(periods, key=lambda each: periods[each].last_ms)]
            periods[number] = PeriodCounts(time_ms, time_ms)
        periods[number].last_ms = max(periods[number].last_ms, time_ms)

    def _checkpoint_if_due(self, time_ms: int) -> None:
        if not 0 < seed_and_share(self.latest)[1] < 1:
            return
        if history := self.history():
            step_ms = max((time_ms - history[0].time_ms) / _CHECKPOINTS_IN_AN_AGE, _SHORTEST_STEP_MS)
            if time_ms < history[-1].time_ms + step_ms:
                return
        if len(self.checkpoints) >= MAX_CHECKPOINTS:
            half = len(history) // 2
            self.checkpoints = history[:half:2] + history[half:]
        evidence = evidence_of(compared(self.current()))
        self.checkpoints.append(Checkpoint(self.seed, time_ms, list(map(float, evidence))))


def compared(periods: dict[float, PeriodCounts]) -> Floats:
    """Returns a copy of the two groups' counts, as `sequential` takes them."""
    cells = [period.cells[[HOLDOUT, BANDIT]] for period in periods.values()]
    return np.array(cells).reshape(len(cells), 2, BUCKETS, len(MEASURES))
