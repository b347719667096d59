"""Checks an arm's features, and turns them into the few numbers that the hybrid model takes."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from linucb.bandit.arrays import Floats, blocks
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.features.vectors import compact, expanded, projection
from linucb.errors import Code, Refusal, quoted
from linucb.limits import MAX_ARM_FEATURE_BYTES, MAX_ARM_FEATURES, MAX_MAGNITUDE, max_arm_features
from linucb.settings.features import Vector, label_of
from linucb.settings.layout import ABSENT, Layout, at_path

# An arm's features as the catalogue keeps them: as they were given, but with each vector compact.
Values = list[float] | dict[str, Any]


class ArmEncoder:
    """Encodes arms under `layout`, or as plain lists if that is None, where a context has `context_width` columns.

    If named features have more columns than an arm may have, the widest are projected onto equal shares of the room.
    """

    def __init__(self, layout: Layout | None, context_width: int) -> None:
        self.layout, self._context_width = layout, context_width
        self.spans: dict[str, slice] = {}  # the columns that each named feature ends up in
        if layout:
            self._encoder = Encoder(layout)
            self._narrowing, self.spans = _narrowing(layout, max_arm_features(context_width))

    def __call__(self, values: Sequence[Values]) -> Floats:
        """Returns a row for each arm. A value that does not fit the layout counts as missing."""
        if not self.layout:
            lists = [each if isinstance(each, list) else [] for each in values]
            V = np.zeros((len(lists), max(map(len, lists), default=0)))
            for row, numbers in zip(V, lists, strict=True):
                row[: len(numbers)] = numbers
            return V
        V = np.zeros((len(values), self._narrowing.shape[1]))
        for block in blocks(len(values), self.layout.width):
            X, _ = self._encoder([each if isinstance(each, dict) else {} for each in values[block]])
            X[:, 0] = [self._is_described(each) for each in values[block]]
            V[block] = np.vecmat(X, self._narrowing)
        return V

    def is_like(self, other: "ArmEncoder") -> bool:
        """Returns whether the two give every arm the same numbers."""
        if not (self.layout and other.layout):
            return self.layout is other.layout
        return self.layout.declared() == other.layout.declared() and np.array_equal(self._narrowing, other._narrowing)

    def checked(self, arm: str, features: Sequence[float] | dict[str, Any]) -> Values:
        """Returns the values to keep, or raises Refusal. Undeclared ones are kept too, for a later declaration."""
        name = f"the features of arm {quoted(arm)}"
        if not len(features):
            return []
        if not isinstance(features, dict):
            if self.layout:
                raise Refusal("invalid_field", f"{name} are a list; expected an object, as arm_features.named is set")
            numbers = list(features)
            check_numbers(arm, numbers, self._context_width)
            return numbers
        if self.layout and (refusal := self._encoder([features])[1].refusals.get(0)):
            raise Refusal(refusal.code, f"arm {quoted(arm)}: {refusal.message}")
        try:
            stored = msgspec.msgpack.encode(self._compacted(features, ""), enc_hook=_plain)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise Refusal("invalid_field", f"{name} cannot be stored: {error}") from None
        if len(stored) > MAX_ARM_FEATURE_BYTES:
            raise Refusal("too_large", f"{name} take {len(stored):,} bytes; the limit is {MAX_ARM_FEATURE_BYTES:,}")
        values: Values = msgspec.msgpack.decode(stored)
        return values

    def _is_described(self, values: Values) -> bool:
        found = (at_path(values, name) for name in self._encoder.layout.plain)
        return isinstance(values, dict) and any(value is not ABSENT and value is not None for value in found)

    def _compacted(self, value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {str(key): self._compacted(item, f"{path}.{key}") for key, item in value.items()}
        if feature := self.layout and self.layout.plain.get(path[1:]):
            is_vector = isinstance(feature, Vector) and value is not None and type(value) is not bytes
        else:
            is_vector = type(value) is list and len(value) > MAX_ARM_FEATURES and float in set(map(type, value))
        return compact(value) if is_vector else value


def check_numbers(arm: str, features: Sequence[float], width: int) -> None:
    """Refuses a list of features beyond the limits, under either model, since `policy.model` can change later."""
    name = f"the features of arm {quoted(arm)}"
    if len(features) > (most := max_arm_features(width)):
        code: Code = "out_of_range" if len(features) > MAX_ARM_FEATURES else "too_large"
        raise Refusal(
            code, f"{name} are {len(features)} values; the limit is {most} where a context has {width} columns"
        )
    if not all(abs(value) <= MAX_MAGNITUDE for value in features):
        raise Refusal("out_of_range", f"{name} must be numbers within ±{MAX_MAGNITUDE:,.0f}")


def as_given(values: Any) -> Any:
    """Returns kept values in the form of an event's, with each vector as a list of numbers."""
    if isinstance(values, dict):
        return {key: as_given(value) for key, value in values.items()}
    return expanded(values) if isinstance(values, bytes) else values


def labels_in(values: Values, name: str) -> tuple[str, ...]:
    """Returns the distinct labels that an arm has for a feature of the type `category` or `categories`."""
    found = at_path(values, name) if isinstance(values, dict) else None
    labels = map(label_of, found if isinstance(found, list) else [found])
    return tuple(dict.fromkeys(label for label in labels if label is not None))


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"{quoted(value)} is not a JSON value")
    return value.tolist()


def _narrowing(layout: Layout, most: int) -> tuple[Floats, dict[str, slice]]:
    """Returns a matrix that maps the layout's columns to at most `most`, and the columns that each feature gets."""
    widths = np.array([span.stop - span.start for span in layout.spans.values()])
    share = int(np.count_nonzero(np.minimum(widths, np.arange(1, most)[:, None]).sum(axis=1) < most))
    if not share:  # there are more features than columns, so all of them share all
        return projection(layout.width, most), {}
    matrix, spans, start = np.eye(layout.width, 1 + np.minimum(widths, share).sum()), {}, 1
    matrix[1:] = 0
    for (name, span), width in zip(layout.spans.items(), widths.tolist(), strict=True):
        spans[name] = slice(start, start := start + min(width, share))
        matrix[span, spans[name]] = projection(width, share)
    return matrix, spans
