"""Looks at sample events by column: which values each path has, and what its name suggests."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from linucb.settings.features import NOT_AVAILABLE

Events = Sequence[Mapping[str, Any]]
Columns = dict[str, list[Any]]  # by path: the values that are not null
Names = Sequence[str]  # patterns for a path's words, joined by underscores; earlier ones are likelier

EVENT_ID = (
    r"event_?id",
    r"(.*_)?(request|req|impression|recommendation|correlation|event)_?id",
    r"(.*_)?message_?id",
    r"(.*_)?(id|uuid)",
)
USER_ID = (
    r"(.*_)?(anonymous|visitor)_?(id|uuid)",  # unlike the others, it is there before the user logs in
    r"(.*_)?(user|customer|member|reader|subscriber|profile|account)(_pseudo)?_?(id|uuid)|(.*_)?uid",
    r"(.*_)?(client|device|browser|cookie|distinct|session)_?(id|uuid)",
)
ARM = (r"(.*_)?arm(_id)?", r"(.*_)?(sku|item|article|story|product|content|variant)(_id)?")

_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


def columns_of(events: Iterable[Mapping[str, Any]]) -> Columns:
    columns = defaultdict(list)
    for event in events:
        for path, value in leaves_of(event):
            columns[path].append(value)
    return dict(columns)


def only_items_of(columns: Columns) -> Columns:
    """Returns the columns inside the lists that always hold one object, as Snowplow's entities do."""
    return {
        f"{path}.0.{inner}": values
        for path, lists in of_type(columns, list).items()
        if set(map(len, lists)) == {1} and are(items_of(lists), dict)
        for inner, values in columns_of(items_of(lists)).items()
    }


def leaves_of(event: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in event.items():
        if isinstance(value, dict):
            yield from leaves_of(value, f"{prefix}{key}.")
        elif value is not None and value != "" and value == value:  # the last is false for NaN
            yield prefix + key, value


def words_of(path: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", path).strip("_").lower()


def named_like(names: Names, paths: Iterable[str]) -> list[str]:
    """Returns the paths that match, the likeliest first."""
    words = {path: words_of(path) for path in sorted(paths, key=len)}
    return list(dict.fromkeys(path for name in names for path in words if re.fullmatch(name, words[path])))


def likeliest(names: Names, paths: Iterable[str]) -> str | None:
    return next(iter(named_like(names, paths)), None)


def of_type(columns: Columns, *kinds: type) -> Columns:
    return {path: values for path, values in columns.items() if are(values, *kinds)}


def are(values: list[Any], *kinds: type) -> bool:
    return bool(values) and set(map(type, values)) <= set(kinds)


def items_of(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def numbers_in(values: list[Any]) -> list[float]:
    """Returns the values as numbers without the likes of "n/a", or an empty list if any other is not a number."""
    present = [value for value in values if not (type(value) is str and value.lower() in NOT_AVAILABLE)]
    numbers = [float(value) if type(value) is str and _DECIMAL.fullmatch(value) else value for value in present]
    return numbers if are(numbers, int, float) and all(abs(number) < 1e18 for number in numbers) else []
