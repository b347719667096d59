"""Keeps the schemas that records have named, and fetches the missing ones on a thread.

A schema never changes, so it is kept for good. That the registry lacks one is believed only for a few seconds.
"""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from pydantic import SecretStr

from linucb.errors import Refusal
from linucb.limits import MAX_INPUT_BYTES
from linucb.registry.avro import AvroSchema
from linucb.registry.client import Client, Fetched, NotFound, Unavailable
from linucb.registry.framing import id_of, schema_keys
from linucb.registry.protobuf import ProtobufSchema
from linucb.registry.wanted import Wanted
from linucb.telemetry.logs import log

RETRY_SECONDS = 1.0
_MISS_SECONDS = 0.05  # the pause after each schema that the registry lacks, so a flood of them is no flood of requests
_REFUSED_SECONDS, _MOST_REFUSED = 10, 10_000
_KEYS_A_ROUND = 20


class _Schema(Protocol):
    def reader(self, wanted: Wanted) -> Callable[[bytes], bytes]:
        """Returns a function from a record's value, with its prefix, to JSON text. It never blocks."""


class _JsonSchema:
    """The payload is JSON already. The service checks what it reads of it, so the schema is not applied."""

    def __init__(self, key: bytes, _: Fetched) -> None:
        self._start = len(key)

    def reader(self, wanted: Wanted) -> Callable[[bytes], bytes]:
        return lambda value: value[self._start :]


_TYPES: dict[str, Callable[[bytes, Fetched], _Schema]] = {
    "AVRO": AvroSchema,
    "PROTOBUF": ProtobufSchema,
    "JSON": _JsonSchema,
}


class Schemas:
    def __init__(self, properties: Mapping[str, SecretStr]) -> None:
        self.client = Client(properties)
        self.verdicts = 0  # grows whenever a requested schema has been fetched or refused
        self._known: dict[bytes, _Schema] = {}
        self._refused: OrderedDict[bytes, tuple[float, Refusal]] = OrderedDict()  # with the time when each lapses
        self._requested: Counter[bytes] = Counter()  # by how many records
        self._lock, self._is_fetching, self._closed = threading.Lock(), False, threading.Event()

    def is_missing(self, key: bytes) -> bool:
        """Returns whether records with this key must wait for the registry."""
        if key in self._known:
            return False
        refused = self._refused.get(key)
        return refused is None or refused[0] < time.monotonic()

    def request(self, counts: Mapping[bytes, int]) -> None:
        """Has these schemas fetched, and returns at once. Those that the most records wait for come first."""
        with self._lock:
            self._requested.update(counts)
            if not self._is_fetching:
                self._is_fetching = True
                threading.Thread(target=self._fetch_requested, name="registry", daemon=True).start()

    def settled(self, keys: set[bytes]) -> set[bytes]:
        """Returns those of the requested keys that have a verdict."""
        with self._lock:
            return keys.difference(self._requested)

    def fetch(self, key: bytes) -> None:
        """Blocks until the schema is known or refused. Raises Unavailable."""
        try:
            fetched = self.client.fetch(id_of(key))
        except NotFound:
            return self._refuse(key, _unknown(key))
        try:
            self._known[key] = _TYPES[fetched.schema.schema_type or "AVRO"](key, fetched)
        except Exception as error:  # each parser has errors of its own
            self._refuse(key, Refusal("unknown_schema", f"schema {id_of(key)} cannot be used: {error!r}"[:300]))

    def to_json(self, values: Sequence[bytes | None], wanted: Wanted) -> tuple[list[bytes | None], dict[int, Refusal]]:
        """Converts the values that name a schema, which must have a verdict. A refused one becomes None."""
        texts, refusals, keys = list(values), {}, schema_keys(values)
        readers = {key: self._known[key].reader(wanted) for key in set(keys) if key in self._known}
        for index, key in enumerate(keys):
            if key is None or (value := values[index]) is None:
                continue
            if len(value) > MAX_INPUT_BYTES:
                refusal = Refusal("too_large", f"the record has {len(value):,} bytes; the limit is {MAX_INPUT_BYTES:,}")
            elif read := readers.get(key):
                try:
                    texts[index] = read(value)
                    continue
                except Exception as error:  # damaged bytes raise almost anything
                    cause = f"the record does not fit schema {id_of(key)}: {type(error).__name__}: {error}"
                    refusal = Refusal("invalid_encoding", cause[:300])
            else:
                refusal = refused[1] if (refused := self._refused.get(key)) else _unknown(key)
            texts[index], refusals[index] = None, refusal
        return texts, refusals

    def close(self) -> None:
        self._closed.set()
        self.client.close()

    def _refuse(self, key: bytes, refusal: Refusal) -> None:
        self._refused[key] = time.monotonic() + _REFUSED_SECONDS, refusal
        self._refused.move_to_end(key)
        if len(self._refused) > _MOST_REFUSED:
            self._refused.popitem(last=False)

    def _fetch_requested(self) -> None:
        """Goes round the requested keys, so that one which always fails holds up no other."""
        while keys := self._next_round():
            for key in keys:
                if self._closed.wait(self._attempt(key)):
                    return

    def _next_round(self) -> list[bytes]:
        with self._lock:
            self._is_fetching = bool(self._requested)
            return [key for key, _ in self._requested.most_common(_KEYS_A_ROUND)]

    def _attempt(self, key: bytes) -> float:
        """Returns how many seconds to leave the registry alone."""
        try:
            self.fetch(key)
        except Unavailable as error:
            log.warning("records wait for their schema", schema=id_of(key), detail=str(error))
            with self._lock:
                del self._requested[key]
                self._requested[key] = 1  # it goes behind all others
            return RETRY_SECONDS
        with self._lock:
            del self._requested[key]
            self.verdicts += 1
        return 0 if key in self._known else _MISS_SECONDS


def _unknown(key: bytes) -> Refusal:
    return Refusal("unknown_schema", f"the registry does not have schema {id_of(key)}, or one that it refers to")
