"""Finds the JSON in an input record, and holds it to the limits on size and nesting before it is parsed."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any

import numpy as np

from linucb.bandit.arrays import Ints, integers, portions
from linucb.limits import MAX_INPUT_BYTES, MAX_NESTING

_SHORT_BYTES = 2 * MAX_NESTING  # valid JSON that is no longer than this breaks no limit
_REGISTRY_PREFIX_BYTES = 5
_CACHED_BYTES = 2**18
_OPENING_BRACE = ord("{")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def are_bare(values: Sequence[Any]) -> bool:
    """Whether all can go to the decoder as they are. Wrapped ones would fail there, so the first speaks for all."""
    if not (values and all(values) and values[0][0] == _OPENING_BRACE):
        return False
    lengths = integers(list(map(len, values)))
    if (longest := lengths.max()) <= _SHORT_BYTES:
        return True
    return longest <= MAX_INPUT_BYTES and all(
        _most_openings(values[run], lengths[run]) <= MAX_NESTING for run in portions(lengths, _CACHED_BYTES)
    )


def _most_openings(values: Sequence[bytes], lengths: Ints) -> int:
    """A record cannot nest deeper than it has "[" and "{", which differ by one bit."""
    openings = (np.frombuffer(b"".join(values), np.uint8) | 0x20 == _OPENING_BRACE).nonzero()[0]
    return int(np.diff(openings.searchsorted(lengths.cumsum()), prepend=0).max())


def text_within_limits(value: bytes | None) -> bytes:
    """Empty, which no decoder accepts, for a record that is past a limit."""
    text = unwrapped(value) if value else b""
    return b"" if excess_of(text) else text


def unwrapped(value: bytes) -> bytes:
    return value.removeprefix(BOM_UTF8) if value[0] else value[_REGISTRY_PREFIX_BYTES:]


def excess_of(text: bytes) -> str | None:
    """How a record breaks the limit on size or on nesting, if it does."""
    if len(text) <= _SHORT_BYTES:
        return None
    if len(text) > MAX_INPUT_BYTES:
        return f"the record has {len(text):,} bytes; the limit is {MAX_INPUT_BYTES:,}"
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = text.translate(_AS_STEPS, _NOT_STRUCTURE)
    if structure.count(1) <= MAX_NESTING:
        return None
    steps = np.frombuffer(structure, np.int8)
    is_quote = steps == ord('"')
    depth = steps[~(is_quote | np.logical_xor.accumulate(is_quote))].cumsum().max(initial=0)
    return f"the record is nested {depth:,} deep; the limit is {MAX_NESTING}" if depth > MAX_NESTING else None
