"""Cuts a log into rounds of whole events, and works out the logged policy's propensity for each row.

Adjacent rows that share an event id are one ranking. The service logs each slot's probability given the slots
before it, so such a row is judged together with those slots, by the product of their probabilities.
A row that stands alone, or whose ranking was uniformly random, is judged by its own slot only.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask
from linucb.offline.logs.reader import LogBatch

# Rounds grow with the rows seen so far, so that a short log still gives a curve and a long one is quick.
_SHORTEST, _LONGEST, _GROWTH = 128, 4096, 16
_ROUNDING = 5e-3  # of a probability that was saved with three digits


@dataclass(frozen=True)
class Round:
    batch: LogBatch
    starts: Ints  # the first row of each event
    slots: Ints
    offered: dict[int, list[str]]  # the arms to choose from, for the rows where that is not the catalogue
    offered_features: dict[int, Floats]
    arm_counts: Ints  # how many arms each row had to choose from
    is_uniform: Mask
    is_chained: Mask  # judged together with the row before
    is_orphan: Mask  # in a later slot of a ranking whose earlier slots the log lacks
    propensities: Floats | None

    def chained(self, values: Floats) -> Floats:
        return _chained(values, self.slots, self.is_chained)

    @property
    def random_propensities(self) -> Floats:
        """The propensity of each row under uniform random choice."""
        return self.chained(1 / np.maximum(self.arm_counts - self.slots * self.is_chained, 1))


def whole_events(batches: Iterable[LogBatch]) -> Iterator[LogBatch]:
    """Yields the same rows in batches of a round's length, without ever splitting an event."""
    seen, rest = 0, None
    for batch in batches:
        batch = rest + batch if rest else batch
        starts, start = _starts(batch), 0
        while (nth := starts.searchsorted(start + min(max(seen // _GROWTH, _SHORTEST), _LONGEST))) < len(starts):
            end = int(starts[nth])
            yield batch.take(np.arange(start, end))
            seen, start = seen + end - start, end
        rest = batch.take(np.arange(start, len(batch)))
        if len(rest) > 2 * _LONGEST:  # a log with the same id on every row must not be buffered as one event
            yield rest
            rest = None
    if rest:
        yield rest


def round_of(batch: LogBatch, catalogue: Sequence[str], *, assume_uniform: bool) -> Round:
    n, starts = len(batch), _starts(batch)
    slots = np.zeros(n, np.int64) if batch.slots is None else batch.slots
    offered, own = _offered(batch, catalogue)
    arm_counts = np.full(n, max(len(catalogue), 1))
    arm_counts[list(offered)] = [max(len(arms), 1) for arms in offered.values()]
    propensities = 1 / arm_counts if assume_uniform and batch.probabilities is None else batch.probabilities
    is_uniform = is_chained = is_orphan = np.zeros(n, bool)
    if propensities is not None:
        is_uniform = abs(propensities * arm_counts - 1) < _ROUNDING
    if propensities is not None and batch.event_ids is not None:
        lengths = np.diff(starts, append=n)
        is_uniform |= abs(propensities * (arm_counts - slots) - 1) < _ROUNDING
        is_uniform = np.logical_and.reduceat(is_uniform, starts).repeat(lengths)
        is_later = (slots > 0) & ~is_uniform
        in_place = slots == np.arange(n) - starts.repeat(lengths)
        in_place = _chained(in_place.astype(np.float64), slots, is_later & in_place) > 0
        is_chained, is_orphan = is_later & in_place, is_later & ~in_place
        propensities = _chained(np.where(is_uniform, 1 / arm_counts, propensities), slots, is_chained)
    return Round(batch, starts, slots, offered, own, arm_counts, is_uniform, is_chained, is_orphan, propensities)


def _chained(values: Floats, slots: Ints, is_chained: Mask) -> Floats:
    products = values.copy()
    for slot in np.unique(slots[is_chained]):
        rows = (is_chained & (slots == slot)).nonzero()[0]
        products[rows] *= products[rows - 1]
    return products


def _starts(batch: LogBatch) -> Ints:
    if batch.event_ids is None:
        return np.arange(len(batch))
    return np.flatnonzero(np.append(True, batch.event_ids[1:] != batch.event_ids[:-1]))


def _offered(batch: LogBatch, catalogue: Sequence[str]) -> tuple[dict[int, list[str]], dict[int, Floats]]:
    offered, own = dict(batch.candidates), dict(batch.candidate_features)
    for row, exclude in batch.exclude.items():
        arms, excluded = offered.get(row, catalogue), set(exclude)
        offered[row] = [arm for arm in arms if arm not in excluded]
        if row in own:
            own[row] = own[row][[arm not in excluded for arm in arms]]
    return offered, own
