"""The journal's records: packed batches of impressions or rewards, and marks.

A record holds many events, because the Kafka client's cost is by the record. It carries every setting that
the join depends on, so whoever reads it, whenever, gets the same result.

A *position* names one row of one partition: the record's offset, then the row's index in it.
"""

from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Raw, Struct

from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.formats import Format

ROW_BITS = 16
MAX_BATCH_BYTES = 900_000  # brokers accept 1 MB by default; at ROW's size it also bounds the rows to 2**16


class JournalRecord(NamedTuple):
    """A record as it is read from one partition of the journal, not yet decoded."""

    offset: int
    stamp_ms: int  # when the broker appended it
    value: bytes | None


class Flag(IntEnum):
    REWARD = 1  # otherwise an impression
    RANDOM = 2
    IGNORE_SILENCE = 4
    PAUSED = 8  # teaches nothing
    STALE = 16  # answered too late for a reader to see it; PAUSED is set too


ROW = np.dtype(
    [
        ("key", "<u8"),  # the hash of the event id
        ("time_ms", "<i8"),  # of the context or the reward
        ("value", "<f8"),  # an impression's probability, or the reward
        ("weight", "<f8"),  # of the slot; the features are stored without it
        ("slot", "u1"),
        ("slots", "u1"),  # of the whole answer, whose rows are adjacent
        ("flags", "u1"),
    ]
)


class Offer(Struct, array_like=True):
    """What a context let the engine choose from, where that was not simply the catalogue."""

    row: int
    candidates: list[str] | None
    exclude: list[str]
    features: bytes  # a row for each candidate, if any had its own


class Details(Struct, array_like=True):
    """What only offline work reads."""

    event_ids: list[str]
    offers: list[Offer]


class EventBatch(Struct, array_like=True, tag=1, gc=False):
    """Impressions, or rewards."""

    window_ms: int
    cap: int
    model_version: int
    clock: Clock
    rows: bytes
    arms: list[str | None]
    features: memoryview  # little-endian float64; none for rewards
    details: Raw  # Details, which Join skips unparsed


class Mark(Struct, array_like=True, tag=2):
    """Closes the events of this partition that lie below an offset."""

    below: int


FORMAT: Format[EventBatch | Mark] = Format("journal record", b"LJ", 1, msgspec.msgpack.Decoder(EventBatch | Mark))


def position_of(offset: int) -> int:
    return offset << ROW_BITS


def offset_of(position: int) -> int:
    return position >> ROW_BITS


def packed_details(event_ids: list[str], offers: list[Offer]) -> Raw:
    return Raw(msgspec.msgpack.encode(Details(event_ids, offers)))


def details_of(batch: EventBatch) -> Details:
    return msgspec.msgpack.decode(batch.details, type=Details)
