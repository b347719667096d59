"""Turns the raw `features` of a batch of contexts into the matrix X that the model scores and learns."""

import struct
from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any

import msgspec
import numpy as np

from linucb.bandit.arrays import Floats
from linucb.bandit.features.named import Findings, encode_feature
from linucb.errors import Refusal, quoted
from linucb.limits import MAX_MAGNITUDE
from linucb.settings.layout import ABSENT, Layout, at_path


class Encoder:
    """Encodes features under one layout: lists or named features first, and then the reduction if there is one."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._pack = layout, struct.Struct(f"{layout.dimension}d").pack
        if layout.reduction:
            self._weights, self._offsets = np.array(layout.reduction.weights), np.array(layout.reduction.offsets)

    def __call__(self, features: Sequence[Any] | Floats) -> tuple[Floats, Findings]:
        """Returns a row for each item. The row of an item that the findings refuse is filler."""
        findings = Findings()
        X = self._named(features, findings) if self.layout.named else self._lists(features, findings)
        return self._reduced(X, self.layout.reduction.method) if self.layout.reduction else X, findings

    def _lists(self, lists: Sequence[Any] | Floats, findings: Findings) -> Floats:
        if isinstance(lists, np.ndarray) and lists.shape[1:] == (self.layout.dimension,):
            X = np.ascontiguousarray(lists, np.float64)  # or each `take` would copy all of it
        else:
            try:
                packed = b"".join(starmap(self._pack, lists))
            except (struct.error, TypeError, OverflowError):
                packed = b"".join(self._pack(*self._numbers(row, item, findings)) for row, item in enumerate(lists))
            X = np.frombuffer(packed).reshape(-1, self.layout.dimension)
        if np.abs(X).max(initial=0) <= MAX_MAGNITUDE:
            return X
        outside = ~(np.abs(X) <= MAX_MAGNITUDE)
        for row, column in zip(*outside.nonzero(), strict=True):
            message = f"features[{column}] is {X[row, column]}; it must lie within ±{MAX_MAGNITUDE:,.0f}"
            findings.refusals.setdefault(int(row), Refusal("out_of_range", message))
        return np.where(outside, 0, X)

    def _numbers(self, row: int, item: Any, findings: Findings) -> list[float]:
        expected, plain = f"expected a list of {self.layout.dimension} numbers", getattr(item, "tolist", lambda: item)
        try:
            numbers = msgspec.convert(plain(), list[float], strict=False)
        except msgspec.ValidationError:
            findings.refusals[row] = Refusal("invalid_field", f"features is {quoted(item)}; {expected}")
        else:
            if len(numbers) == self.layout.dimension:
                return numbers
            findings.refusals[row] = Refusal("wrong_dimension", f"features has {len(numbers)} values; {expected}")
        return [0.0] * self.layout.dimension

    def _named(self, items: Sequence[Any] | Floats, findings: Findings) -> Floats:
        layout, keys = self.layout, self.layout.keys
        objects = [
            item if type(item) is dict and not keys.isdisjoint(item) else self._object(row, item, findings)
            for row, item in enumerate(items)
        ]
        X = np.zeros((len(objects), len(layout.raw_columns)))
        X[:, 0] = 1
        for name, feature in layout.plain.items():
            if "." in name:
                values = [None if (found := at_path(item, name)) is ABSENT else found for item in objects]
            else:
                values = [item.get(name) for item in objects]
            encode_feature(name, feature, values, X[:, layout.spans[name]], findings)
        for name, cross in layout.crosses.items():
            left, right = (X[:, layout.spans[part]] for part in cross.of)
            product = left[:, :, None] * right[:, None, :]
            X[:, layout.spans[name]] = product.reshape(len(X), left.shape[1] * right.shape[1])
        return X

    def _object(self, row: int, item: Any, findings: Findings) -> dict[str, Any]:
        if type(item) is list and not item:  # how PHP writes an empty object
            return {}
        if not isinstance(item, Mapping):
            message = f"features is {quoted(item)}; expected an object of named features"
            findings.refusals[row] = Refusal("invalid_field", message)
            return {}
        if item and self.layout.keys.isdisjoint(item):
            message = f"features has {quoted(list(item))}, and none of the declared {quoted(list(self.layout.plain))}"
            findings.refusals[row] = Refusal("unknown_features", message)
        return dict(item)

    def _reduced(self, X: Floats, method: str) -> Floats:
        """Both methods are one matrix product, and a constant column is put in front.

        Membership of a cluster with centre c is proportional to exp(−|ψ − c|²), where ψ is linear in x. The term |ψ|²
        is the same for all clusters and cancels, which leaves a softmax.
        """
        Z = X @ self._weights + self._offsets
        if method == "clusters":
            Z = np.exp(Z - Z.max(axis=1, keepdims=True))
            Z /= Z.sum(axis=1, keepdims=True)
        return np.column_stack([np.ones(len(X)), Z.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)])
