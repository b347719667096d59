"""Reads a journal partition as a log in which each impression occurs once, with its effective reward.

Records are held only until Join has closed their impressions, so memory grows with the window, not with the journal.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np
from msgspec import Struct, field, json

from linucb.bandit.arrays import Table
from linucb.bandit.model.statistics import REWARD, WEIGHT
from linucb.core.experiment.labels import group_names
from linucb.core.history.period import Period
from linucb.core.join.arrivals import labels_in
from linucb.core.join.changes import CANCELLED, VOID, Changes, Outcome
from linucb.core.join.join import Join
from linucb.core.journal.records import (
    FORMAT,
    ROW,
    EventBatch,
    Flag,
    JournalRecord,
    details_of,
    offset_of,
    position_of,
)
from linucb.events import Group, Label

_MARGIN_WINDOWS = 3
_LEFT_OUT = {CANCELLED: "cancelled", VOID: "void"}


class Impression(Struct, gc=False):
    event_id: str
    time_ms: int
    arm: str | None
    slot: int = field(name="position")
    reward: float
    probability: float
    random: bool
    model_version: int
    candidates: list[str] | None
    exclude: list[str]
    candidate_features: list[list[float]] | None
    features: list[float]  # without the slot's weight
    group: Group | None = None
    eligible: int | None = None  # how many arms the slot was chosen from; 0 if a pin or a baseline decided it
    where: dict[str, list[Label]] | None = None


class _Held(NamedTuple):
    openings: Table  # CHANGE
    records: list[JournalRecord]


class ImpressionLog:
    """Collects a period's impressions for an export. `with_open` includes those that may still get a reward."""

    def __init__(self, width: int, period: Period, window_ms: int, *, with_open: bool) -> None:
        self.left_out: Counter[str] = Counter()  # the period's impressions, by reason
        self.damaged_records = 0
        self._width, self._period, self._with_open = width, period, with_open
        # This period covers the journal timestamps of the impressions, their early rewards and their duplicates.
        self.stamps = Period(period.start_ms - _MARGIN_WINDOWS * window_ms, period.end_ms + _MARGIN_WINDOWS * window_ms)

    def impressions(self, slices: Iterable[list[JournalRecord]]) -> Iterator[list[Impression]]:
        """Takes one partition's records in order, and stops reading once the period's windows have closed."""
        join, held, holding = Join(self._width, 0), deque[_Held](), 0
        effective_rewards: dict[int, float] = {}  # by position, for held impressions that were rewarded or voided
        for records in slices:
            changes = join.fold(records)
            self.damaged_records += int(np.count_nonzero(changes.counts["outcome"] == Outcome.DAMAGED))
            opens = changes.openings()
            effective_rewards.update(changes.rows[~opens][["impression", "after"]].tolist())
            held.append(_Held(changes.rows[opens], records))
            holding += len(held[-1].openings)
            # Join closes the oldest first, so all but the last `pending` are closed.
            while held and len(held[0].openings) <= holding - join.pending:
                oldest = held.popleft()
                yield self._with_rewards(oldest, effective_rewards, holding - join.pending)
                holding -= len(oldest.openings)
                if oldest.records[-1].stamp_ms > self.stamps.end_ms:
                    return
        for part in held:
            yield self._with_rewards(part, effective_rewards, holding - join.pending)
            holding -= len(part.openings)

    def _with_rewards(self, part: _Held, effective_rewards: dict[int, float], closed: int) -> list[Impression]:
        rows, positions = part.openings, part.openings["impression"].tolist()
        rows["after"] = list(map(effective_rewards.pop, positions, rows["after"].tolist()))
        is_stale = rows["flags"] & Flag.STALE.value != 0
        rows["flags"][~is_stale] &= ~np.uint8(Flag.PAUSED)  # impressions from a pause are exported too
        amounts = Changes.none(self._width)._replace(rows=rows).amounts()[:, [WEIGHT, REWARD]].tolist()
        found = zip(self._unpack(part.records, positions), rows["after"].tolist(), amounts, strict=True)
        kept = []
        for nth, (impression, effective, (weight, reward)) in enumerate(found):
            if not self._period.start_ms <= impression.time_ms < self._period.end_ms:
                continue
            if nth >= closed and not self._with_open:
                self.left_out["open"] += 1
            elif not weight:
                self.left_out["stale" if is_stale[nth] else _LEFT_OUT.get(effective, "unrewarded")] += 1
            else:
                impression.reward = reward
                kept.append(impression)
        return kept

    def _unpack(self, records: list[JournalRecord], positions: list[int]) -> Iterator[Impression]:
        values = {offset: value for offset, _, value in records}
        for offset, inside in groupby(positions, offset_of):
            impressions = _impressions_in(cast(EventBatch, FORMAT.decode(values[offset])), self._width)
            yield from (impressions[position - position_of(offset)] for position in inside)


def _impressions_in(batch: EventBatch, width: int) -> list[Impression]:
    """Returns the impressions, without rewards. Each slot of an answer gets the offer stored with the first."""
    details, rows = details_of(batch), np.frombuffer(batch.rows, ROW)[["time_ms", "slot", "value", "flags"]].tolist()
    offers = {o.row: (o.candidates, o.exclude, _vectors(o.features, width) or None) for o in details.offers}
    filters = {offer.row: _filter(offer.where) for offer in details.offers if offer.where}
    groups = group_names(labels_in([batch])).tolist()
    eligible = np.frombuffer(details.eligible, "<u4").tolist() or [None] * len(rows)
    columns = zip(details.event_ids, batch.arms, rows, _vectors(batch.features, width), strict=True)
    impressions = []
    for row, (event_id, arm, (time_ms, slot, probability, flags), x) in enumerate(columns):
        shown = event_id, time_ms, arm, slot, 0.0, probability, bool(flags & Flag.RANDOM), batch.model_version
        offered = offers.get(row - slot, (None, [], None))
        impressions.append(Impression(*shown, *offered, x, groups[row], eligible[row], filters.get(row - slot)))
    return impressions


def _filter(where: bytes) -> dict[str, list[Label]]:
    return {name: each if isinstance(each, list) else [each] for name, each in json.decode(where).items()}


def _vectors(data: bytes | memoryview, width: int) -> list[list[float]]:
    return cast(list[list[float]], np.frombuffer(data, "<f8").reshape(-1, width).tolist())
