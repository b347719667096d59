"""A batch of contexts in the form that the engine reads, and how raw contexts get into it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints
from linucb.bandit.features import Findings
from linucb.bandit.layout import Layout
from linucb.bandit.refusal import Refusal, quoted


@dataclass(frozen=True)
class Requests:
    """The mappings are by row, and hold only the rows that have such a thing."""

    X: Floats
    seeds: Hashes
    counts: Ints
    candidates: Mapping[int, list[str]] = field(default_factory=dict)  # distinct
    candidate_features: Mapping[int, Floats] = field(default_factory=dict)  # a row for each candidate
    exclude: Mapping[int, list[str]] = field(default_factory=dict)


def encode_requests(
    layout: Layout,
    features: Sequence[Any] | Floats,
    seeds: Hashes,
    counts: Ints,
    candidates: Mapping[int, Sequence[Any]],
    exclude: Mapping[int, Sequence[Any]],
) -> tuple[Requests, Findings]:
    """A candidate is an id or `{"arm": id, "features": ...}`. Refused rows stay in the batch, as filler."""
    ids: dict[int, list[str]] = {}
    own: dict[int, list[Any]] = {}
    for row, given in candidates.items():
        if dict not in (kinds := set(map(type, given))):
            ids[row] = list(dict.fromkeys(given if kinds == {str} else map(str, given)))
        else:
            described = _described(given, features[row])
            ids[row], own[row] = list(described), list(described.values())
    # A context's features need not be complete without those of its candidates, so the first stands in.
    if own:
        features = [own[row][0] if row in own else item for row, item in enumerate(features)]
    X, findings = layout.encode(features)
    excluded = {row: list(map(str, arms)) for row, arms in exclude.items()}
    return Requests(X, seeds, counts, ids, _encode_own(layout, own, ids, findings), excluded), findings


def _described(candidates: Sequence[Any], shared: Any) -> dict[str, Any]:
    """Each candidate's features: named ones are laid over the context's, and a list replaces them."""
    described: dict[str, Any] = {}
    for candidate in candidates:
        arm, own = (candidate["arm"], candidate.get("features")) if type(candidate) is dict else (candidate, None)
        if type(own) is dict and type(shared) is dict:
            own = shared | own
        described.setdefault(str(arm), shared if own is None else own)
    return described


def _encode_own(
    layout: Layout, own: Mapping[int, list[Any]], ids: Mapping[int, Sequence[str]], findings: Findings
) -> dict[int, Floats]:
    if not own:
        return {}
    X, found = layout.encode([item for items in own.values() for item in items])
    rows, bounds = list(own), np.cumsum([0, *map(len, own.values())])
    for index, refusal in found.refusals.items():
        nth = int(bounds.searchsorted(index, "right")) - 1
        message = f"candidate {quoted(ids[rows[nth]][index - bounds[nth]])}: {refusal.message}"
        findings.refusals[rows[nth]] = Refusal(refusal.code, message)
    findings.oddities.update(found.oddities)
    return {row: X[start:end] for row, start, end in zip(rows, bounds[:-1], bounds[1:], strict=True)}
