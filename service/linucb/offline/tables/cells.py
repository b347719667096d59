"""Converts a table's column to checked values. A bad cell gets a placeholder, and a fault is noted for its row."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import sub
from typing import Any, NamedTuple

import numpy as np
import orjson

from linucb.bandit.arrays import Floats, Mask
from linucb.errors import Refusal, quoted
from linucb.ids import as_id
from linucb.limits import MAX_ID_LENGTH, MAX_LIST_ITEMS
from linucb.offline.tables.spelling import TRUTH, Spelling, label_in
from linucb.settings.features import Category, Plain
from linucb.times import COMPACT_DATES, COMPACT_TIMES, MICROSECONDS_FROM, MILLISECONDS_FROM, as_time_ms

Column = Sequence[Any]

_A_NUMBER = "a number such as 1250.5, with no unit such as % and no mark between its thousands"
_A_LIST = 'a JSON list, such as ["a", "b"] or [0.3, 0.7]'
_LIST_TYPES = frozenset({list, type(None)})
_NESTED_TYPES = _LIST_TYPES | {dict}
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")  # how a spreadsheet saves a long number


class Cells(NamedTuple):
    name: str
    values: Column
    note_fault: Callable[[int, str], None]
    spelling: Spelling | None = None
    is_json: bool = False

    def refuse(self, rows: Mask | list[bool], expected: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            shown = "empty" if self.values[row] in (None, "") else quoted(self.values[row])
            self.note_fault(row, f"column {self.name} is {shown}; expected {expected}")

    def numbers(self) -> Floats:
        """Returns the cells as numbers, with NaN for an empty one."""
        is_plain = not self.spelling or self.spelling.is_plain
        if (numbers := _floats(self.values) if is_plain else None) is None:
            spelled = self.spelling.numbers(self.name, self.values) if self.spelling else map(_number, self.values)
            numbers = np.fromiter(spelled, np.float64, len(self.values))
        self.refuse(np.isinf(numbers), _A_NUMBER)
        return np.where(np.isinf(numbers), 0, numbers)

    def times_ms(self) -> Floats:
        """Returns the cells as Unix milliseconds, with NaN for an empty one."""
        if (numbers := _floats(self.values)) is None:  # the usual cases of the rule are taken a column at a time
            times = _iso_times_ms(self.values)
        elif self.name.lower().endswith("_ms"):
            times = np.where((numbers >= 0) & (numbers < MICROSECONDS_FROM), numbers, np.nan)
        else:
            times = np.where(numbers < MILLISECONDS_FROM, numbers * 1000, numbers)
            times[(numbers <= COMPACT_DATES[1]) | (numbers >= COMPACT_TIMES[0])] = np.nan
        for row in np.isnan(times).nonzero()[0].tolist():
            try:
                if self.values[row] not in (None, ""):
                    times[row] = as_time_ms(self.values[row], f"column {self.name}")
            except Refusal as refusal:
                self.note_fault(row, refusal.message)
        self._refuse_rounded("a time")
        return times

    def ids(self) -> list[str]:
        """Returns the cells as ids, with the empty string for a bad one."""
        values = self.spelling.labels(self.name, self.values, are_ids=True) if self.spelling else self.values
        if not self.spelling and set(map(type, values)) == {int}:
            values = list(map(str, values))
        ids = [v if type(v) is str and 0 < len(v) <= MAX_ID_LENGTH else self._id(r, v) for r, v in enumerate(values)]
        self._refuse_rounded("an id")
        return ids

    def nested(self) -> list[Any]:
        """Returns the lists or objects in the cells, and None for an empty or a bad one."""
        cells = self._unpacked()
        bad = [type(cell) not in _NESTED_TYPES for cell in cells]
        self.refuse(bad, f"{_A_LIST}, or a JSON object")
        return [None if is_bad else cell for cell, is_bad in zip(cells, bad, strict=True)]

    def lists(self) -> dict[int, list[Any]]:
        """Returns the lists by row, and leaves out empty cells."""
        cells = self._unpacked()
        self.refuse([type(cell) not in _LIST_TYPES for cell in cells], _A_LIST)
        return {row: cell for row, cell in enumerate(cells) if type(cell) is list}

    def as_sent(self, feature: Plain) -> Column:
        """Returns a named feature's values as an event would carry them. Encoding them is the service's own work."""
        if feature.type == "vector":
            return self._unpacked()
        if isinstance(feature, Category):
            return self._categories(feature)
        if not self.spelling:
            return self.values
        if feature.type == "boolean":
            flags = {cell: cell and _flag(cell) for cell in set(self.values)}
            return list(map(flags.get, self.values))
        numbers = self.numbers()
        sent = numbers.astype(object)
        sent[np.isnan(numbers)] = None
        return list(sent)

    def _categories(self, feature: Category) -> Column:
        labels = self.values
        is_listed_as_text = any(label_in(value) not in (None, value) for value in feature.values or ())
        if self.spelling and not is_listed_as_text:
            labels = self.spelling.labels(self.name, labels, are_ids=False)
        if feature.type == "category" or self.is_json:
            return labels
        cells = [unpacked(label) if _looks_nested(label) else label for label in labels]
        if self.spelling:
            self.refuse(list(map(_looks_nested, cells)), f"one category, or {_A_LIST}")
        return cells

    def _unpacked(self) -> Column:
        return self.values if set(map(type, self.values)) <= _LIST_TYPES else list(map(unpacked, self.values))

    def _refuse_rounded(self, what: str) -> None:
        if self.spelling and "E+" in "".join(filter(None, self.values)):
            rounded = [bool(_ROUNDED.fullmatch(cell or "")) for cell in self.values]
            self.refuse(rounded, f"{what} that no spreadsheet has rounded")

    def _id(self, row: int, value: Any) -> str:
        try:
            return as_id(value, f"column {self.name}")
        except Refusal as refusal:
            self.note_fault(row, f"column {self.name} is empty" if value in (None, "") else refusal.message)
            return ""


def unpacked(cell: Any) -> Any:
    """Returns the list or the object that a cell holds: as it is, as a Spark vector, or as text.

    The text is JSON, or a Python literal as pandas writes it. Any other text is returned as it is.
    """
    if type(cell) is str:
        cell = _parsed(cell) if _looks_nested(cell) else cell.strip() or None
    if type(cell) is dict and "values" in cell and cell.get("type") in (0, 1):
        return _spark_vector(cell)
    return list(cell) if type(cell) is tuple else cell


def is_missing(value: Any) -> bool:
    return value is None or (type(value) is float and math.isnan(value))


def _floats(values: Column) -> Floats | None:
    with suppress(TypeError, ValueError, OverflowError):
        return np.array(values, np.float64).reshape(len(values))
    return None


def _iso_times_ms(values: Column) -> Floats:
    """Returns NaN throughout unless every cell is ISO 8601, and either all or none of them have an offset."""
    with suppress(TypeError, ValueError):
        moments = list(map(datetime.fromisoformat, values))
        epoch = datetime(1970, 1, 1, tzinfo=moments[0].tzinfo and UTC)
        seconds = np.fromiter(map(timedelta.total_seconds, map(sub, moments, repeat(epoch))), np.float64)
        if seconds.min() >= 0 and not any(map(str.isdigit, values)):
            return np.where(seconds * 1000 < MICROSECONDS_FROM, (seconds * 1000).round(), np.nan)
    return np.full(len(values), np.nan)


def _looks_nested(cell: Any) -> bool:
    return type(cell) is str and cell.lstrip().startswith(("[", "{"))


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            if isinstance(literal := ast.literal_eval(text), list | dict):
                return literal
    return text


def _spark_vector(cell: dict[str, Any]) -> Any:
    """Type 1 is a dense vector, and type 0 a sparse one."""
    match cell:
        case {"type": 1, "values": list(values)}:
            return values
        case {"size": int(size), "indices": list(indices), "values": list(values)} if size <= MAX_LIST_ITEMS:
            with suppress(TypeError, ValueError):
                given = dict(zip(indices, values, strict=True))
                return [given.get(index, 0.0) for index in range(size)]
    return cell


def _flag(cell: str) -> bool | str:
    return TRUTH.get(cell.lower(), label_in(cell) or cell)


def _number(value: Any) -> float:
    try:
        return math.nan if value in (None, "") else float(value)
    except (TypeError, ValueError, OverflowError):
        return float(TRUTH.get(str(value).strip().lower(), math.inf))
