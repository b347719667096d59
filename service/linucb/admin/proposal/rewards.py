"""Proposes how rewards are read: by paths under `[fields]`, or by a reward event for each type."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from linucb.admin.proposal.columns import (
    ARM,
    EVENT_ID,
    Columns,
    are,
    columns_of,
    items_of,
    likeliest,
    numbers_in,
    of_type,
)
from linucb.admin.proposal.event_types import CLICK, NO_REWARD, PURCHASE, REWARD, SEEN, EventType
from linucb.admin.proposal.proposal import Proposal
from linucb.settings.streams import RECORD

_AMOUNT = (r"(.*_)?(revenue|amount|value|dwell(_.*)?)",)
_PRICE = (*_AMOUNT, r"(.*_)?(price|total)", r"(.*_)?(revenue|amount|price|total)_(cents|usd|eur|gbp)")
_ARMS = (r"(.*_)?(arm|sku|item|article|product|content|variant)(s|_ids)",)
_REFERENCE = EVENT_ID[:2]


class _Items(NamedTuple):
    """What the rewards of one type are read from: the items of the list at `each`, or else the events themselves."""

    each: str | None
    samples: EventType
    arm: str | None


def propose_rewards(proposal: Proposal, types: Sequence[EventType], contexts: EventType, id_path: str | None) -> None:
    """Paths under `[fields]` do for files with one kind of reward. Topics and typed events get reward events."""
    ids = contexts.ids.get(id_path or "", set())
    others = [kind for kind in types if kind is not contexts]
    is_plain = not contexts.when and not any(kind.when or kind.source.topic for kind in others)
    rewards = [event for kind in others or [contexts] if kind.seems_feedback for event in kind.events]
    if is_plain and rewards:
        _propose_paths(proposal, EventType(contexts.source, {}, rewards), ids, id_path)
    elif contexts.source.topic and not contexts.when and any(kind.source is contexts.source for kind in others):
        proposal.doubts.append(f"No field tells the contexts in {contexts.source.topic} from its other events.")
        _propose_events(proposal, [kind for kind in others if kind.source is not contexts.source], ids)
    else:
        _propose_events(proposal, others, ids)


def _propose_paths(proposal: Proposal, rewards: EventType, ids: set[str], id_path: str | None) -> None:
    fields, columns = proposal.tables["fields"], rewards.columns
    own_id = rewards.reference_to(ids)[1] or likeliest(EVENT_ID, rewards.ids)
    if own_id and own_id != (id_path or "event_id"):
        fields["reward_event_id"] = own_id
    if arm := _arm_in(columns):
        fields["arm"] = arm
    if path := likeliest(REWARD + _AMOUNT, _amounts(columns)):
        fields["reward"] = path
        proposal.allow_rewards_like(numbers_in(columns[path]))
    else:
        proposal.tables["rewards"]["default"] = 1
        proposal.doubts.append("No field looks like a reward's value, so rewards.default makes each one a click.")


def _propose_events(proposal: Proposal, types: Sequence[EventType], ids: set[str]) -> None:
    proposed = {}
    for kind in types:
        if kind.seems_feedback and not kind.is_named_like(NO_REWARD):
            if event := _reward_event(proposal, kind, ids):
                proposed[kind] = event
        elif kind.reference_to(ids)[0]:
            proposal.doubts.append(f"{kind.name!r} names contexts, but does not look like a reward, so it is skipped.")
    proposal.tables["rewards"]["events"] = list(proposed.values())
    if not proposed:
        proposal.doubts.append("The samples hold no reward: set fields.reward yourself, or pass --rewards FILE.")
    elif not all(kind.source.topic for kind in proposed):
        proposal.doubts.append("Name the topics that hold these events, in topics.contexts and in each reward event.")
    if seen := [kind.name for kind, event in proposed.items() if event["value"] == 0]:
        proposal.tables["rewards"]["silence"] = "ignore"
        proposal.doubts.append(f"Only what was reported as seen, by {seen[0]!r}, is learned as a miss.")


def _reward_event(proposal: Proposal, kind: EventType, ids: set[str]) -> dict[str, Any] | None:
    """Returns the settings that read this type as rewards, or None if none of its fields can name a context."""
    each, samples, arm = _items_in(kind)
    places = {"": samples, RECORD: kind} if each else {"": kind}  # by how a path into each starts
    known = [start + path for start, place in places.items() if (path := place.reference_to(ids)[1])]
    id_fields = [start + path for start, place in places.items() for path in place.ids]
    event_id = known[0] if known else likeliest(_REFERENCE, id_fields)
    if not known:
        outcome = f"{event_id} is a guess" if event_id else "it is skipped"
        proposal.doubts.append(f"No sample of {kind.name!r} has the id of a sampled context, so {outcome}.")
    if not event_id:
        return None
    value = _value(kind, samples.columns)
    if isinstance(value, str):
        proposal.allow_rewards_like(numbers_in(samples.columns[value]))
    event = {"topic": kind.source.topic, "when": kind.when, "each": each, "event_id": event_id, "arm": arm}
    return {key: setting for key, setting in event.items() if setting} | {"value": value}


def _items_in(kind: EventType) -> _Items:
    """Looks for a list of objects that each name an arm, then for one arm, and then for a list of arms."""
    lists = {path: items_of(values) for path, values in of_type(kind.columns, list).items()}
    for path, items in of_type(lists, dict).items():
        if arm := _arm_in(columns_of(items)):
            return _Items(path, EventType(kind.source, {}, items), arm)
    arm = _arm_in(kind.columns)
    if not arm and (each := likeliest(_ARMS, of_type(lists, str, int))):
        return _Items(each, EventType(kind.source, {}, []), ".")
    return _Items(None, kind, arm)


def _arm_in(columns: Columns) -> str | None:
    return likeliest(ARM, of_type(columns, str, int))


def _value(kind: EventType, columns: Columns) -> str | int:
    if kind.is_named_like(PURCHASE):
        return likeliest(_PRICE, _amounts(columns)) or 1
    if kind.is_named_like(SEEN) and not kind.is_named_like(CLICK):
        return 0
    return likeliest(REWARD if kind.when else REWARD + _AMOUNT, _amounts(columns)) or 1


def _amounts(columns: Columns) -> list[str]:
    return [path for path, values in columns.items() if are(values, bool) or numbers_in(values)]
