"""The feature layout: which columns a context has, and how raw features fill them.

Columns follow the features' names in alphabetical order, so the order of a settings file never matters. A
reduction, if there is one, then turns those columns into fewer.
"""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator
from xxhash import xxh3_64_hexdigest

from linucb.limits import MAX_DIMENSION
from linucb.settings.features import Cross, Feature, Number, Plain, Vector, columns_of
from linucb.settings.reduction import Reduction, contents_of
from linucb.settings.section import Section

ABSENT: Any = object()


def at_path(value: Any, path: str) -> Any:
    """Returns the value at `path`, or ABSENT. A path is one step or steps joined by dots, each a key or an index."""
    if isinstance(value, dict) and path in value:
        return value[path]
    head, dot, rest = path.partition(".")
    if isinstance(value, dict):
        return at_path(value.get(head), rest) if dot else ABSENT
    if isinstance(value, list) and head.isdecimal() and int(head) < len(value):
        return at_path(value[int(head)], rest) if dot else value[int(head)]
    return ABSENT


class Layout(Section):
    dimension: int = Field(6, ge=1, le=MAX_DIMENSION)
    """How many numbers a context's `features` list holds."""
    named: dict[str, Feature] = Field(default_factory=dict)
    """Named features, which replace `dimension`: `features` is then an object."""
    reduction: Reduction | None = None
    """A file from `linucb features fit`, which turns the features above into fewer columns."""

    @field_validator("reduction", mode="before")
    @classmethod
    def _from_its_file(cls, given: Any) -> Any:
        return contents_of(Path(given)) if isinstance(given, str | Path) else given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.named and "dimension" in self.model_fields_set:
            raise ValueError("named features replace dimension; remove one of the two")
        check_named(self)
        width = len(self.raw_columns)
        if (fitted := self.reduction) and (fitted.fitted_on, len(fitted.weights)) != (self.unreduced.declared(), width):
            raise ValueError(f"the reduction was fitted on {fitted.fitted_on}; declare those features, or fit it again")
        return self

    def declared(self) -> dict[str, Any]:
        """Returns the layout as settings, which are equal for two layouts exactly when they encode alike."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"dimension" if self.named else "named"})

    def __str__(self) -> str:
        reduced = f" and a reduction ({self.fingerprint})" if self.reduction else ""
        return f"{self.unreduced.declared()}{reduced}"

    @cached_property
    def fingerprint(self) -> str:
        return "layout-" + xxh3_64_hexdigest(json.dumps(self.declared(), sort_keys=True).encode())

    def after(self, fingerprint: str) -> "Layout | None":
        """Returns a layout that turns the columns of the fingerprinted one into this one's, or None if none can."""
        if fingerprint == self.fingerprint or not (self.named or self.reduction):
            return Layout(dimension=self.width)
        if self.reduction and fingerprint == self.unreduced.fingerprint:
            plain = Layout(dimension=len(self.raw_columns))
            reduction = self.reduction.model_copy(update={"fitted_on": plain.declared()})
            return Layout(dimension=plain.dimension, reduction=reduction)
        return None

    @property
    def unreduced(self) -> "Layout":
        """The features as contexts carry them."""
        if not self.reduction:
            return self
        return Layout(named=self.named) if self.named else Layout(dimension=self.dimension)

    @cached_property
    def columns(self) -> list[str]:
        return self.reduction.columns if self.reduction else self.raw_columns

    @cached_property
    def width(self) -> int:
        return len(self.columns)

    def shared_columns(self, other: "Layout") -> list[tuple[int, int]]:
        """Returns the columns that mean the same here and in `other`, as (here, there)."""
        theirs = {meaning: column for column, meaning in enumerate(other._meanings())}
        return [(column, theirs[meaning]) for column, meaning in enumerate(self._meanings()) if meaning in theirs]

    @cached_property
    def raw_columns(self) -> list[str]:
        if not self.named:
            return [f"x{column}" for column in range(self.dimension)]
        return ["(intercept)", *(column for name in self.spans for column in self._columns_of(name))]

    @cached_property
    def plain(self) -> dict[str, Plain]:
        return {name: feature for name, feature in sorted(self.named.items()) if not isinstance(feature, Cross)}

    @cached_property
    def keys(self) -> frozenset[str]:
        """The keys of an object under which the features may be found."""
        return frozenset(self.plain) | {name.partition(".")[0] for name in self.plain}

    @cached_property
    def crosses(self) -> dict[str, Cross]:
        return {name: feature for name, feature in sorted(self.named.items()) if isinstance(feature, Cross)}

    @cached_property
    def spans(self) -> dict[str, slice]:
        spans, start = {}, 1
        for name in (*self.plain, *self.crosses):
            spans[name] = slice(start, start := start + len(self._columns_of(name)))
        return spans

    def _columns_of(self, name: str) -> list[str]:
        if name in self.plain:
            return columns_of(name, self.plain[name])
        left, right = map(self._columns_of, self.crosses[name].of)
        return [f"{one} × {other}" for one in left for other in right]

    def _meanings(self) -> list[object]:
        """Returns column names with the ranges that scale them, since a number under a new range is a new column."""
        meanings: list[object] = list(self.columns)
        if self.reduction:
            meanings[1:] = [(column, self.fingerprint) for column in self.columns[1:]]
            return meanings
        for name, span in self.spans.items():
            parts = [self.plain[part] for part in (self.crosses[name].of if name in self.crosses else [name])]
            ranges = tuple((part.min, part.max) for part in parts if isinstance(part, Number))
            sizes = tuple(part.size for part in parts if isinstance(part, Vector))
            meanings[span] = [(column, ranges, sizes) for column in self.columns[span]]
        return meanings


def has_vector(declared: dict[str, Any]) -> bool:
    """Returns whether a declared layout has a feature of the type that the first release lacks."""
    return any(feature["type"] == "vector" for feature in declared.get("named", {}).values())


def check_named(layout: Layout) -> None:
    """Raises ValueError unless the named features can be encoded."""
    for name, cross in layout.crosses.items():
        if unknown := [part for part in cross.of if part not in layout.plain]:
            raise ValueError(f"{name} crosses {unknown[0]!r}, which is not a declared plain feature")
    if (width := len(layout.raw_columns)) > MAX_DIMENSION:
        raise ValueError(f"the named features make {width} columns; the limit is {MAX_DIMENSION}")
