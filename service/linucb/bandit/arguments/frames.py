"""Reads the data frames and series of any library that Narwhals knows, such as pandas and Polars."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from linucb.errors import Refusal, quoted

if TYPE_CHECKING:
    from narwhals import DataFrame, Series

_PLAIN = (np.ndarray, list, tuple, dict, set, range, str, int, float, type(None))


def as_frame(value: Any) -> "DataFrame[Any] | None":
    """Returns None for anything but a frame. A lazy frame is computed."""
    if isinstance(value, _PLAIN):
        return None
    import narwhals  # only those who pass a frame wait for it to load

    try:
        frame = narwhals.from_native(value, pass_through=True)
    except narwhals.exceptions.DuplicateError:
        raise Refusal("invalid_field", f"a frame has two columns of one name: {quoted(list(value.columns))}") from None
    if isinstance(frame, narwhals.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, narwhals.DataFrame) else None


def as_series(value: Any) -> "Series[Any] | None":
    if isinstance(value, _PLAIN):
        return None
    import narwhals

    series = narwhals.from_native(value, pass_through=True, series_only=True)
    return series if isinstance(series, narwhals.Series) else None


def as_record(value: Any) -> dict[str, Any] | None:
    """Returns a series that has an index, such as one row of a pandas frame, as a dict. Anything else gives None."""
    if (series := as_series(value)) is None or (index := index_of(series)) is None:
        return None
    return dict(zip(map(str, index), values_of(series), strict=True))


def index_of(table: "DataFrame[Any] | Series[Any]") -> Any:
    """Returns the index of a pandas object, or None."""
    import narwhals

    return narwhals.maybe_get_index(table)


def values_of(series: "Series[Any]") -> list[Any]:
    """Returns the values in order, with None for each library's own marks of a missing one."""
    values = series.to_list()
    for row in series.is_null().to_numpy().nonzero()[0].tolist():
        values[row] = None
    return values


def records_of(frame: "DataFrame[Any]") -> list[dict[str, Any]]:
    names, columns = list(map(str, frame.columns)), map(values_of, frame.iter_columns())
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def list_of(name: str, given: Any) -> list[Any]:
    """Returns the items of a collection, a series or a frame of one column, whatever its index is."""
    if (frame := as_frame(given)) is not None:
        if len(frame.columns) != 1:
            raise Refusal("invalid_field", f"{name} is a frame of {quoted(frame.columns)}; pass one of its columns")
        return values_of(next(frame.iter_columns()))
    if (series := as_series(given)) is not None:
        return values_of(series)
    if not is_collection(given):
        raise Refusal("invalid_field", f"{name} is {quoted(given)}; expected a list")
    return given.tolist() if isinstance(given, np.ndarray) else list(given)


def is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) != 0
