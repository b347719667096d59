"""Reads Avro records as JSON. Each is read with the schema that it was written with."""

from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import orjson
from confluent_kafka.schema_registry.avro import AvroDeserializer

from linucb.registry.client import Fetched
from linucb.registry.wanted import Wanted

_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)


class AvroSchema:
    def __init__(self, key: bytes, fetched: Fetched) -> None:
        self._deserialize = AvroDeserializer(fetched, fetched.schema)

    def reader(self, wanted: Wanted) -> Callable[[bytes], bytes]:
        return self._read

    def _read(self, value: bytes) -> bytes:
        return orjson.dumps(self._deserialize(value), _as_json, orjson.OPT_PASSTHROUGH_DATETIME)


def _as_json(value: Any) -> Any:
    """Converts bytes and the logical types. A timestamp becomes Unix milliseconds, as a deadline is written."""
    if isinstance(value, datetime):
        return (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // _MILLISECOND
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value))
    return b64encode(value).decode()
