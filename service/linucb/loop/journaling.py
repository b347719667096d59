"""Packs impressions and rewards into journal records, one for each partition that they fall in."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Strings, Table
from linucb.bandit.forgetting import Clock
from linucb.bandit.requests import Requests
from linucb.loop.journal import FORMAT, ROW, Batch, Offer, arrange, packed_details
from linucb.loop.rules import Rules

_FRAMING_BYTES = 3  # what MessagePack puts before a string


class Record(NamedTuple):
    partition: int
    value: bytes
    members: Ints  # which of the given rows it holds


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


def sizes_of(entries: Entries) -> Ints:
    """At least each row's bytes in a record."""
    texts = entries.event_ids.tolist(), [arm or "" for arm in entries.arms.tolist()]
    sizes = np.full(len(entries.rows), ROW.itemsize + 8 * entries.X.shape[1] + 2 * _FRAMING_BYTES)
    for column in texts:
        sizes += np.fromiter(map(len, column), np.int64, len(column)) * (1 if "".join(column).isascii() else 4)
    for row, offer in entries.offers.items():
        ids = [*(offer.candidates or ()), *offer.exclude]
        sizes[row] += len("".join(ids).encode()) + _FRAMING_BYTES * (len(ids) + 6) + len(offer.features)
    return sizes


def pack(entries: Entries, sizes: Ints, rules: Rules, model_version: int, clock: Clock) -> list[Record]:
    order, extents = arrange(entries.rows["key"], sizes, entries.rows["slot"], rules.journal.partitions)
    rows, X = entries.rows.take(order), entries.X.astype("<f8", copy=False).take(order, axis=0)
    event_ids, arms = entries.event_ids[order].tolist(), entries.arms[order].tolist()
    terms = rules.rewards.window_ms, rules.cap, model_version, clock
    records = []
    for partition, extent in extents:
        details = packed_details(event_ids[extent], _offers_among(entries.offers, order[extent]))
        batch = Batch(*terms, rows[extent].tobytes(), arms[extent], X[extent].tobytes(), details)
        records.append(Record(partition, FORMAT.encode(batch), order[extent]))
    return records


def _offers_among(offers: Mapping[int, Offer], members: Ints) -> list[Offer]:
    if not offers:
        return []
    return [
        Offer(row, offer.candidates, offer.exclude, offer.features)
        for row, member in enumerate(members.tolist())
        if (offer := offers.get(member))
    ]
