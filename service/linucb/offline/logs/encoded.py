"""The feature columns of an export: what they are called, and how they are read under today's settings."""

import re
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.features.named import Findings
from linucb.offline.tables.chunk import folded
from linucb.settings.features import Category, Feature, columns_of
from linucb.settings.layout import Layout

EXPORT_VERSION = 2
# The names that a reader of logs gives a meaning. Version 2 is written with this list, so it must never change.
_RESERVED = (
    *("", "event_id", "time", "time_ms", "arm", "position", "reward", "probability", "random", "model_version"),
    *("group", "eligible", "where", "candidates", "exclude", "candidate_features", "features", "encoded_features"),
    *("arm_features", "linucb_layout", "linucb_log"),
)


def column_names(layout: Layout) -> list[str]:
    """Returns the layout's own names, changed only where a table could not hold them or a spreadsheet would run them.

    A name that differs from an earlier one only in case or spacing is numbered, as in "city=oslo (2)".
    """
    names, taken = [], set(map(folded, _RESERVED))
    for column in layout.columns:
        name = plain = re.sub(r"^(?=[-=+@'])", "'", re.sub(r"[\x00-\x1f]", " ", column).strip())
        nth = 1
        while folded(name) in taken:
            name = f"{plain} ({(nth := nth + 1)})".strip()
        taken.add(folded(name))
        names.append(name)
    return names


class Encoded(Encoder):
    """Turns features that were encoded under `source` into the model's columns under `layout`.

    Columns that `source` lacks are 0, as they are for a context that lacks the feature.
    """

    def __init__(self, layout: Layout, source: Layout) -> None:
        super().__init__(Layout(dimension=source.width))
        self.names, self._is_ready = column_names(source), source.fingerprint == layout.fingerprint
        self._target = target = layout if self._is_ready else layout.unreduced
        self._here, self._there = np.array(target.shared_columns(source)).T
        self._finish = Encoder(layout.after(target.fingerprint) or layout)
        later = [name for name in target.named if name not in source.named]
        longer = [name for name in source.plain if source.named[name] != target.named[name]]
        values = [column for name in longer for column in target.columns[target.spans[name]]]
        new_columns = [
            column for column in (values if target.named else target.columns) if column not in source.columns
        ]
        self.added = later + new_columns  # what has been declared since the export

    def __call__(self, features: Sequence[Any] | Floats) -> tuple[Floats, Findings]:
        given, findings = super().__call__(features)
        if self._is_ready:
            return given, findings
        X = np.zeros((len(given), self._target.width))
        X[:, self._here] = given[:, self._there]
        return self._finish(X)[0], findings


def exported_under(layout: Layout, fingerprint: str, has_column: Callable[[str], bool]) -> Layout | None:
    """Returns the layout with this fingerprint if `layout` only adds features, categories or a reduction to it."""
    raw = layout.unreduced
    if fingerprint in (layout.fingerprint, raw.fingerprint):
        return layout if fingerprint == layout.fingerprint else raw
    there = {column for column, name in zip(raw.columns, column_names(raw), strict=True) if has_column(name)}
    if raw.named:
        found = Layout(named=earlier) if (earlier := _features_among(raw, there)) else None
    else:
        found = Layout(dimension=len(there)) if there else None
    return found if found and found.fingerprint == fingerprint else None


def _features_among(layout: Layout, columns: set[str]) -> dict[str, Feature]:
    """Returns the features that have these columns. A category keeps only the values that have one."""
    features: dict[str, Feature] = {}
    for name, feature in layout.plain.items():
        own = columns_of(name, feature)
        if isinstance(feature, Category) and feature.values:
            if values := tuple(compress(feature.values, map(columns.__contains__, own))):
                features[name] = Category(type=feature.type, values=values, buckets=None)
        elif columns.issuperset(own):
            features[name] = feature
    for name, cross in layout.crosses.items():
        if features.keys() >= set(cross.of) and not columns.isdisjoint(layout.columns[layout.spans[name]]):
            features[name] = cross
    return features
