"""Turns a batch of one named feature's raw values into its columns. A missing value is all zeros.

The values are Python objects, so plain loops are as fast as NumPy on a large batch, and much faster on a small one.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from xxhash import xxh3_64_intdigest

from linucb.bandit.arrays import Floats
from linucb.bandit.features.vectors import directions, projection
from linucb.errors import Refusal, quoted
from linucb.limits import MAX_LIST_ITEMS
from linucb.settings.features import NOT_AVAILABLE, Boolean, Category, Number, Plain, Vector, label_of

Anomaly = Literal["missing", "clipped", "other"]

_LISTS = (list, tuple, set, np.ndarray)
_TRUTH = {"true": 1.0, "1": 1.0, "false": -1.0, "0": -1.0}


@dataclass
class Findings:
    """The rows that could not be encoded, and counts of the values that were missing, clipped or not listed."""

    refusals: dict[int, Refusal] = field(default_factory=dict)
    anomalies: Counter[tuple[str, Anomaly]] = field(default_factory=Counter)

    def refuse(self, row: int, name: str, value: Any, expected: str) -> None:
        message = f"features.{name} is {quoted(value)}; expected {expected}"
        self.refusals.setdefault(row, Refusal("invalid_field", message))


def encode_feature(name: str, feature: Plain, values: Sequence[Any], out: Floats, findings: Findings) -> None:
    """Fills `out`, which has a row of zeros for each value."""
    if isinstance(feature, Number):
        _encode_numbers(name, feature, values, out.data, findings)
    elif isinstance(feature, Boolean):
        _encode_flags(name, values, out.data, findings)
    elif isinstance(feature, Vector):
        _encode_vectors(name, feature, values, out, findings)
    elif feature.type == "category":
        _encode_labels(name, feature, values, out.data, findings)
    else:
        _encode_lists(name, feature, values, out.data, findings)


def _encode_numbers(name: str, feature: Number, values: Sequence[Any], out: Any, findings: Findings) -> None:
    low, high = feature.min, feature.max
    for row, value in enumerate(values):
        number = value if type(value) in (float, int) and low <= value <= high else None
        if number is None:
            if _is_blank(value):
                findings.anomalies[name, "missing"] += 1
                continue
            if not math.isfinite(number := _number(value)):
                findings.refuse(row, name, value, "a number")
                continue
            if not low <= number <= high:
                findings.anomalies[name, "clipped"] += 1
                number = min(max(number, low), high)
        out[row, 0] = (number - low) / (high - low) * 2 - 1


def _encode_flags(name: str, values: Sequence[Any], out: Any, findings: Findings) -> None:
    for row, value in enumerate(values):
        if type(value) is bool:
            out[row, 0] = 1.0 if value else -1.0
        elif _is_blank(value):
            findings.anomalies[name, "missing"] += 1
        elif sign := _TRUTH.get((label_of(value) or "").lower()):
            out[row, 0] = sign
        else:
            findings.refuse(row, name, value, "true or false")


def _encode_vectors(name: str, feature: Vector, values: Sequence[Any], out: Floats, findings: Findings) -> None:
    vectors, invalid = directions(values, feature.size)
    for row in invalid.nonzero()[0].tolist():
        findings.refuse(row, name, values[row], f"a list of {feature.size} numbers")
    if missing := len(values) - int(vectors.any(axis=1).sum()):
        findings.anomalies[name, "missing"] += missing
    # `vecmat` rounds each row alike whatever else is in the batch.
    out[:] = np.vecmat(vectors, projection(feature.size, feature.columns))


def _encode_labels(name: str, feature: Category, values: Sequence[Any], out: Any, findings: Findings) -> None:
    column_of = _column_finder(name, feature, findings)
    for row, value in enumerate(values):
        if (column := column_of(value)) is not None:
            out[row, column] = 1.0
        elif _is_missing(value):
            findings.anomalies[name, "missing"] += 1
        else:
            findings.refuse(row, name, value, "one category")


def _encode_lists(name: str, feature: Category, values: Sequence[Any], out: Any, findings: Findings) -> None:
    """Each list of categories is scaled to unit length, so that a long one does not outweigh the other features."""
    column_of = _column_finder(name, feature, findings)
    for row, value in enumerate(values):
        if value is None:
            findings.anomalies[name, "missing"] += 1
            continue
        items = value if isinstance(value, _LISTS) else [value]
        columns = set(map(column_of, items)) if len(items) <= MAX_LIST_ITEMS else None
        if columns is None or (None in columns and any(map(_is_no_label, items))):
            findings.refuse(row, name, value, f"a list of at most {MAX_LIST_ITEMS} categories")
            continue
        columns.discard(None)
        for column in columns:
            out[row, column] = 1 / math.sqrt(len(columns))


def _column_finder(name: str, feature: Category, findings: Findings) -> Callable[[Any], int | None]:
    """Returns a function from a value to its column, or to None if the value is not a label."""
    listed, buckets = feature.column_of, feature.buckets

    def column_of(value: Any) -> int | None:
        if (label := value if type(value) is str else label_of(value)) is None:
            return None
        if buckets:
            return xxh3_64_intdigest(label.encode()) % buckets
        if label in listed:
            return listed[label]
        findings.anomalies[name, "other"] += 1
        return len(listed)

    return column_of


def _is_no_label(value: Any) -> bool:
    return label_of(value) is None and not _is_missing(value)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # those of pandas


def _is_blank(value: Any) -> bool:
    """Returns whether a number or a flag is missing. For a category, such text is a label."""
    return (not value or value.lower() in NOT_AVAILABLE) if isinstance(value, str) else _is_missing(value)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
