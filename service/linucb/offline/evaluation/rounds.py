"""Cuts a log into rounds of whole events, and works out which rows can be judged, and with what propensity.

Adjacent rows that share an event id are one ranking, and the service logs each slot's probability given the slots
before it. To ask that a policy agree with all of those slots would leave next to no rows. So each slot is judged by
itself, as if the slots before it had been filled at random. With k arms, a row's propensity is then

    P(the slots up to this one, as logged) / P(the same slots, under uniform choice) / k

This is the logged probability in the first slot, and at least epsilon / k in every slot of the service's own log.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask
from linucb.offline.evaluation.offers import Offers
from linucb.offline.logs.batch import LogBatch

# Rounds grow with the rows seen so far, so that a short log still gives a curve and a long one is quick.
_SHORTEST, _LONGEST, _GROWTH = 128, 4096, 16
_ROUNDING = 5e-3  # of a probability that was saved with three digits


class Fate(IntEnum):
    """Whether a row is judged, or why not. Every reason is settled before the row's arm is drawn."""

    JUDGED = 0
    HOLDOUT = 1
    PINNED = 2
    UNKNOWN_OFFER = 3
    CAPPED = 4  # in a slot whose choice `ranking.at_most` may have narrowed


@dataclass(frozen=True)
class Round:
    batch: LogBatch
    starts: Ints  # the first row of each event
    slots: Ints
    ranks: Ints  # the slots, counted without the pinned ones
    offered: dict[int, list[str]]  # the arms to choose from, for the rows where that is not the catalogue
    offered_features: dict[int, Floats]
    arm_counts: Ints  # how many arms each row had to choose from
    fates: Ints
    is_uniform: Mask
    is_certain: Mask  # shown for sure, like the slots before it, though there was a choice
    is_orphan: Mask  # in a later slot of a ranking whose earlier slots the log lacks
    propensities: Floats | None

    @property
    def is_judged(self) -> Mask:
        judged: Mask = self.fates == Fate.JUDGED
        return judged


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


def round_of(batch: LogBatch, offers: Offers, *, assume_uniform: bool = False, is_capped: bool = False) -> Round:
    """Prepares a batch of whole events. `is_capped` says that it was logged under `ranking.at_most`."""
    n, starts = len(batch), _starts(batch)
    lengths = np.diff(starts, append=n)
    slots = np.zeros(n, np.int64) if batch.slots is None else batch.slots
    offered, own, is_known = offers.of(batch, starts)
    arm_counts = np.full(n, max(len(offers.catalogue), 1))
    arm_counts[list(offered)] = [max(len(arms), 1) for arms in offered.values()]

    is_pinned = np.zeros(n, bool) if batch.eligible is None else batch.eligible == 0
    pins_before = is_pinned.cumsum() - is_pinned
    ranks = np.maximum(slots - pins_before + pins_before[starts].repeat(lengths), 0)
    is_holdout = np.zeros(n, bool) if batch.groups is None else batch.groups == "holdout"
    reasons = [is_holdout, is_pinned, ~is_known, (ranks > 0) & is_capped]
    fates = np.select(reasons, [Fate.HOLDOUT, Fate.PINNED, Fate.UNKNOWN_OFFER, Fate.CAPPED], Fate.JUDGED)

    propensities = 1 / arm_counts if assume_uniform and batch.probabilities is None else batch.probabilities
    is_uniform = is_certain = is_orphan = np.zeros(n, bool)
    if propensities is not None:
        is_uniform, is_certain = abs(propensities * arm_counts - 1) < _ROUNDING, propensities == 1
    if propensities is not None and batch.event_ids is not None:
        odds = np.where(is_pinned, 1, propensities * np.maximum(arm_counts - ranks, 1))  # against uniform choice
        is_uniform = np.logical_and.reduceat(is_uniform | (abs(odds - 1) < _ROUNDING), starts).repeat(lengths)
        is_later = (slots > 0) & ~is_uniform
        in_place = slots == np.arange(n) - starts.repeat(lengths)
        in_place = _chained(in_place.astype(np.float64), slots, is_later & in_place) > 0
        is_chained, is_orphan = is_later & in_place, is_later & ~in_place
        is_certain = _chained(propensities, slots, is_chained) == 1
        odds = _chained(np.where(is_uniform, 1, odds), slots, is_chained)
        propensities = np.where(is_orphan, propensities, odds / arm_counts)
    marks = is_uniform, is_certain & (arm_counts > 1), is_orphan
    return Round(batch, starts, slots, ranks, offered, own, arm_counts, fates, *marks, propensities)


def _chained(values: Floats, slots: Ints, is_chained: Mask) -> Floats:
    """Multiplies each chained row's value by the product of the row before."""
    products = values.copy()
    for slot in np.unique(slots[is_chained]):
        rows = (is_chained & (slots == slot)).nonzero()[0]
        products[rows] *= products[rows - 1]
    return products


def _starts(batch: LogBatch) -> Ints:
    if batch.event_ids is None:
        return np.arange(len(batch))
    return np.flatnonzero(np.append(True, batch.event_ids[1:] != batch.event_ids[:-1]))
