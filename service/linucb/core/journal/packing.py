"""Packs impressions and rewards into journal records, one for each partition that they fall in."""

from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from linucb.bandit.arrays import Floats, Ints, Strings, Table, grouped
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import Picks
from linucb.core.journal.records import FORMAT, MAX_BATCH_BYTES, Details, EventBatch, Offer
from linucb.settings.rules import Rules

_FILL = 0.75  # how full the parts of a split record should be, which leaves room for events of unequal size


class PackedRecord(NamedTuple):
    partition: int
    value: bytes
    first_row: int  # an index into the entries that were packed


class Entries(NamedTuple):
    """The impressions or rewards to journal, by column. `offers` is keyed by row."""

    rows: Table
    event_ids: Strings
    arms: Strings
    X: Floats
    offers: Mapping[int, Offer]
    eligible: Ints | None = None
    labels: Table | None = None  # in an experiment


def offers_of(requests: Requests, picks: Picks) -> dict[int, Offer]:
    """Returns the offer of each request that has one, keyed by the request's first pick."""
    own, offers = requests.candidate_features, {}
    if offering := requests.candidates.keys() | requests.exclude.keys() | requests.where.keys():
        firsts = (picks.slots == 0).nonzero()[0]
        for pick, row in zip(firsts.tolist(), picks.rows[firsts].tolist(), strict=True):
            if row in offering:
                features = own[row].astype("<f8", copy=False).tobytes() if row in own else b""
                where = msgspec.json.encode(requests.where[row]) if row in requests.where else b""
                offers[pick] = Offer(0, requests.candidates.get(row), requests.exclude.get(row, []), features, where)
    return offers


def pack(entries: Entries, rules: Rules, model_version: int, clock: Clock) -> list[PackedRecord]:
    """Returns the encoded records. One exceeds MAX_BATCH_BYTES only if it holds a single event that does."""
    order, partitions, bounds = grouped((entries.rows["key"] % np.uint64(rules.journal.partitions)).view(np.int64))
    rows, X = entries.rows.take(order), entries.X.astype("<f8", copy=False)
    event_ids, arms = entries.event_ids[order].tolist(), entries.arms[order].tolist()
    eligible, labels = (
        b"" if each is None else each[order].astype("<u4").tobytes() for each in (entries.eligible, entries.labels)
    )
    terms = rules.rewards.window_ms, rules.cap, model_version, clock
    records, extents = [], deque(zip(partitions.tolist(), pairwise(bounds.tolist()), strict=True))
    while extents:
        partition, (start, end) = extents.popleft()
        members = order[start:end]
        offers = _offers_among(entries, members) if entries.offers else []
        described = Details(event_ids[start:end], offers, eligible[4 * start : 4 * end])
        details = msgspec.Raw(msgspec.msgpack.encode(described))
        features = X.take(members, axis=0).ravel().data
        ours = labels[4 * start : 4 * end]
        value = FORMAT.encode(EventBatch(*terms, rows[start:end].tobytes(), arms[start:end], features, details, ours))
        if len(value) <= MAX_BATCH_BYTES or rows["slots"][start] == end - start:
            records.append(PackedRecord(partition, value, int(members[0])))
        else:
            heads = start + (rows["slot"][start:end] == 0).nonzero()[0]
            events_a_part = max(int(len(heads) * _FILL * MAX_BATCH_BYTES / len(value)), 1)
            parts = pairwise([*heads[::events_a_part].tolist(), end])
            extents.extendleft(reversed([(partition, part) for part in parts]))
    return records


def _offers_among(entries: Entries, members: Ints) -> list[Offer]:
    """Returns the offers of the entries that share a record, each with its row in that record."""
    offers = []
    heads = (entries.rows["slot"][members] == 0).nonzero()[0]
    for row, offer in zip(heads.tolist(), map(entries.offers.get, members[heads].tolist()), strict=True):
        if offer:
            offer.row = row
            offers.append(offer)
    return offers
