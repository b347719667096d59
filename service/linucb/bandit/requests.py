"""A batch of contexts in the form that the engine reads, and how raw contexts get into it."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain
from typing import Any

from linucb.bandit.arrays import Floats, Hashes, Ints
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.features.named import Findings
from linucb.errors import Refusal, quoted
from linucb.limits import MAX_ID_LENGTH


@dataclass(frozen=True)
class Requests:
    """A batch of encoded contexts. The mappings are keyed by row, and leave out the rows that lack the field."""

    X: Floats
    seeds: Hashes
    counts: Ints
    candidates: Mapping[int, list[str]] = field(default_factory=dict)  # distinct
    candidate_features: Mapping[int, Floats] = field(default_factory=dict)  # a row for each candidate
    exclude: Mapping[int, list[str]] = field(default_factory=dict)
    where: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)  # by category: a label, or a list of them
    times_ms: Ints | None = None  # by which schedules are judged; without it, every arm is on schedule
    page_sizes: Ints | None = None  # how many slots the answers have, if `counts` ranks more or fewer than those

    @property
    def asked(self) -> Ints:
        """The last slot of each answer that a pin can take."""
        return self.counts if self.page_sizes is None else self.page_sizes

    def without(self, rows: Collection[int]) -> "Requests":
        """Returns the batch with these rows as filler."""
        counts = self.counts.copy()
        counts[list(rows)] = 0
        return replace(self, counts=counts)


def encode_requests(
    encoder: Encoder,
    features: Sequence[Any] | Floats,
    seeds: Hashes,
    counts: Ints,
    candidates: Mapping[int, list[Any]],
    exclude: Mapping[int, list[Any]],
) -> tuple[Requests, Findings]:
    """Encodes raw contexts. A candidate is an id or `{"arm": id, "features": ...}`. Refused rows stay as filler."""
    ids: dict[int, list[str]] = {}
    own: dict[int, list[Any]] = {}
    refusals: dict[int, Refusal] = {}
    lay_over = _laid_over if any("." in name for name in encoder.layout.named) else dict.__or__
    for row, given in candidates.items():
        if are_strings(given):
            ids[row] = given if len(set(given)) == len(given) else list(dict.fromkeys(given))
            continue
        described = _described(given, features[row], lay_over) if dict in map(type, given) else None
        ids[row] = list(described or dict.fromkeys(ids_of(given)))
        if described and has_own_features(given):
            own[row] = list(described.values())
        for refusal in overlong("a candidate", ids[row]).values():
            refusals[row] = refusal
    X, findings, by_candidate = _encode_own(encoder, features, own, ids) if own else (*encoder(features), {})
    findings.refusals.update(refusals)
    excluded = {row: arms if are_strings(arms) else ids_of(arms) for row, arms in exclude.items()}
    return Requests(X, seeds, counts, ids, by_candidate, excluded), findings


def ids_of(values: Iterable[Any]) -> list[str]:
    """Returns ids as the engine holds them: a number, an enum or a NumPy string names what `str` makes of it."""
    return list(map(str, values))


def has_own_features(candidates: Sequence[Any]) -> bool:
    return any(type(candidate) is dict and candidate.get("features") is not None for candidate in candidates)


def overlong(name: str, ids: Sequence[str]) -> dict[int, Refusal]:
    """Returns a refusal by index for each id that is too long. The events' types cannot bound an integer's length."""
    if not ids or max(set(map(len, ids))) <= MAX_ID_LENGTH:
        return {}
    return {
        index: Refusal("invalid_field", f"{name} has {len(each):,} characters; the limit is {MAX_ID_LENGTH}")
        for index, each in enumerate(ids)
        if len(each) > MAX_ID_LENGTH
    }


def are_strings(values: list[Any]) -> bool:
    try:
        "".join(values)  # many times faster than looking at each
    except TypeError:
        return False
    return True


def _described(candidates: Sequence[Any], shared: Any, lay_over: Callable[[Any, Any], Any]) -> dict[str, Any]:
    """Returns each candidate's features. Named ones are laid over the context's, and a list replaces them."""
    described: dict[str, Any] = {}
    for candidate in candidates:
        arm, own = (candidate["arm"], candidate.get("features")) if type(candidate) is dict else (candidate, None)
        if type(own) is dict and type(shared) is dict:
            own = lay_over(shared, own)
        described.setdefault(str(arm), shared if own is None else own)
    return described


def _laid_over(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merges nested objects, so that a candidate's object keeps the other keys of the context's."""
    result = shared | own
    for key, value in own.items():
        if type(value) is dict and type(shared.get(key)) is dict:
            result[key] = _laid_over(shared[key], value)
    return result


def _encode_own(
    encoder: Encoder, features: Sequence[Any] | Floats, own: Mapping[int, list[Any]], ids: Mapping[int, Sequence[str]]
) -> tuple[Floats, Findings, dict[int, Floats]]:
    """Encodes each candidate's features. The first candidate's stand in for the context's, which may be partial."""
    by_row = [own.get(row) or [item] for row, item in enumerate(features)]
    X, found = encoder(list(chain.from_iterable(by_row)))
    bounds = [0, *accumulate(map(len, by_row))]
    findings = Findings(anomalies=found.anomalies)
    for index, refusal in sorted(found.refusals.items()):
        row = bisect_right(bounds, index) - 1
        if row not in findings.refusals:
            whose = f"candidate {quoted(ids[row][index - bounds[row]])}: " if row in own else ""
            findings.refusals[row] = Refusal(refusal.code, whose + refusal.message)
    return X[bounds[:-1]], findings, {row: X[bounds[row] : bounds[row + 1]] for row in own}
