"""The feature layout: which columns a context has, and how raw features fill them.

Columns follow the features' names in alphabetical order, so the order of a settings file never matters. A
reduction, if there is one, then turns those columns into fewer.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from pydantic import Field, field_validator, model_validator
from xxhash import xxh3_64_hexdigest

from linucb.bandit.arrays import Floats
from linucb.limits import MAX_DIMENSION, MAX_MAGNITUDE, Refusal, quoted
from linucb.settings.features import Cross, Feature, Findings, Number, Plain
from linucb.settings.policy import Section
from linucb.settings.reduction import Reduction, contents_of

ABSENT: Any = object()


def at_path(value: Any, path: str) -> Any:
    """What `path` leads to, as one key or as keys joined by dots; ABSENT if nothing."""
    if not isinstance(value, dict):
        return ABSENT
    if path in value:
        return value[path]
    head, dot, rest = path.partition(".")
    return at_path(value.get(head), rest) if dot else ABSENT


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
        for name, cross in self._crosses.items():
            if unknown := [part for part in cross.of if part not in self._plain]:
                raise ValueError(f"{name} crosses {unknown[0]!r}, which is not a declared plain feature")
        if (width := len(self._raw_columns)) > MAX_DIMENSION:
            raise ValueError(f"the named features make {width} columns; the limit is {MAX_DIMENSION}")
        if (fitted := self.reduction) and (fitted.fitted_on, len(fitted.weights)) != (self.unreduced.declared(), width):
            raise ValueError(f"the reduction was fitted on {fitted.fitted_on}; declare those features, or fit it again")
        return self

    def declared(self) -> dict[str, Any]:
        """The layout as settings: equal for two layouts exactly when they encode alike."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"dimension" if self.named else "named"})

    def __str__(self) -> str:
        reduced = f" and a reduction ({self.fingerprint})" if self.reduction else ""
        return f"{self.unreduced.declared()}{reduced}"

    @cached_property
    def fingerprint(self) -> str:
        return "layout-" + xxh3_64_hexdigest(json.dumps(self.declared(), sort_keys=True).encode())

    def after(self, fingerprint: str) -> "Layout | None":
        """What turns the columns of the layout with that fingerprint into this one's; None if nothing can."""
        if fingerprint == self.fingerprint or not (self.named or self.reduction):
            return Layout(dimension=self.width)
        if self.reduction and fingerprint == self.unreduced.fingerprint:
            plain = Layout(dimension=len(self._raw_columns))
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
        return self.reduction.columns if self.reduction else self._raw_columns

    @cached_property
    def width(self) -> int:
        return len(self.columns)

    def shared_columns(self, other: "Layout") -> list[tuple[int, int]]:
        """The columns that mean the same here and in `other`, as (here, there)."""
        theirs = {meaning: column for column, meaning in enumerate(other._meanings())}
        return [(column, theirs[meaning]) for column, meaning in enumerate(self._meanings()) if meaning in theirs]

    def encode(self, features: Sequence[Any] | Floats) -> tuple[Floats, Findings]:
        """One row for each item. A list may come packed as doubles. A refused item's row is filler."""
        findings = Findings()
        X = self._encode_named(features, findings) if self.named else self._encode_lists(features, findings)
        return self.reduction.apply(X) if self.reduction else X, findings

    def _encode_lists(self, lists: Sequence[Any] | Floats, findings: Findings) -> Floats:
        if isinstance(lists, np.ndarray) and lists.shape[1:] == (self.dimension,):
            X = np.ascontiguousarray(lists, np.float64)  # or each `take` would copy all of it
        else:
            pack = struct.Struct(f"{self.dimension}d").pack
            try:
                packed = b"".join(lists if set(map(type, lists)) == {bytes} else starmap(pack, lists))
            except (struct.error, TypeError, OverflowError):
                packed = b"".join(
                    item if type(item) is bytes else pack(*self._numbers(row, item, findings))
                    for row, item in enumerate(lists)
                )
            X = np.frombuffer(packed).reshape(-1, self.dimension)
        # One pass clears nearly every batch; a NaN or an overflow fails it too.
        if np.vdot(X, X) <= MAX_MAGNITUDE**2:
            return X
        outside = ~(np.abs(X) <= MAX_MAGNITUDE)
        for row, column in zip(*outside.nonzero(), strict=True):
            message = f"features[{column}] is {X[row, column]}; it must lie within ±{MAX_MAGNITUDE:,.0f}"
            findings.refusals.setdefault(int(row), Refusal("out_of_range", message))
        return np.where(outside, 0, X)

    def _numbers(self, row: int, item: Any, findings: Findings) -> list[float]:
        expected = f"expected a list of {self.dimension} numbers"
        try:
            numbers = msgspec.convert(
                item.tolist() if isinstance(item, np.ndarray) else item, list[float], strict=False
            )
        except msgspec.ValidationError:
            findings.refusals[row] = Refusal("invalid_field", f"features is {quoted(item)}; {expected}")
        else:
            if len(numbers) == self.dimension:
                return numbers
            findings.refusals[row] = Refusal("wrong_dimension", f"features has {len(numbers)} values; {expected}")
        return [0.0] * self.dimension

    def _encode_named(self, items: Sequence[Any] | Floats, findings: Findings) -> Floats:
        keys = self._keys
        objects = [
            item if type(item) is dict and not keys.isdisjoint(item) else self._object(row, item, findings)
            for row, item in enumerate(items)
        ]
        X = np.zeros((len(objects), len(self._raw_columns)))
        X[:, 0] = 1
        for name, feature in self._plain.items():
            if "." in name:
                values = [None if (found := at_path(item, name)) is ABSENT else found for item in objects]
            else:
                values = [item.get(name) for item in objects]
            feature.encode(name, values, X[:, self._spans[name]], findings)
        for name, cross in self._crosses.items():
            left, right = (X[:, self._spans[part]] for part in cross.of)
            product = left[:, :, None] * right[:, None, :]
            X[:, self._spans[name]] = product.reshape(len(X), left.shape[1] * right.shape[1])
        return X

    def _object(self, row: int, item: Any, findings: Findings) -> dict[str, Any]:
        if not isinstance(item, Mapping):
            message = f"features is {quoted(item)}; expected an object of named features"
            findings.refusals[row] = Refusal("invalid_field", message)
            return {}
        if item and self._keys.isdisjoint(item):
            message = f"features has {quoted(list(item))}, and none of the declared {quoted(list(self._plain))}"
            findings.refusals[row] = Refusal("unknown_features", message)
        return dict(item)

    @cached_property
    def _raw_columns(self) -> list[str]:
        if not self.named:
            return [f"x{column}" for column in range(self.dimension)]
        return ["(intercept)", *(column for name in self._spans for column in self._columns_of(name))]

    @cached_property
    def _plain(self) -> dict[str, Plain]:
        return {name: feature for name, feature in sorted(self.named.items()) if not isinstance(feature, Cross)}

    @cached_property
    def _crosses(self) -> dict[str, Cross]:
        return {name: feature for name, feature in sorted(self.named.items()) if isinstance(feature, Cross)}

    @cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(self._plain) | {name.partition(".")[0] for name in self._plain}

    @cached_property
    def _spans(self) -> dict[str, slice]:
        spans, start = {}, 1
        for name in (*self._plain, *self._crosses):
            spans[name] = slice(start, start := start + len(self._columns_of(name)))
        return spans

    def _columns_of(self, name: str) -> list[str]:
        if name in self._plain:
            return self._plain[name].columns(name)
        left, right = map(self._columns_of, self._crosses[name].of)
        return [f"{one} × {other}" for one in left for other in right]

    def _meanings(self) -> list[object]:
        """Column names, with the ranges that scale them: a number under a new range is a new column."""
        meanings: list[object] = list(self.columns)
        if self.reduction:
            meanings[1:] = [(column, self.fingerprint) for column in self.columns[1:]]
            return meanings
        for name, span in self._spans.items():
            parts = [self._plain[part] for part in (self._crosses[name].of if name in self._crosses else [name])]
            ranges = tuple((part.min, part.max) for part in parts if isinstance(part, Number))
            meanings[span] = [(column, ranges) for column in self.columns[span]]
        return meanings
