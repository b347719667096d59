"""Judges which arms a context may be shown: those that match its `where`, and are on schedule at its time."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from linucb.bandit.arrays import Ints, Mask
from linucb.bandit.model.arms import Arms
from linucb.bandit.select.labels import Labels
from linucb.errors import Refusal, quoted
from linucb.settings.features import label_of

Where = Mapping[str, Any]

_ETERNITY = 2**63 - 1
_LISTS = list, tuple, set, frozenset, np.ndarray


def off_schedule(table: Arms, times_ms: Ints, arms: Ints) -> Mask | None:
    """Returns which arms have not started or have ended at each time, or None if none. `arms` is (k,) or (n, k)."""
    starts, ends = table.starts_ms[arms], table.ends_ms[arms]
    starts, ends = np.where(starts, starts, -_ETERNITY), np.where(ends, ends, _ETERNITY)
    first, last = times_ms.min(), times_ms.max()
    sometimes = (first < starts) | (last >= ends)
    if not sometimes.any():
        return None
    if arms.ndim == 2:
        off: Mask = (times_ms[:, None] < starts) | (times_ms[:, None] >= ends)
        return off
    # A batch spans a moment, in which few arms start or end, so only those are judged for each context.
    by_time: Mask = sometimes[None].repeat(len(times_ms), axis=0)
    turning = (sometimes & (last >= starts) & (first < ends)).nonzero()[0]
    by_time[:, turning] = (times_ms[:, None] < starts[turning]) | (times_ms[:, None] >= ends[turning])
    return by_time


def matching(labels: Labels, wheres: Sequence[Where | None], arms: Ints) -> Mask:
    """Returns which arms match each `where`, by having a listed label under every name. `arms` is (k,) or (n, k)."""
    matches = np.ones((len(wheres), arms.shape[-1]), bool)
    for name in set(chain.from_iterable(filter(None, wheres))):
        rows = [row for row, where in enumerate(wheres) if where and name in where]
        lists = _as_lists([where[name] for where in wheres if where and name in where])
        values: list[Any] = list(chain.from_iterable(lists))
        if set(map(type, values)) != {str}:
            values = list(map(label_of, values))
        if name in labels.booleans:
            values = list(map(str.lower, values))
        codes = np.fromiter(map(labels.codes.get(name, {}).get, values, repeat(-1)), np.int64, len(values))
        owners = np.array(rows).repeat(list(map(len, lists)))
        held = labels.holders(len(wheres), owners[codes >= 0], codes[codes >= 0], arms)
        some = slice(None) if len(rows) == len(wheres) else rows
        matches[some] &= held[some]
    return matches


def refusals_of(wheres: Mapping[int, Where], names: Collection[str]) -> dict[int, Refusal]:
    """Refuses each `where` that has a name other than `names`, or a value that is no label."""
    values = _as_lists([value for where in wheres.values() for value in where.values()])
    are_labels = set(map(type, chain.from_iterable(values))) <= {str, int, bool}
    if are_labels and set(chain.from_iterable(wheres.values())).issubset(names):
        return {}
    return {row: Refusal("invalid_field", fault) for row, where in wheres.items() if (fault := _fault(where, names))}


def _fault(where: Where, names: Collection[str]) -> str | None:
    for name, values in zip(where, _as_lists(list(where.values())), strict=True):
        if name not in names:
            declared = f"it has {', '.join(names)}" if names else "it has none"
            return f"where names {quoted(name)}, which is not a category or a boolean of arm_features.named; {declared}"
        if None in map(label_of, values):
            return f"where.{name} is {quoted(where[name])}; expected a category or a list of them"
    return None


def _as_lists(values: list[Any]) -> list[Any]:
    if set(map(type, values)) == {list}:
        return values
    return [value if isinstance(value, _LISTS) else (value,) for value in values]
