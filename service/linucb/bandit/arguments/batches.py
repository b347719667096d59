"""Reads the arguments that have an entry for each context: features, lists of arms, rewards and times."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linucb.bandit.arguments.frames import (
    as_frame,
    as_record,
    as_series,
    index_of,
    is_collection,
    list_of,
    records_of,
    values_of,
)
from linucb.bandit.arguments.ids import Forms, forms_of, texts_of
from linucb.bandit.arrays import Floats, Ints, Table, strings
from linucb.errors import Refusal, quoted
from linucb.limits import MAX_MAGNITUDE
from linucb.settings.layout import Layout
from linucb.times import MILLISECONDS_FROM, as_time_ms

Contexts = Any  # an array, a sparse matrix, a list of lists, a list of dicts or a data frame; or one context alone


def rows_of(layout: Layout, X: Contexts, known: Sequence[str]) -> tuple[Sequence[Any] | Floats, Sequence[str]]:
    """Returns a row for each context, and the names of the columns.

    Where features are lists, columns that have names are put in the order of the `known` names, if there are any.
    """
    if layout.named:
        return _records(layout, X), known
    rows, names = _lists(X)
    if not all(isinstance(name, str) for name in names):  # pandas numbers the columns that have no names
        is_shuffled = set(names) == set(range(len(names))) and names != sorted(names)
        return _in_order(rows, names, sorted(names)) if is_shuffled else rows, known
    if not names or not known or names == list(known):
        return rows, known or names
    if sorted(names) != sorted(known):
        odd = sorted(set(names).symmetric_difference(known))
        raise Refusal("invalid_field", f"X has other columns than it had before; they differ in {quoted(odd)}")
    return _in_order(rows, names, known), known


def _in_order(rows: Sequence[Any] | Floats, names: list[Any], order: Sequence[Any]) -> Sequence[Any] | Floats:
    columns = list(map(names.index, order))
    return rows[:, columns] if isinstance(rows, np.ndarray) else [[row[each] for each in columns] for row in rows]


def _records(layout: Layout, X: Contexts) -> Sequence[Any]:
    if isinstance(X, Mapping):
        return [X]
    if (frame := as_frame(X)) is not None:
        return records_of(frame)
    if (row := as_record(X)) and not layout.keys.isdisjoint(row):  # and so it is not a column of dicts
        return [row]
    if not is_collection(X) or hasattr(X, "toarray"):
        raise Refusal("invalid_field", "the features are named, so X must be a dict, a list of dicts or a data frame")
    return list_of("X", X)


def _lists(X: Contexts) -> tuple[Sequence[Any] | Floats, list[Any]]:
    labels: Any = ()
    if isinstance(X, list | tuple):
        rows: Any = X
    elif (frame := as_frame(X)) is not None:
        rows, labels = frame.to_numpy(), frame.columns
    elif (series := as_series(X)) is not None:
        rows = values_of(series)
        if rows and not is_collection(rows[0]) and (index := index_of(series)) is not None:
            labels = list(index)
    else:
        rows = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
        if not rows.ndim:
            raise Refusal("invalid_field", f"X is {quoted(X)}; expected lists of numbers, since no features are named")
    if len(rows) and (np.isscalar(rows[0]) or (labels and not is_collection(rows[0]))):
        rows = [rows]
    if isinstance(rows, np.ndarray) and rows.dtype.kind not in "biuf":
        rows = rows.tolist()  # so that the encoder names the row that holds something else
    return rows, list(labels)


def impressions_of(n: int, arms: Any, rewards: Any) -> tuple[list[str], Floats, int]:
    """Returns the arms that were shown, each slot's reward (-1 if it was not), and the slots in each of n contexts."""
    ids, values = _array("arms", arms, object), _array("rewards", rewards, np.float64)
    count = ids.shape[1] if ids.ndim == 2 else 1
    if not ids.size == values.size == n * count:
        raise Refusal("invalid_field", f"X has {n} contexts, arms {ids.size} and rewards {values.size}")
    ids, values = ids.ravel(), values.ravel()
    if count > 1:
        values = np.where(np.equal(ids, np.array(None)), -1, values)
    for index in (~((values >= 0) & (values <= MAX_MAGNITUDE)) & (values != -1)).nonzero()[0]:
        raise Refusal("out_of_range", f"rewards[{index}] is {values[index]}; expected -1, or 0 to {MAX_MAGNITUDE:,.0f}")
    if -1 not in values:
        return texts_of("arms", ids.tolist()), values, count
    # A filler keeps the others at their indexes, by which a refusal names them.
    texts = texts_of("arms", np.where(values < 0, "-", ids).tolist())
    return strings(texts)[values >= 0].tolist(), values, count


def slots_of(slots: Any, n: int) -> Ints:
    places = _array("slots", slots, np.float64).ravel()
    if len(places) != n or not (np.isfinite(places) & (places >= 0) & (places == places.round())).all():
        raise Refusal("invalid_field", f"slots is {quoted(slots)}; expected a whole number from 0 for each of {n} arms")
    return places.astype(np.int64)


def seconds_of(at_seconds: Any, n: int) -> Floats:
    """Returns each context's Unix time, from one time for all or a time for each."""
    given = _array("at_seconds", at_seconds, None).ravel()
    if len(given) not in (1, n):
        raise Refusal("invalid_field", f"X has {n} contexts and at_seconds {len(given)} times")
    numbers = (given - np.datetime64(0, "s")) / np.timedelta64(1, "s") if given.dtype.kind == "M" else given
    if numbers.dtype.kind not in "iuf" or not ((numbers >= 0) & (numbers < MILLISECONDS_FROM)).all():
        numbers = np.array([as_time_ms(each, "at_seconds") for each in given]) / 1000
    return np.broadcast_to(numbers.astype(np.float64, copy=False), n)


def _array(name: str, given: Any, dtype: Any) -> Table:
    """Takes values that line up with the contexts by their order."""
    if isinstance(given, set | frozenset | Mapping):
        raise Refusal("invalid_field", f"{name} is a {type(given).__name__}; expected a list in the order of X")
    if (frame := as_frame(given)) is not None:
        given = list(zip(*map(values_of, frame.iter_columns()), strict=True))
    elif (series := as_series(given)) is not None:
        given = values_of(series) if series.null_count() or series.dtype.is_nested() else series.to_numpy()
        given = list(given) if len(given) and is_collection(given[0]) else given
    elif is_collection(given) and not hasattr(given, "__len__"):
        given = list(given)
    try:
        return np.asarray(given, dtype)
    except (TypeError, ValueError) as error:
        raise Refusal("invalid_field", f"{name} cannot be read: {error}"[:300]) from None


def by_row(name: str, given: Any, n: int) -> tuple[dict[int, list[Any]], Forms]:
    """Returns each context's list of arms, from one for all or one (or None) for each, and the forms of their ids."""
    forms: Forms = {}
    if given is None:
        return {}, forms
    items = list_of(name, given)
    if not items or not _is_list(items[0]):
        return dict.fromkeys(range(n), _arms(name, items, forms)), forms
    if len(items) != n:
        raise Refusal("invalid_field", f"X has {n} contexts and {name} {len(items)} lists")
    lists = ((row, f"{name}[{row}]", arms) for row, arms in enumerate(items) if arms is not None)
    return {row: _arms(place, list_of(place, arms), forms) for row, place, arms in lists}, forms


def _is_list(item: Any) -> bool:
    return item is None or (is_collection(item) and not isinstance(item, Mapping))


def _arms(name: str, arms: list[Any], forms: Forms) -> list[Any]:
    """Turns the ids into text, and notes their forms. An item is an id, or a dict that has one under `arm`."""
    has_features = dict in map(type, arms)
    ids = [arm.get("arm") if type(arm) is dict else arm for arm in arms] if has_features else arms
    texts = texts_of(name, ids)
    forms.update(forms_of(texts, ids))
    if not has_features:
        return texts
    return [arm | {"arm": text} if type(arm) is dict else text for arm, text in zip(arms, texts, strict=True)]


def filters_of(where: Any, n: int) -> dict[int, dict[str, Any]]:
    """Returns each context's filter, from one for all or one (or None) for each."""
    if where is None or isinstance(where, Mapping):
        return dict.fromkeys(range(n), _filter(where)) if where else {}
    if len(filters := list_of("where", where)) != n:
        raise Refusal("invalid_field", f"X has {n} contexts and where {len(filters)} filters")
    return {row: _filter(each) for row, each in enumerate(filters) if each is not None}


def _filter(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise Refusal("invalid_field", f"where has {quoted(given)}; expected a dict such as {{'category': 'sport'}}")
    return {name: list_of("where", labels) if is_collection(labels) else labels for name, labels in given.items()}


def raise_first(refusals: Mapping[int, Refusal]) -> None:
    if refusals:
        row = min(refusals)
        raise Refusal(refusals[row].code, f"context {row}: {refusals[row]}")
