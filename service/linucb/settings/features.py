"""The kinds of named feature, and how each turns a column of raw values into numbers.

A missing value is all zeros, so it moves no score.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator
from xxhash import xxh3_64_intdigest

from linucb.bandit.arrays import Floats, Ints, Mask
from linucb.limits import MAX_DIMENSION, MAX_LIST_ITEMS, Refusal, quoted
from linucb.settings.policy import Section

Oddity = Literal["missing", "clipped", "other"]

_MISSING, _INVALID = -1, -2
_TRUTH = {"true": 1.0, "1": 1.0, "false": -1.0, "0": -1.0}


@dataclass
class Findings:
    """What encoding met: rows that cannot be used, and counts of the values that it had to bend."""

    refusals: dict[int, Refusal] = field(default_factory=dict)
    oddities: Counter[tuple[str, Oddity]] = field(default_factory=Counter)

    def count(self, name: str, oddity: Oddity, where: Mask) -> None:
        if found := np.count_nonzero(where):
            self.oddities[name, oddity] += int(found)

    def refuse(self, name: str, expected: str, values: Sequence[Any], where: Mask) -> None:
        for row in where.nonzero()[0].tolist():
            message = f"features.{name} is {quoted(values[row])}; expected {expected}"
            self.refusals.setdefault(row, Refusal("invalid_field", message))


class Number(Section):
    """Scaled so that `min` is -1 and `max` is 1, and clipped to those."""

    type: Literal["number"]
    min: float = Field(ge=-1e300)
    max: float = Field(le=1e300)

    @model_validator(mode="after")
    def _spans_a_range(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be less than max")
        return self

    def columns(self, name: str) -> list[str]:
        return [name]

    def encode(self, name: str, values: Sequence[Any], out: Floats, findings: Findings) -> None:
        numbers = _numbers(values)
        missing = np.isnan(numbers)
        findings.refuse(name, "a number", values, np.isinf(numbers))
        findings.count(name, "missing", missing)
        findings.count(name, "clipped", (numbers < self.min) | (numbers > self.max))
        scaled = (numbers.clip(self.min, self.max) - self.min) / (self.max - self.min) * 2 - 1
        out[:, 0] = np.where(missing, 0, scaled)


class Boolean(Section):
    """1 for true and -1 for false."""

    type: Literal["boolean"]

    def columns(self, name: str) -> list[str]:
        return [name]

    def encode(self, name: str, values: Sequence[Any], out: Floats, findings: Findings) -> None:
        signs = np.array([value * 2.0 - 1 if type(value) is bool else _sign(value) for value in values])
        findings.refuse(name, "true or false", values, np.isnan(signs))
        findings.count(name, "missing", signs == 0)
        out[:, 0] = np.nan_to_num(signs)


class _Labelled(Section):
    values: tuple[str, ...] | None = Field(None, min_length=1, max_length=MAX_DIMENSION)
    buckets: int | None = Field(None, ge=2, le=MAX_DIMENSION)

    @field_validator("values", mode="before")
    @classmethod
    def _as_labels(cls, values: Any) -> Any:
        return [_label(value) for value in values] if isinstance(values, list | tuple) else values

    @model_validator(mode="after")
    def _listed_or_hashed(self) -> Self:
        if (self.values is None) == (self.buckets is None):
            raise ValueError("give either values, for a known list, or buckets, for an open-ended one")
        if self.values and len(set(self.values)) < len(self.values):
            raise ValueError("values names a category twice")
        return self

    def columns(self, name: str) -> list[str]:
        if self.buckets:
            return [f"{name}#{bucket + 1}/{self.buckets}" for bucket in range(self.buckets)]
        return [f"{name}={value}" for value in (*self._listed, "(other)")]

    @cached_property
    def _listed(self) -> dict[str, int]:
        return {value: column for column, value in enumerate(self.values or ())}

    def _codes(self, name: str, values: Sequence[Any], findings: Findings) -> Ints:
        """The column of each value, or _MISSING or _INVALID."""
        listed, code = self._listed, self._code
        found = [listed[value] if type(value) is str and value in listed else code(value) for value in values]
        codes = np.array(found, np.int64)
        if listed:
            findings.count(name, "other", codes == len(listed))
        return codes

    def _code(self, value: Any) -> int:
        label = value if type(value) is str else _label(value)
        if label is None:
            return _MISSING if _is_missing(value) else _INVALID
        if self.buckets:
            return xxh3_64_intdigest(label.encode()) % self.buckets
        return self._listed.get(label, len(self._listed))


class Category(_Labelled):
    """One column for each listed value and one for all others, or one for each hash bucket."""

    type: Literal["category"]

    def encode(self, name: str, values: Sequence[Any], out: Floats, findings: Findings) -> None:
        codes = self._codes(name, values, findings)
        findings.refuse(name, "one category", values, codes == _INVALID)
        findings.count(name, "missing", codes == _MISSING)
        rows = (codes >= 0).nonzero()[0]
        out[rows, codes[rows]] = 1


class Categories(_Labelled):
    """A list of categories, scaled to unit length so that a long list does not outweigh the rest."""

    type: Literal["categories"]

    def encode(self, name: str, values: Sequence[Any], out: Floats, findings: Findings) -> None:
        lists = [value if type(value) is list else _as_list(value) for value in values]
        invalid = np.array([len(items) > MAX_LIST_ITEMS for items in lists], bool)
        lists = [items if len(items) <= MAX_LIST_ITEMS else [] for items in lists]
        rows = np.arange(len(lists)).repeat([len(items) for items in lists])
        codes = self._codes(name, [item for items in lists for item in items], findings)
        invalid[rows[codes == _INVALID]] = True
        findings.refuse(name, f"a list of at most {MAX_LIST_ITEMS} categories", values, invalid)
        findings.count(name, "missing", np.array([value is None for value in values], bool))
        out[rows[codes >= 0], codes[codes >= 0]] = 1
        out /= np.sqrt(np.maximum(out.sum(axis=1, keepdims=True), 1))


class Cross(Section):
    """The product of every column of one feature with every column of another."""

    type: Literal["cross"]
    of: tuple[str, str]


Plain = Number | Boolean | Category | Categories
Feature = Annotated[Plain | Cross, Field(discriminator="type")]


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _numbers(values: Sequence[Any]) -> Floats:
    """NaN stands for a missing value and infinity for an invalid one."""
    if set(map(type, values)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            return np.array(values, np.float64)
    return np.array([math.nan if _is_missing(value) or value == "" else _number(value) for value in values])


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.inf
    return math.inf if math.isnan(number) else number


def _sign(value: Any) -> float:
    if _is_missing(value) or value == "":
        return 0.0
    return _TRUTH.get((_label(value) or "").lower(), math.nan)


def _label(value: Any) -> str | None:
    """A category as text, so that 7, 7.0 and "7" are one category."""
    match value:
        case str():
            return value
        case bool() | np.bool_():
            return str(value).lower()
        case int() | np.integer():
            return str(value)
        case float() if math.isfinite(value):
            return str(int(value) if value.is_integer() else value)
    return None


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | set | np.ndarray) else [value]
