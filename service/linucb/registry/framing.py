"""Finds which schema a record names.

Confluent's serializers put a zero byte and a 4-byte id before the payload, or a one and a 16-byte GUID. Either may be
in a header instead. Those bytes are the schema's *key*.
"""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from confluent_kafka import Message

_HEADER = "__value_schema_id"
_KEY_BYTES = (5, 17)  # by the first byte


def framed_values(messages: Sequence[Message]) -> list[bytes | None]:
    """Returns the values. Where a header names the schema, it is put in front, so that all records look alike."""
    values = list(map(Message.value, messages))
    for index, message in enumerate(messages):
        try:
            headers: Any = message.headers()
        except (UnicodeDecodeError, SystemError):
            message.set_headers([])  # a name is not UTF-8, and the client would keep the list that it half built
            continue
        if headers and (prefix := dict(headers).get(_HEADER)) and (value := values[index]) is not None:
            values[index] = prefix + value
    return values


def schema_keys(values: Iterable[bytes | None]) -> list[bytes | None]:
    """Returns the key of each value, or None where it names no schema."""
    return [
        value[:size] if value and value[0] < 2 and len(value) >= (size := _KEY_BYTES[value[0]]) else None
        for value in values
    ]


def id_of(key: bytes) -> int | str:
    """Returns the schema's id, or its GUID."""
    return str(UUID(bytes=key[1:])) if key[0] else int.from_bytes(key)


def key_of(schema_id: int) -> bytes:
    return schema_id.to_bytes(_KEY_BYTES[0])
