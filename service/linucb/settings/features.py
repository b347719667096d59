"""The types of named feature, as `[features.named]` declares them. `bandit.features.named` encodes their values."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from linucb.limits import MAX_DIMENSION, MAX_VECTOR_SIZE
from linucb.settings.section import Section

# In any case, these words stand for a missing number or flag.
NOT_AVAILABLE = frozenset({"na", "n/a", "nan", "null", "none"})


class Number(Section):
    """A number, scaled so that `min` is -1 and `max` is 1, and clipped to those."""

    type: Literal["number"]
    min: float = Field(ge=-1e300)
    max: float = Field(le=1e300)

    @model_validator(mode="after")
    def _spans_a_range(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be less than max")
        return self


class Boolean(Section):
    """A flag, encoded as 1 for true and -1 for false."""

    type: Literal["boolean"]


class Category(Section):
    """One label, or with the type `categories` a list of labels.

    There is a column for each of `values` and one for all other labels, or else a column for each hash bucket.
    """

    values: tuple[str, ...] | None = Field(None, min_length=1, max_length=MAX_DIMENSION)
    buckets: int | None = Field(None, ge=2, le=MAX_DIMENSION)
    type: Literal["category", "categories"]

    @field_validator("values", mode="before")
    @classmethod
    def _as_labels(cls, values: Any) -> Any:
        return [label_of(value) for value in values] if isinstance(values, list | tuple) else values

    @model_validator(mode="after")
    def _listed_or_hashed(self) -> Self:
        if (self.values is None) == (self.buckets is None):
            raise ValueError("give either values, for a known list, or buckets, for an open-ended one")
        if self.values and len(set(self.values)) < len(self.values):
            raise ValueError("values names a category twice")
        return self

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {value: column for column, value in enumerate(self.values or ())}


class Vector(Section):
    """An embedding of `size` numbers. Only its direction counts, and that is projected onto at most `columns`."""

    type: Literal["vector"]
    size: int = Field(ge=2, le=MAX_VECTOR_SIZE)
    columns: int = Field(32, ge=1, le=256)


class Cross(Section):
    """The product of every column of one feature with every column of another."""

    type: Literal["cross"]
    of: tuple[str, str]


Plain = Number | Boolean | Category | Vector
Feature = Annotated[Plain | Cross, Field(discriminator="type")]


def columns_of(name: str, feature: Plain) -> list[str]:
    """Returns the names of a feature's columns."""
    if isinstance(feature, Vector):
        columns = min(feature.columns, feature.size)
        return [f"{name}~{column + 1}/{columns}" for column in range(columns)]
    if not isinstance(feature, Category):
        return [name]
    if feature.buckets:
        return [f"{name}#{bucket + 1}/{feature.buckets}" for bucket in range(feature.buckets)]
    return [f"{name}={value}" for value in (*feature.column_of, "(other)")]


def label_of(value: Any) -> str | None:
    """Returns a category as text, so that 7, 7.0 and "7" are one category, or None if the value cannot be one."""
    match value:
        case str():
            return value
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case float():
            return str(int(value) if value.is_integer() else value) if math.isfinite(value) else None
    return label_of(value.item()) if getattr(value, "ndim", None) == 0 else None  # one of NumPy's scalars
