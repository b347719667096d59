"""The journal's records, which are batches of impressions or rewards, and marks that close their windows.

A record holds many events, because the Kafka client's cost is per record. It also carries every setting that Join
depends on, so every reader gets the same result at any time.

A *position* identifies one row of a partition. Its high bits are the record's offset, and its low bits the row's index.
"""

from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Raw, Struct

from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.formats import Format

ROW_BITS = 16
MAX_BATCH_BYTES = 900_000  # brokers accept 1 MB by default; this also keeps a record under 2**16 rows
FALLBACK_WEIGHT = 1.0  # marks a reward of -1 that makes its event void; other rewards have a weight of 0


class JournalRecord(NamedTuple):
    """A record as it is read from one partition of the journal, not yet decoded."""

    offset: int
    stamp_ms: int  # when the broker appended it
    value: bytes | None


class Flag(IntEnum):
    REWARD = 1  # otherwise an impression; release 0.1.0 takes a reward with any other flag for damage
    RANDOM = 2
    IGNORE_SILENCE = 4
    PAUSED = 8  # the model does not learn from it
    STALE = 16  # answered too late for a reader to see it; PAUSED is set too


ROW = np.dtype(
    [
        ("key", "<u8"),  # the hash of the event id
        ("time_ms", "<i8"),  # of the context or the reward
        ("value", "<f8"),  # an impression's probability, or the reward
        ("weight", "<f8"),  # of the slot; the features are stored without it
        ("slot", "u1"),
        ("slots", "u1"),  # how many the answer has; their rows are adjacent
        ("flags", "u1"),
    ]
)


class Offer(Struct, gc=False, array_like=True):
    """The arms that a context offered, excluded or filtered for. It is absent if the whole catalogue was on offer."""

    row: int
    candidates: list[str] | None
    exclude: list[str]
    features: bytes  # a row for each candidate, if any had its own
    where: bytes = b""  # JSON


class Details(Struct, array_like=True):
    """The part of a batch that only exports read."""

    event_ids: list[str]
    offers: list[Offer]
    eligible: bytes = b""  # a little-endian uint32 for each impression: how many arms it was chosen from


class EventBatch(Struct, array_like=True, tag=1, gc=False):
    """Some impressions or some rewards, never both, stored by column."""

    window_ms: int
    cap: int
    model_version: int
    clock: Clock
    rows: bytes
    arms: list[str | None]
    features: memoryview  # little-endian float64; none for rewards
    details: Raw  # Details, which Join skips unparsed
    labels: bytes = b""  # in an experiment, a little-endian uint32 for each impression


class Mark(Struct, array_like=True, tag=2):
    """A watermark. It closes the reward windows of this partition's events below an offset.

    One that points past itself closes nothing.
    """

    below: int


FORMAT: Format[EventBatch | Mark] = Format("journal record", b"LJ", 1, msgspec.msgpack.Decoder(EventBatch | Mark))


def position_of(offset: int) -> int:
    return offset << ROW_BITS


def offset_of(position: int) -> int:
    return position >> ROW_BITS


def details_of(batch: EventBatch) -> Details:
    return msgspec.msgpack.decode(batch.details, type=Details)
