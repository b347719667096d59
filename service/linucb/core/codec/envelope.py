"""Finds the JSON in an input record, and checks its size and nesting before it is parsed."""

from codecs import BOM_UTF8
from contextlib import suppress
from operator import itemgetter

import numpy as np

from linucb.core.codec.protocol import Values
from linucb.errors import Refusal
from linucb.limits import MAX_INPUT_BYTES, MAX_NESTING

MAX_SEARCHED_BYTES = 4 * MAX_INPUT_BYTES  # finding a field in an unusual record means building all of it
_SHORT_BYTES = 2 * MAX_NESTING  # valid JSON of this length cannot be nested too deeply
_REGISTRY_PREFIX_BYTES = 5
_OPENING_BRACE = ord("{")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def unwrapped(value: bytes) -> bytes:
    """Strips a byte order mark, or the prefix of a schema registry, which starts with a zero byte."""
    return value.removeprefix(BOM_UTF8) if value[0] else value[_REGISTRY_PREFIX_BYTES:]


def all_unwrapped(values: Values) -> Values:
    with suppress(TypeError, IndexError):  # a record has no value, or an empty one
        if set(map(itemgetter(0), values)) == {_OPENING_BRACE}:  # type: ignore[arg-type]
            return values
    return [value and unwrapped(value) for value in values]


def are_within_limits(values: Values) -> bool:
    """Returns whether the records are all so short that none can be too large or too deeply nested."""
    return max(map(len, filter(None, values)), default=0) <= _SHORT_BYTES


def is_from_a_registry(value: bytes | None) -> bool:
    """Returns whether a record starts as those of Confluent's serializers do, with a schema's number or its GUID."""
    return value is not None and len(value) > _REGISTRY_PREFIX_BYTES and value[0] <= 1


def json_in(value: bytes | None, check_limits: bool = True) -> bytes:
    """Returns the JSON text of a record. Raises Refusal if the record is empty, too large or too deeply nested."""
    if not value:
        raise Refusal("invalid_json", "the record is empty")
    text = value if value[0] == _OPENING_BRACE else unwrapped(value)
    if check_limits and len(text) > _SHORT_BYTES:
        _check_limits(text)
    return text


def _check_limits(text: bytes) -> None:
    if len(text) > MAX_INPUT_BYTES:
        raise Refusal("too_large", f"the record has {len(text):,} bytes; the limit is {MAX_INPUT_BYTES:,}")
    # Nesting cannot exceed the number of opening brackets. `replace` counts them much faster than `count` does.
    if len(text) - len(text.replace(b"[", b"").replace(b"{", b"")) <= MAX_NESTING:
        return
    text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    steps = np.frombuffer(text.translate(_AS_STEPS, _NOT_STRUCTURE), np.int8)  # +1 and -1 for brackets; quotes stay
    is_quote = steps == ord('"')
    depth = steps[~(is_quote | np.logical_xor.accumulate(is_quote))].cumsum().max(initial=0)
    if depth > MAX_NESTING:
        raise Refusal("too_large", f"the record is nested {depth:,} deep; the limit is {MAX_NESTING}")
