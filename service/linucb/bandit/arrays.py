"""Names for the kinds of array, and the few array idioms that NumPy lacks."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Strings = NDArray[np.object_]
Table = NDArray[Any]

Array = TypeVar("Array", bound=Table)

CACHED_VALUES = 2**15


class Cells(NamedTuple):
    """A few distinct cells of a matrix, ordered by row. They index it like a mask, at less cost."""

    rows: Ints
    columns: Ints

    def within(self, rows: slice | Ints) -> "Cells":
        """Returns the same cells in a matrix of only `rows`, which must be sorted."""
        if not len(self.rows):
            return self
        if isinstance(rows, slice):
            inside = slice(*self.rows.searchsorted([rows.start, rows.stop]))
            return Cells(self.rows[inside] - rows.start, self.columns[inside])
        kept = np.isin(self.rows, rows)
        return Cells(rows.searchsorted(self.rows[kept]), self.columns[kept])


NO_CELLS = Cells(np.zeros(0, np.int64), np.zeros(0, np.int64))


def within(cells: Cells | Mask, rows: slice | Ints) -> Cells | Mask:
    return cells.within(rows) if isinstance(cells, Cells) else cells[rows]


def cells_of(mask: Mask) -> Cells:
    """Does what `nonzero` does for a matrix, several times faster."""
    return Cells(*np.divmod(mask.ravel().nonzero()[0], mask.shape[1]))


def count_by_row(mask: Mask) -> Ints:
    """Does what `count_nonzero` does along rows, several times faster."""
    counts: Ints = np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=np.int64)
    return counts


def distinct(values: Ints) -> Ints:
    """Does what `unique` does, at a fraction of its fixed cost. It sorts `values` in place."""
    values.sort()
    is_first = np.empty(len(values), bool)
    is_first[:1], is_first[1:] = True, values[1:] != values[:-1]
    return values[is_first]


def blocks(rows: int, values_per_row: int, least: int = 1) -> list[slice]:
    """Cuts the rows into slices that fit in the CPU cache, but have at least `least` rows."""
    step = max(CACHED_VALUES // max(values_per_row, 1), least)
    return [slice(start, start + step) for start in range(0, rows, step)]


def portions(loads: Ints, most: int) -> Iterator[slice]:
    """Yields one or more slices, each of a single item or of items whose loads add up to at most `most`."""
    totals, start = loads.cumsum(), 0
    while len(totals) - start > 1 and totals[-1] > (limit := totals[start] - loads[start] + most):
        end = max(int(totals.searchsorted(limit, "right")), start + 1)
        yield slice(start, end)
        start = end
    yield slice(start, len(loads))


@cache
def triangle(width: int) -> tuple[Ints, Ints]:
    """Returns the rows and columns of a matrix's upper triangle."""
    i, j = np.triu_indices(width)
    return i, j


def strings(values: Sequence[object]) -> Strings:
    return np.fromiter(values, object, len(values))


def with_rows(array: Array, rows: int) -> Array:
    """Returns `array`, padded with zeros if it has fewer than `rows` rows."""
    if len(array) >= rows:
        return array
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(Array, longer)


def grouped(labels: Ints) -> tuple[Ints, Ints, Ints]:
    """Returns the stable order that sorts `labels`, the distinct labels, and the bounds of each in that order."""
    order = labels.argsort(kind="stable")
    ordered = labels[order]
    is_bound = np.ones(len(labels) + 1, bool)
    is_bound[1:-1] = ordered[1:] != ordered[:-1]
    bounds = is_bound.nonzero()[0]
    return order, ordered[bounds[:-1]], bounds
