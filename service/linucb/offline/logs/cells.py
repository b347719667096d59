"""Converts a log's column to checked values. A bad cell gets a placeholder, and a fault is noted for its row."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Mask
from linucb.errors import Failure, quoted
from linucb.limits import MAX_ID_LENGTH
from linucb.offline.files import unix_seconds
from linucb.offline.logs.tables import Column, unpacked

_TRUTH = {"true": 1.0, "false": 0.0}
_MILLISECONDS_FROM = 1e11  # in seconds, this is past the year 5000


class Cells(NamedTuple):
    name: str
    values: Column
    faults: dict[int, str]  # by row, shared by the columns of a chunk

    def refuse(self, rows: Mask | list[bool], expected: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            shown = "empty" if self.values[row] in (None, "") else quoted(self.values[row])
            self.faults.setdefault(row, f"column {self.name} is {shown}; expected {expected}")

    def numbers(self) -> Floats:
        """Returns the cells as numbers, with NaN for an empty one."""
        numbers = self._converted(_number)
        self.refuse(np.isinf(numbers), "a number, with a point for decimals")
        return np.where(np.isinf(numbers), 0, numbers)

    def seconds(self) -> Floats:
        """Returns the cells as Unix times."""
        times = self._converted(_time)
        self.refuse(~((times >= 0) & (times < 1000 * _MILLISECONDS_FROM)), "a time like 2025-01-31T09:30:00Z")
        return np.where(self.name.lower().endswith("_ms") | (times >= _MILLISECONDS_FROM), times / 1000, times)

    def ids(self) -> list[str]:
        ids = [value if type(value) is str else as_id(value) for value in self.values]
        self.refuse([not 0 < len(each) <= MAX_ID_LENGTH for each in ids], f"an id of 1 to {MAX_ID_LENGTH} characters")
        return ids

    def lists(self) -> dict[int, list[Any]]:
        """Returns the lists by row, and leaves out empty cells."""
        cells = list(map(unpacked, self.values))
        self.refuse([not isinstance(cell, list | tuple | None) for cell in cells], "a list")
        return {row: list(cell) for row, cell in enumerate(cells) if isinstance(cell, list | tuple)}

    def _converted(self, convert: Callable[[Any], float]) -> Floats:
        with suppress(TypeError, ValueError, OverflowError):
            return np.array(self.values, np.float64).reshape(len(self.values))
        return np.array([math.nan if value in (None, "") else convert(value) for value in self.values], np.float64)


def as_id(value: Any) -> str:
    """Returns the same id for 7, 7.0 and "7", and the empty string for a value that is no id."""
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (str, int) else ""


def as_arm_features(arm: str, given: Any) -> list[float]:
    """Converts an arm's features to numbers. `check_features` applies the limits when a model takes them."""
    with suppress(TypeError, ValueError):
        if vector := [float(value) for value in given]:
            return vector
    raise Failure(f"the features of arm {quoted(arm)} are {quoted(given)}; expected a list of numbers")


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return _TRUTH.get(str(value).strip().lower(), math.inf)


def _time(value: Any) -> float:
    try:
        return unix_seconds(value)
    except (AttributeError, ValueError):
        return _number(value)
