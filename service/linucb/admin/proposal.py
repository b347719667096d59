"""Guesses `[fields]` and features from sample events for `linucb init`, with a reason for each field left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any

from linucb.bandit.features.encoder import Encoder
from linucb.events import Context
from linucb.limits import MAX_DIMENSION
from linucb.settings.layout import Layout
from linucb.settings.rules import Fields

Columns = dict[str, list[Any]]  # by path: the values that are not null
Events = Sequence[Mapping[str, Any]]

_MOST_LISTED, _BUCKETS = 12, 16
_ENOUGH_TO_JUDGE = 20
_UNIX_TIMES = (10**9, 4 * 10**9), (10**12, 4 * 10**12)

# These match a path's words, joined by underscores. Earlier ones are likelier.
_EVENT_ID = (r"event_?id", r"(.*_)?(request|req|impression|correlation|event)_?id", r"(.*_)?(id|uuid)")
_REWARD = (r"(.*_)?reward", r"(.*_)?(clicked|click|converted)")
_AMOUNT = (r"(.*_)?(revenue|amount|value|dwell(_.*)?)",)
_ARM = (r"(.*_)?arm(_id)?", r"(.*_)?(item|article|story|product|content|variant)(_id)?")
_CANDIDATES = (r"(.*_)?candidates?(_ids)?", r"(.*_)?(arms|eligible)(_ids)?")
_EXCLUDE = (r"(.*_)?excluded?(_ids)?",)
_ID = re.compile(r"(.*_)?(id|uuid|email|ip|phone|token|password|secret)")
_CODE = re.compile(r"(.*_)?(code|zip|zipcode|postcode|version)")
_TIME = re.compile(r"(.*_)?(timestamp|ts|at|date|datetime)(_ms)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


@dataclass
class Proposal:
    fields: dict[str, str] = field(default_factory=dict)
    named: dict[str, dict[str, Any]] = field(default_factory=dict)
    dimension: int | None = None
    rewards: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by path
    doubts: list[str] = field(default_factory=list)


def propose(events: Events, rewards: Events) -> Proposal:
    """Guesses settings. If `rewards` is empty, the events with a field named like a reward are taken as rewards."""
    is_reward = [not rewards and bool(_first(_REWARD, _columns([event]))) for event in events]
    rewards = rewards or [event for event, flag in zip(events, is_reward, strict=True) if flag]
    contexts = [event for event, flag in zip(events, is_reward, strict=True) if not flag] or events
    proposal, columns = Proposal(), _columns(contexts)
    _context_fields(proposal, columns, len(contexts))
    if rewards:
        _reward_fields(proposal, _columns(rewards), columns)
    else:
        proposal.doubts.append("The samples hold no reward: set fields.reward yourself, or pass --rewards FILE.")
    taken = {*proposal.fields.values(), *Context.__struct_fields__} - {"features"}
    _features(proposal, {path: values for path, values in columns.items() if path not in taken})
    usual = Fields().model_dump()
    proposal.fields = {name: path for name, path in proposal.fields.items() if path != usual[name]}
    return proposal


def _context_fields(proposal: Proposal, columns: Columns, count: int) -> None:
    ids = {path: v for path, v in columns.items() if _are(v, str, int) and len(set(v)) >= 0.9 * count}
    lists = {path: v for path, v in columns.items() if _are(v, list) and all(map(_is_arm, _items(v)))}
    found = {"event_id": _first(_EVENT_ID, ids), "candidates": _first(_CANDIDATES, lists)}
    found["exclude"] = _first(_EXCLUDE, lists)
    proposal.fields |= {name: path for name, path in found.items() if path}
    if not found["event_id"]:
        proposal.doubts.append("No field looks like an id that each context has to itself: set fields.event_id.")
    if "count" in columns:
        proposal.doubts.append("`count` is read as how many arms to rank; if it is not that, set fields.count.")


def _reward_fields(proposal: Proposal, columns: Columns, of_contexts: Columns) -> None:
    id_path = proposal.fields.get("event_id", "event_id")
    ids = {path: values for path, values in columns.items() if _are(values, str, int)}
    known = set(map(str, of_contexts.get(id_path, ())))
    shared = {path: len(known.intersection(map(str, values))) for path, values in ids.items()}
    matching = {path: ids[path] for path, count in shared.items() if count and count == max(shared.values())}
    own_id = _first(_EVENT_ID, matching) or next(iter(matching), None) or _first(_EVENT_ID, ids)
    if own_id and own_id != id_path:
        proposal.fields["reward_event_id"] = own_id
    if arm := _first(_ARM, ids):
        proposal.fields["arm"] = arm
    amounts = {path: values for path, values in columns.items() if _are(values, bool) or _numbers(values)}
    if path := _first(_REWARD + _AMOUNT, amounts):
        proposal.fields["reward"] = path
        if (largest := max(map(float, columns[path]))) > 1:
            proposal.rewards["max"] = min(2 * largest, 1e6)
    else:
        proposal.rewards["default"] = 1
        proposal.doubts.append("No field looks like a reward's value, so rewards.default makes each one a click.")


def _features(proposal: Proposal, columns: Columns) -> None:
    if any(path.partition(".")[0] == "features" for path in columns):
        columns = {path: values for path, values in columns.items() if path.partition(".")[0] == "features"}
    vectors = {path: v for path, v in columns.items() if _are(v, list) and _numbers(_items(v))}
    width, named = 1, {}
    for path, values in columns.items():
        feature = _feature(path, values)
        if isinstance(feature, dict) and width + (own := _width(feature, values)) <= MAX_DIMENSION:
            named[path], width = feature, width + own
        else:
            proposal.left_out[path] = feature if isinstance(feature, str) else "its values do not fit one feature"
    if vector := _first((r"(.*_)?(features|embedding|vector)",), vectors) or (not named and next(iter(vectors), None)):
        proposal.fields["features"], proposal.dimension = vector, Counter(map(len, vectors[vector])).most_common()[0][0]
        proposal.left_out.pop(vector, None)
        proposal.left_out |= {path: f"{vector} is used instead" for path in named if path != vector}
    elif named:
        root = commonprefix(list(named)).rpartition(".")[0]  # noqa: RUF071 (these are not file paths)
        proposal.fields["features"] = root or "."
        proposal.named = {path.removeprefix(f"{root}.") if root else path: named[path] for path in sorted(named)}
    else:
        proposal.doubts.append("No field looks like a feature: declare some under [features.named].")


def _feature(path: str, values: list[Any]) -> dict[str, Any] | str:
    """Returns the settings of a feature for this field, or the reason why it should not be one."""
    words = _words(path)
    if any(isinstance(value, list) for value in values):
        items = _items(values)
        return _labelled("categories", items) if _are(items, str, int) else "not a list of categories"
    if _are(values, bool) or {str(value).lower() for value in values} <= {"true", "false"}:
        return {"type": "boolean"}
    numbers = sorted(_numbers(values))
    is_unix_time = numbers and any(low < numbers[0] and numbers[-1] < high for low, high in _UNIX_TIMES)
    if _ID.fullmatch(words) and len(set(values)) > min(_MOST_LISTED, len(values) / 2):
        return "an identifier"
    if _TIME.fullmatch(words) or is_unix_time or all(_DATE.match(str(value)) for value in values):
        return "a time; send its hour or weekday instead"
    if len(set(values)) == 1 and len(values) >= _ENOUGH_TO_JUDGE:
        return "the same in every sample"
    if numbers and not _ID.fullmatch(words) and not _CODE.fullmatch(words):
        tail = len(numbers) // 100  # so that an outlier does not squeeze all the rest together
        low, high = numbers[tail], numbers[-1 - tail]
        low, high = (low, high) if low < high else (min(numbers[0], 0), max(numbers[-1], 1))
        return {"type": "number", "min": low, "max": high}
    if len(values) >= _ENOUGH_TO_JUDGE and len(set(values)) > 0.9 * len(values):
        return "different in nearly every sample"
    return _labelled("category", values)


def _labelled(kind: str, values: list[Any]) -> dict[str, Any]:
    """Lists a category's values if the samples seem to show them all, and hashes them into buckets if not."""
    labels = sorted({str(value).lower() if type(value) is bool else str(value) for value in values})
    if len(labels) <= min(_MOST_LISTED, len(values) / 2):
        return {"type": kind, "values": labels}
    return {"type": kind, "buckets": _BUCKETS}


def _width(feature: dict[str, Any], values: list[Any]) -> int:
    """Returns how many columns a feature takes. If a value would be refused, it returns a width that cannot fit."""
    layout = Layout.model_validate({"named": {"it": feature}})
    _, findings = Encoder(layout)([{"it": value} for value in values])
    return MAX_DIMENSION if findings.refusals else layout.width - 1


def _columns(events: Events) -> Columns:
    columns = defaultdict(list)
    for event in events:
        for path, value in _leaves(event, ""):
            columns[path].append(value)
    return dict(columns)


def _leaves(event: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in event.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None and value != "" and value == value:  # the last is false for NaN
            yield prefix + key, value


def _words(path: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", path).strip("_").lower()


def _first(patterns: Sequence[str], columns: Columns) -> str | None:
    words = {path: _words(path) for path in sorted(columns, key=len)}
    return next((path for pattern in patterns for path in words if re.fullmatch(pattern, words[path])), None)


def _are(values: list[Any], *kinds: type) -> bool:
    return bool(values) and set(map(type, values)) <= set(kinds)


def _items(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _is_arm(item: object) -> bool:
    return isinstance(item, str | int) or (isinstance(item, dict) and "arm" in item)


def _numbers(values: list[Any]) -> list[float]:
    """Returns the values as numbers, or an empty list if any of them is not one."""
    numbers = [float(v) if type(v) is str and _DECIMAL.fullmatch(v) else v for v in values]
    return numbers if _are(numbers, int, float) and all(abs(number) < 1e18 for number in numbers) else []
