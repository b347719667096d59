"""Turns a batch of one named feature's raw values into its columns. A missing value is all zeros."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from xxhash import xxh3_64_intdigest

from linucb.bandit.arrays import Floats, Ints, Mask
from linucb.bandit.features.vectors import directions, projection
from linucb.errors import Refusal, quoted
from linucb.limits import MAX_LIST_ITEMS
from linucb.settings.features import NOT_AVAILABLE, Boolean, Category, Number, Plain, Vector, label_of

Anomaly = Literal["missing", "clipped", "other"]

_MISSING, _INVALID = -1, -2
_TRUTH = {"true": 1.0, "1": 1.0, "false": -1.0, "0": -1.0}


@dataclass
class Findings:
    """The rows that could not be encoded, and counts of the values that were missing, clipped or not listed."""

    refusals: dict[int, Refusal] = field(default_factory=dict)
    anomalies: Counter[tuple[str, Anomaly]] = field(default_factory=Counter)

    def count(self, name: str, anomaly: Anomaly, where: Mask) -> None:
        if found := np.count_nonzero(where):
            self.anomalies[name, anomaly] += int(found)

    def refuse(self, name: str, expected: str, values: Sequence[Any], where: Mask) -> None:
        for row in where.nonzero()[0].tolist():
            message = f"features.{name} is {quoted(values[row])}; expected {expected}"
            self.refusals.setdefault(row, Refusal("invalid_field", message))


def encode_feature(name: str, feature: Plain, values: Sequence[Any], out: Floats, findings: Findings) -> None:
    """Fills `out`, which has a row of zeros for each value."""
    if isinstance(feature, Number):
        numbers = _numbers(values)
        findings.refuse(name, "a number", values, np.isinf(numbers))
        findings.count(name, "missing", np.isnan(numbers))
        findings.count(name, "clipped", (numbers < feature.min) | (numbers > feature.max))
        scaled = (numbers.clip(feature.min, feature.max) - feature.min) / (feature.max - feature.min) * 2 - 1
        out[:, 0] = np.where(np.isfinite(numbers), scaled, 0)
    elif isinstance(feature, Boolean):
        signs = np.array([value * 2.0 - 1 if type(value) is bool else _sign(value) for value in values])
        findings.refuse(name, "true or false", values, np.isnan(signs))
        findings.count(name, "missing", signs == 0)
        out[:, 0] = np.nan_to_num(signs)
    elif isinstance(feature, Vector):
        vectors, invalid = directions(values, feature.size)
        findings.refuse(name, f"a list of {feature.size} numbers", values, invalid)
        findings.count(name, "missing", np.count_nonzero(vectors, axis=1) == 0)
        # `vecmat` rounds each row alike whatever else is in the batch.
        out[:] = np.vecmat(vectors, projection(feature.size, feature.columns))
    elif feature.type == "category":
        columns = _columns(name, feature, values, findings)
        findings.refuse(name, "one category", values, columns == _INVALID)
        findings.count(name, "missing", columns == _MISSING)
        out[columns >= 0, columns[columns >= 0]] = 1
    else:
        _encode_lists(name, feature, values, out, findings)


def _encode_lists(name: str, feature: Category, values: Sequence[Any], out: Floats, findings: Findings) -> None:
    """Each list of categories is scaled to unit length, so that a long one does not outweigh the other features."""
    lists = [value if isinstance(value, list | tuple | set | np.ndarray) else [value] for value in values]
    invalid = np.array([len(items) > MAX_LIST_ITEMS for items in lists], bool)
    lists = [items if len(items) <= MAX_LIST_ITEMS else [] for items in lists]
    rows = np.arange(len(lists)).repeat([len(items) for items in lists])
    columns = _columns(name, feature, [item for items in lists for item in items], findings)
    invalid[rows[columns == _INVALID]] = True
    findings.refuse(name, f"a list of at most {MAX_LIST_ITEMS} categories", values, invalid)
    findings.count(name, "missing", np.array([value is None for value in values], bool))
    out[rows[columns >= 0], columns[columns >= 0]] = 1
    out /= np.sqrt(np.maximum(out.sum(axis=1, keepdims=True), 1))


def _columns(name: str, feature: Category, values: Sequence[Any], findings: Findings) -> Ints:
    """Returns the column of each value, or _MISSING or _INVALID."""
    listed = feature.column_of
    found = [listed[value] if type(value) is str and value in listed else _column(feature, value) for value in values]
    columns = np.array(found, np.int64)
    if listed:
        findings.count(name, "other", columns == len(listed))
    return columns


def _column(feature: Category, value: Any) -> int:
    if (label := label_of(value)) is None:
        return _MISSING if _is_missing(value) else _INVALID
    if feature.buckets:
        return xxh3_64_intdigest(label.encode()) % feature.buckets
    return feature.column_of.get(label, len(feature.column_of))


def _is_missing(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # those of pandas


def _is_blank(value: Any) -> bool:
    """Returns whether a number or a flag is missing. For a category, such text is a label."""
    return (not value or value.lower() in NOT_AVAILABLE) if isinstance(value, str) else _is_missing(value)


def _numbers(values: Sequence[Any]) -> Floats:
    """Returns the values as numbers, with NaN for a missing one and infinity for an invalid one."""
    if set(map(type, values)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            return np.array(values, np.float64)
    return np.array([math.nan if _is_blank(value) else _number(value) for value in values])


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.inf
    return math.inf if math.isnan(number) else number


def _sign(value: Any) -> float:
    if _is_blank(value):
        return 0.0
    return _TRUTH.get((label_of(value) or "").lower(), math.nan)
