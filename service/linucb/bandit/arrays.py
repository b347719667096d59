"""Names for the kinds of array, and the few array idioms that NumPy lacks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from operator import itemgetter
from struct import Struct
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Strings = NDArray[np.object_]
Table = NDArray[Any]

Array = TypeVar("Array", bound=NDArray[Any])

_CACHED_VALUES = 2**15


def blocks(rows: int, values_per_row: int, least: int = 1) -> list[slice]:
    """Runs of rows whose work stays in the cache, unless that would make them shorter than `least`."""
    step = max(_CACHED_VALUES // max(values_per_row, 1), least)
    return [slice(start, start + step) for start in range(0, rows, step)]


def runs(bounds: Ints, values_per_row: int) -> Iterator[tuple[slice, slice, Ints]]:
    """Like `blocks`, for groups of rows that must stay whole: (groups, their rows, their bounds in those rows)."""
    step, groups = max(_CACHED_VALUES // values_per_row, 1), len(bounds) - 1
    if bounds[-1] <= step:
        yield slice(0, groups), slice(None), bounds
        return
    firsts = bounds[:-1].searchsorted(np.arange(0, bounds[-1], step)).tolist()
    for first, end in pairwise(sorted({*firsts, groups})):
        yield slice(first, end), slice(bounds[first], bounds[end]), bounds[first : end + 1] - bounds[first]


def portions(loads: Ints, most: int) -> Iterator[slice]:
    """Runs whose loads add up to no more than `most`, or that hold one item. There is at least one."""
    totals, start = loads.cumsum(), 0
    while len(totals) - start > 1 and totals[-1] > (limit := totals[start] - loads[start] + most):
        end = max(int(totals.searchsorted(limit, "right")), start + 1)
        yield slice(start, end)
        start = end
    yield slice(start, len(loads))


def integers(values: Sequence[int]) -> Ints:
    """Three times as fast as `np.array`. The result is read-only."""
    return np.frombuffer(Struct(f"{len(values)}q").pack(*values), np.int64)


def looked_up(table: Mapping[Any, int], keys: Sequence[Any]) -> Ints:
    """Raises KeyError."""
    return integers(itemgetter(*keys)(table) if len(keys) > 1 else [table[key] for key in keys])


@cache
def triangle(width: int) -> tuple[Ints, Ints]:
    """The rows and columns of a matrix's upper triangle."""
    i, j = np.triu_indices(width)
    return i, j


def strings(values: Sequence[object]) -> Strings:
    return np.fromiter(values, object, len(values))


def with_rows(array: Array, rows: int) -> Array:
    """`array`, followed by zeros if it has fewer than `rows` rows."""
    if len(array) >= rows:
        return array
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(Array, longer)


def grouped(labels: Ints) -> tuple[Ints, Ints, Ints]:
    """The stable order that sorts `labels`, the distinct labels, and the bounds of each in that order."""
    # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
    narrow = len(labels) > 200 and np.abs(labels).max() < 2**15
    order = (labels.astype(np.int16) if narrow else labels).argsort(kind="stable")
    ordered = labels[order]
    is_bound = np.ones(len(labels) + 1, bool)
    is_bound[1:-1] = ordered[1:] != ordered[:-1]
    bounds = is_bound.nonzero()[0]
    return order, ordered[bounds[:-1]], bounds
