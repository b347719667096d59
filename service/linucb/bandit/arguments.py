"""Checks the arguments of `Bandit`, which come in whatever shape a notebook has them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linucb.bandit.arrays import Floats, Strings
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.requests import ids_of
from linucb.errors import Refusal
from linucb.limits import MAX_MAGNITUDE
from linucb.settings.layout import Layout

Contexts = Any  # an array, a list of lists, a list of dicts or a data frame; or one context alone


def rows_of(layout: Layout, X: Contexts) -> Sequence[Any] | Floats:
    if layout.named:
        records = X.to_dict("records") if hasattr(X, "columns") else X
        return [records] if isinstance(records, Mapping) else list(records)
    rows = X if isinstance(X, list | tuple) else np.asarray(X)
    return [rows] if len(rows) and np.isscalar(rows[0]) else rows


def impressions_of(
    encoder: Encoder, X: Contexts, arms: ArrayLike, rewards: ArrayLike
) -> tuple[Floats, Strings, Floats, int]:
    """Returns each slot's features, arm and reward (-1 if it is empty), and the number of slots in a context."""
    X, findings = encoder(rows_of(encoder.layout, X))
    raise_first(findings.refusals)
    ids, values = np.asarray(arms, object), np.asarray(rewards, np.float64)
    count = ids.shape[1] if ids.ndim == 2 else 1
    if not ids.size == values.size == len(X) * count:
        raise Refusal("invalid_field", f"X has {len(X)} contexts, arms {ids.size} and rewards {values.size}")
    ids, values = ids.ravel(), values.ravel()
    if count > 1:
        X, values = X.repeat(count, axis=0), np.where(np.equal(ids, np.array(None)), -1, values)
    for index in (~((values >= 0) & (values <= MAX_MAGNITUDE)) & (values != -1)).nonzero()[0]:
        raise Refusal("out_of_range", f"rewards[{index}] is {values[index]}; expected -1, or 0 to {MAX_MAGNITUDE:,.0f}")
    return X, ids, values, count


def times_of(at_seconds: ArrayLike | None, n: int) -> Floats:
    times = np.broadcast_to(np.asarray(at_seconds, np.float64), n)
    if not (times >= 0).all() or not np.isfinite(times).all():
        raise Refusal("invalid_field", "with half_life_seconds, learn needs at_seconds, such as time.time()")
    return times


def by_row(name: str, given: Sequence[Any] | None, n: int) -> dict[int, list[Any]]:
    if given is None:
        return {}
    if isinstance(given, str):
        raise Refusal("invalid_field", f"{name} is {given!r}; expected a list of arms")
    if not len(given) or not isinstance(given[0], list | tuple | np.ndarray | None):
        return dict.fromkeys(range(n), _plain(given))
    if len(given) != n:
        raise Refusal("invalid_field", f"X has {n} contexts and {name} {len(given)} lists")
    return {row: _plain(arms) for row, arms in enumerate(given) if arms is not None}


def _plain(arms: Sequence[Any]) -> list[Any]:
    return list(arms) if dict in map(type, arms) else ids_of(arms)


def raise_first(refusals: Mapping[int, Refusal]) -> None:
    if refusals:
        row = min(refusals)
        raise Refusal(refusals[row].code, f"context {row}: {refusals[row]}")
