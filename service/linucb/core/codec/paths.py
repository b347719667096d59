"""Compiles paths into msgspec types, so that a record's fields are found while it is parsed, and nothing else is built.

The compiled types read the usual records. They report as failed a record of any other shape, such as one with null on
the way to a field or with a key that holds dots, and the caller reads that one with `at_path`, which defines a path.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

UNREADABLE = (ValueError, RecursionError, TypeError)  # the last is for a record without a value

_NO_FIELD_NAME = re.compile(r'["\\\x00-\x1f]')  # msgspec takes no name with one of these
_INDEX = re.compile(r"0|[1-9][0-9]?")
_NEVER = Literal["\0"]

Item = TypeVar("Item")
Result = TypeVar("Result")


class Field(NamedTuple):
    path: str
    type: Any
    default: Any


def try_each(
    function: Callable[[Item], Result], items: Iterable[Item], filler: Result
) -> tuple[list[Result], list[int]]:
    """Maps a decoder over records with no Python step for each. Also returns where it failed, and put `filler`."""
    results: list[Result] = []
    failed, rest = list[int](), iter(items)
    while True:
        try:
            results.extend(map(function, rest))
            return results, failed
        except UNREADABLE:
            failed.append(len(results))
            results.append(filler)


def is_key(path: str) -> bool:
    """Returns whether a path is a single key, which a Struct's field can be named."""
    return "." not in path and not _NO_FIELD_NAME.search(path)


class Columns:
    """Reads some fields from each of many JSON texts."""

    def __init__(self, fields: Sequence[Field], *, strict: bool) -> None:
        # A value is parsed as one type, so a field that lies inside another one needs a further pass over the text.
        passes: list[dict[int, Field]] = []
        for column, field in enumerate(fields):
            free = (each for each in passes if not any(_overlap(field.path, other.path) for other in each.values()))
            if (chosen := next(free, None)) is None:
                passes.append(chosen := {})
            chosen[column] = field
        self._passes = [_Pass(each, strict) for each in passes]
        self._width = len(fields)

    def __call__(self, texts: Sequence[Any]) -> tuple[list[list[Any]], set[int]]:
        """Returns a column for each field, and the rows that failed, whose values mean nothing."""
        columns: list[list[Any]] = [[]] * self._width
        failed: set[int] = set()
        for each in self._passes:
            trees, rows = try_each(each.decode, texts, each.blank)
            failed.update(rows)
            for column, getter in each.getters.items():
                columns[column] = list(map(getter, trees)) if getter else trees
        return columns, failed


class _Pass:
    """One decoder for fields of which none lies inside another, and the way to each in what it returns."""

    def __init__(self, fields: Mapping[int, Field], strict: bool) -> None:
        (column, first), *_ = fields.items()
        self.getters: dict[int, Callable[[Any], Any] | None]
        if first.path == ".":
            kind, self.blank, self.getters = first.type, first.default, {column: None}
        else:
            kind, self.blank, attributes = _tree(fields, is_root=True)
            self.getters = {column: attrgetter(attribute) for column, attribute in attributes.items()}
        if any(_NO_FIELD_NAME.search(field.path) for field in fields.values()):
            kind = _NEVER
        self.decode = msgspec.json.Decoder(kind, strict=strict).decode


def _overlap(one: str, other: str) -> bool:
    return "." in (one, other) or f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _tree(fields: Mapping[int, Field], *, is_root: bool = False) -> tuple[Any, Any, dict[int, str]]:
    """Returns the Struct for one object or list, an instance of it that has only defaults, and each field's place."""
    branches: dict[str, dict[int, Field]] = {}
    for column, field in fields.items():
        key, dot, rest = _NO_FIELD_NAME.sub("?", field.path).partition(".")
        branches.setdefault(key, {})[column] = field._replace(path=dot + rest)
    is_list = not is_root and all(map(_INDEX.fullmatch, branches))
    keys = list(map(str, range(max(map(int, branches)) + 1))) if is_list else list(branches)

    members, attributes = list[tuple[str, Any, Any]](), {}
    for nth, key in enumerate(keys):
        name, branch = f"f{nth}", branches.get(key, {})
        if not branch:
            kind, default = msgspec.Raw, None
        elif not (first := next(iter(branch.values()))).path:
            kind, default = first.type, first.default
            attributes.update(dict.fromkeys(branch, name))
        else:
            kind, default, inner = _tree({column: each._replace(path=each.path[1:]) for column, each in branch.items()})
            attributes.update({column: f"{name}.{attribute}" for column, attribute in inner.items()})
        members.append((name, kind, msgspec.field(default=default, name=key)))
    if not is_list:
        dotted = {key + each.path for key, branch in branches.items() for each in branch.values() if each.path}
        members += [(f"d{nth}", _NEVER, msgspec.field(default=None, name=key)) for nth, key in enumerate(dotted)]
    struct = msgspec.defstruct("Branch", members, array_like=is_list, frozen=True, gc=False)
    return struct, struct(), attributes
