"""Sorts the records of a topic by `when` conditions. It builds only the values that the conditions name."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import chain, compress, repeat
from operator import and_
from typing import Any

from linucb.core.codec.envelope import MAX_SEARCHED_BYTES, all_unwrapped
from linucb.core.codec.paths import UNREADABLE, Columns, Field
from linucb.core.codec.protocol import Values
from linucb.settings.features import label_of
from linucb.settings.layout import at_path
from linucb.settings.streams import When

ANY_VALUE = ()  # in place of a path's labels, it asks only that the path has a value

_Scalar = str | int | float | bool | None


class Filter:
    """Judges records by several conditions at once. A set of conditions is an integer with one bit for each."""

    def __init__(self, conditions: Sequence[When]) -> None:
        self._bits = [1 << nth for nth in range(len(conditions))]
        self._paths = list(dict.fromkeys(path for when in conditions for path in when))
        self._columns = Columns([Field(path, _Scalar, None) for path in self._paths], strict=True)
        self._verdicts = [_verdicts_at(path, conditions) for path in self._paths]

    def __call__(self, values: Values) -> list[list[int]]:
        """Returns for each condition the indices of the records that meet it.

        A record that is not JSON cannot be shown to be someone else's. It meets every condition, and is refused later.
        """
        if not self._paths:
            return [list(range(len(values))) for _ in self._bits]
        texts = all_unwrapped(values)
        columns, failed = self._columns(texts)
        at_each_path = [
            map(verdicts.get, column, repeat(otherwise))
            for (verdicts, otherwise), column in zip(self._verdicts, columns, strict=True)
        ]
        met = list(reduce(partial(map, and_), at_each_path))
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
        for path, (verdicts, otherwise) in zip(self._paths, self._verdicts, strict=True):
            value = at_path(record, path)
            met &= verdicts.get(value if isinstance(value, _Scalar) else None, otherwise)
        return met


def _verdicts_at(path: str, conditions: Sequence[When]) -> tuple[dict[Any, int], int]:
    """Returns the conditions that each notable value at a path leaves standing, and those that any other value does."""
    wanted = {1 << nth: when.get(path) for nth, when in enumerate(conditions)}
    otherwise = sum(bit for bit, labels in wanted.items() if not labels)
    verdicts: dict[Any, int] = {None: sum(bit for bit, labels in wanted.items() if labels is None)}
    for bit, labels in wanted.items():
        for form in chain.from_iterable(map(_forms_of, labels or ())):
            verdicts[form] = verdicts.get(form, otherwise) | bit
    return verdicts, otherwise


def _forms_of(label: str) -> list[Any]:
    """Returns a label as text, and as the number or boolean that it spells, so that 7 meets "7"."""
    with suppress(*UNREADABLE):
        if label_of(value := json.loads(label)) == label:
            return [label, value]
    return [label]
