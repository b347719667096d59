"""Sorts the records of a topic by `when` conditions. It builds only the values that the conditions name."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, repeat
from operator import and_
from typing import Any

from linucb.core.codec.envelope import MAX_SEARCHED_BYTES, all_unwrapped
from linucb.core.codec.paths import UNREADABLE, Columns, Field
from linucb.core.codec.protocol import Values
from linucb.settings.features import label_of
from linucb.settings.layout import at_path
from linucb.settings.streams import When

_Scalar = str | int | float | bool | None


class Filter:
    """Judges records by several conditions at once. A set of conditions is an integer with one bit for each."""

    def __init__(self, conditions: Sequence[When]) -> None:
        self._bits = [1 << nth for nth in range(len(conditions))]
        self._paths = list(dict.fromkeys(path for when in conditions for path in when))
        self._columns = Columns([Field(path, _Scalar, None) for path in self._paths], strict=True)
        # For each path: the conditions that do not name it, and those that each wanted value there leaves standing.
        self._tables: list[tuple[int, dict[Any, int]]] = []
        for path in self._paths:
            indifferent = sum(bit for bit, when in zip(self._bits, conditions, strict=True) if path not in when)
            standing: dict[Any, int] = {}
            for bit, when in zip(self._bits, conditions, strict=True):
                for form in (form for label in when.get(path, ()) for form in _forms_of(label)):
                    standing[form] = standing.get(form, indifferent) | bit
            self._tables.append((indifferent, standing))

    def __call__(self, values: Values) -> list[list[int]]:
        """Returns for each condition the indices of the records that meet it.

        A record that is not JSON cannot be shown to be someone else's. It meets every condition, and is refused later.
        """
        if not self._paths:
            return [list(range(len(values))) for _ in self._bits]
        texts = all_unwrapped(values)
        columns, failed = self._columns(texts)
        each_path = [
            map(standing.get, column, repeat(indifferent))
            for (indifferent, standing), column in zip(self._tables, columns, strict=True)
        ]
        standing = each_path[0]
        for further in each_path[1:]:
            standing = map(and_, standing, further)
        met = list(standing)
        for index in failed:
            met[index] = self._met_by(texts[index])
        found = list(compress(range(len(met)), met))
        return [found] if len(self._bits) == 1 else [[each for each in found if met[each] & bit] for bit in self._bits]

    def _met_by(self, text: bytes | None) -> int:
        met = sum(self._bits)
        if not text:
            return 0
        if len(text) > MAX_SEARCHED_BYTES:
            return met
        try:
            # Unlike msgspec, json reads the NaN that Python's producers write, which may be in an event of any type.
            record = json.loads(text.decode(errors="replace"))
        except UNREADABLE:
            return met
        for path, (indifferent, standing) in zip(self._paths, self._tables, strict=True):
            value = at_path(record, path)
            met &= standing.get(value, indifferent) if isinstance(value, _Scalar) else indifferent
        return met


def _forms_of(label: str) -> list[Any]:
    """Returns a label as text, and as the number or boolean that it spells, so that 7 meets "7"."""
    with suppress(*UNREADABLE):
        if label_of(value := json.loads(label)) == label:
            return [label, value]
    return [label]
