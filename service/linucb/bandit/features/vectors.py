"""Turns embeddings into a few columns, by a projection that needs no data and is the same in every release."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from linucb.bandit.arrays import Floats, Mask

_STEPS = 127  # of a compact vector's largest entry


@lru_cache(maxsize=32)
def projection(size: int, columns: int) -> Floats:
    """Returns a matrix of random signs, which roughly keeps lengths and angles (Achlioptas, 2003)."""
    if size <= columns:
        return np.eye(size)
    words = [xxh3_64_intdigest(b"%d/%d" % (row, part)) for row in range(size) for part in range(-(-columns // 64))]
    bits = np.unpackbits(np.array(words, "<u8").view(np.uint8).reshape(size, -1), axis=1)[:, :columns]
    signs: Floats = (2.0 * bits - 1) / np.sqrt(columns)
    return signs


def directions(values: Sequence[Any], size: int) -> tuple[Floats, Mask]:
    """Returns the vectors at unit length, and which values are invalid. A missing or invalid one is all zeros."""
    vectors = np.zeros((len(values), size))
    for row, value in enumerate(values):
        if value is not None:
            vectors[row] = _numbers(value, size)
    invalid: Mask = np.count_nonzero(np.isfinite(vectors), axis=1) < size
    vectors[invalid] = 0
    vectors /= np.abs(vectors).max(axis=1, keepdims=True).clip(1e-300)  # so that the squares cannot overflow
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1), invalid


def compact(vector: Sequence[float]) -> bytes:
    """Returns a vector's direction in one byte for each number."""
    (direction,), _ = directions([vector], len(vector))
    return bytes((direction / (np.abs(direction).max() or 1) * _STEPS).round().astype(np.int8))


def expanded(vector: bytes) -> list[float]:
    """Returns short numbers that `compact` turns into the same bytes."""
    numbers: list[float] = (np.frombuffer(vector, np.int8) / _STEPS).round(3).tolist()
    return numbers


def _numbers(value: Any, size: int) -> Any:
    try:
        numbers = np.frombuffer(value, np.int8) if type(value) is bytes else np.asarray(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        return np.nan
    return numbers if numbers.shape == (size,) else np.nan
