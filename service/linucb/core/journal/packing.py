"""Packs impressions and rewards into journal records, one for each partition that they fall in."""

from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Strings, Table, grouped
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.requests import Requests
from linucb.core.journal.records import FORMAT, MAX_BATCH_BYTES, EventBatch, Offer, packed_details
from linucb.settings.rules import Rules

_FILL = 0.75  # of the parts of a record that was too large; events differ in size


class PackedRecord(NamedTuple):
    partition: int
    value: bytes
    first_row: int  # which of the given rows it starts with


class Entries(NamedTuple):
    """The rows to journal. `offers` is by row."""

    rows: Table
    event_ids: Strings
    arms: Strings
    X: Floats
    offers: Mapping[int, Offer]


def offers_of(requests: Requests) -> dict[int, Offer]:
    """By request."""
    own = requests.candidate_features
    return {
        row: Offer(
            0,
            requests.candidates.get(row),
            requests.exclude.get(row, []),
            own[row].astype("<f8", copy=False).tobytes() if row in own else b"",
        )
        for row in requests.candidates.keys() | requests.exclude.keys()
    }


def pack(entries: Entries, rules: Rules, model_version: int, clock: Clock) -> list[PackedRecord]:
    """No event is split, so a record is over MAX_BATCH_BYTES only if one event alone makes it so."""
    order, partitions, bounds = grouped((entries.rows["key"] % np.uint64(rules.journal.partitions)).view(np.int64))
    rows, X = entries.rows.take(order), entries.X.astype("<f8", copy=False)
    event_ids, arms = entries.event_ids[order].tolist(), entries.arms[order].tolist()
    terms = rules.rewards.window_ms, rules.cap, model_version, clock
    records, extents = [], deque(zip(partitions.tolist(), pairwise(bounds.tolist()), strict=True))
    while extents:
        partition, (start, end) = extents.popleft()
        members = order[start:end]
        details = packed_details(event_ids[start:end], _offers_among(entries.offers, members))
        features = X.take(members, axis=0).ravel().data
        value = FORMAT.encode(EventBatch(*terms, rows[start:end].tobytes(), arms[start:end], features, details))
        if len(value) <= MAX_BATCH_BYTES or rows["slots"][start] == end - start:
            records.append(PackedRecord(partition, value, int(members[0])))
        else:
            heads = start + (rows["slot"][start:end] == 0).nonzero()[0]
            events_a_part = max(int(len(heads) * _FILL * MAX_BATCH_BYTES / len(value)), 1)
            parts = pairwise([*heads[::events_a_part].tolist(), end])
            extents.extendleft(reversed([(partition, part) for part in parts]))
    return records


def _offers_among(offers: Mapping[int, Offer], members: Ints) -> list[Offer]:
    if not offers:
        return []
    return [
        Offer(row, offer.candidates, offer.exclude, offer.features)
        for row, member in enumerate(members.tolist())
        if (offer := offers.get(member))
    ]
