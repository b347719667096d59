"""Turns the ids that `Bandit` is given into the engine's text, and its answers back into what was given."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np

from linucb.bandit.arrays import Strings, Table, strings
from linucb.errors import Refusal
from linucb.ids import as_id
from linucb.limits import MAX_ID_LENGTH

Forms = dict[str, Any]  # by their text, the ids that are given back as something else


def texts_of(name: str, ids: list[Any]) -> list[str]:
    """Applies `as_id` to each. A batch of plain text or of plain integers is checked whole, which is much faster."""
    kinds = set(map(type, ids))
    if kinds == {str} and _are_of_allowed_length(ids):
        return ids
    if kinds == {int} and _are_of_allowed_length((texts := {each: str(each) for each in set(ids)}).values()):
        return list(map(texts.__getitem__, ids))
    try:
        return [as_id(each, name) for each in ids]
    except Refusal:  # the second pass spends the time to say which
        return [as_id(each, f"{name}[{index}]") for index, each in enumerate(ids)]


def _are_of_allowed_length(texts: Iterable[str]) -> bool:
    lengths = set(map(len, texts))
    return 0 not in lengths and max(lengths) <= MAX_ID_LENGTH


def forms_of(texts: list[str], ids: list[Any]) -> Forms:
    """Returns what valid ids are given back as: an enum as it is, and any number as the `int` that equals it."""
    if texts is ids:
        return {}
    pairs = zip(texts, ids, strict=True)
    if set(map(type, ids)) == {int}:
        return dict(pairs)
    return {
        text: given if isinstance(given, Enum) else int(text)
        for text, given in pairs
        if isinstance(given, Enum) or not isinstance(given, str)
    }


def in_forms(texts: Strings, forms: Mapping[str, Any]) -> Table:
    """Returns the ids in their forms. If all are integers then so is the array, which can index another."""
    if not forms:
        return texts
    listed = texts.tolist()
    if not listed or type(forms.get(listed[0])) is int:
        with suppress(KeyError, OverflowError, ValueError):
            return np.fromiter(map(forms.__getitem__, listed), np.int64, len(listed))
    return strings(list(map(forms.get, listed, listed)))
