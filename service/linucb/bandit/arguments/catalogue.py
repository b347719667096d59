"""Reads a catalogue: ids, a mapping from ids to features, records of the arms topic, or a data frame."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import UNSET

from linucb.bandit.arguments.frames import as_frame, as_record, index_of, list_of, records_of
from linucb.errors import Refusal, quoted
from linucb.events import PLACEMENT
from linucb.settings.layout import Layout
from linucb.times import MILLISECONDS_FROM, as_time_ms

if TYPE_CHECKING:
    from narwhals import DataFrame

_FIELDS = ("arm", "status", "features", *PLACEMENT)
_LARGEST_SCALED = 5  # standardised values seldom exceed it


def entries_of(arms: Any, layout: Layout | None, uses_features: bool) -> list[dict[str, Any]]:
    """Returns the arguments of `Bandit.set_arm` for each arm."""
    if isinstance(arms, Mapping):
        return [{"arm": arm, "features": features} for arm, features in arms.items()]
    if (frame := as_frame(arms)) is not None:
        items: list[Any] = _rows(frame, layout, uses_features)
    else:
        items = list(arms) if isinstance(arms, str) else list_of("arms", arms)
    return [_entry(item, layout) if isinstance(item, Mapping) else {"arm": item} for item in items]


def _entry(record: Mapping[str, Any], layout: Layout | None) -> dict[str, Any]:
    """Named features may stand beside the fields, as the columns of a table do."""
    entry = {"arm": None} | {field: record[field] for field in _FIELDS if record.get(field) is not None}
    if layout and "features" not in entry:
        return entry | {"features": {key: value for key, value in record.items() if key in layout.keys}}
    return entry


def _rows(frame: "DataFrame[Any]", layout: Layout | None, uses_features: bool) -> list[dict[str, Any]]:
    rows, columns, index = records_of(frame), list(map(str, frame.columns)), index_of(frame)
    if "arm" not in columns:
        # Pandas numbers the rows of a frame that was given no index, and filtering keeps those numbers.
        if index is not None and (index.name is not None or index.dtype.kind not in "iu"):
            rows = [row | {"arm": arm} for row, arm in zip(rows, index, strict=True)]
        elif len(columns) == 1 and not (layout and columns[0] in layout.plain):
            return [{"arm": row[columns[0]]} for row in rows]
        else:
            message = f"arms is a frame of {quoted(columns)}; call its column of ids `arm`, or make that its index"
            raise Refusal("invalid_field", message)
    others = [column for column in columns if column not in _FIELDS]
    if "features" in columns:
        return rows
    if layout and (absent := [name for name in layout.plain if {name, name.partition(".")[0]}.isdisjoint(columns)]):
        raise Refusal("invalid_field", f"arms has no column {quoted(absent[0])}, which arm_features declares")
    if layout or not uses_features:
        return rows
    return [row | {"features": [row[column] for column in others]} for row in rows]


def features_of(arm: str, given: Any, layout: Layout | None) -> list[float] | dict[str, Any] | None:
    """Returns one arm's features as a record has them. Named ones may be a row of a pandas frame."""
    if layout and (row := as_record(given)):
        given = row
    if given is None or (isinstance(given, Mapping) and (layout or not given)):
        return None if given is None else dict(given)
    try:
        numbers: list[float] = np.asarray(given, np.float64).ravel().tolist()
    except (TypeError, ValueError):
        expected = "a dict" if layout else "numbers, unless arm_features declares them by name"
        message = f"the features of arm {quoted(arm)} are {quoted(given)}; expected {expected}"
        raise Refusal("invalid_field", message) from None
    return numbers


def check_times(**times: Any) -> None:
    """Refuses the times of a simulated clock that starts at 0, which a record of an arm cannot hold."""
    for name, given in times.items():
        if given is not None and given is not UNSET and as_time_ms(given, name) < MILLISECONDS_FROM:
            raise Refusal("out_of_range", f"{name} is {quoted(given)}; a schedule needs real times, from 1974 on")


def unscaled_column(features: object) -> int | None:
    """Returns the index of the first number in a list of arm features that looks like a raw amount, or None."""
    numbers = features if isinstance(features, list) else []
    return next((index for index, number in enumerate(numbers) if abs(number) > _LARGEST_SCALED), None)
