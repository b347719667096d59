"""Proposes how rewards are read: by paths under `[fields]`, or by a reward event for each type."""

from collections.abc import Sequence
from typing import Any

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
from linucb.admin.proposal.event_types import CLICK, PURCHASE, REWARD, SEEN, UNDONE, EventType
from linucb.admin.proposal.proposal import Proposal
from linucb.settings.streams import RECORD

_AMOUNT = (r"(.*_)?(revenue|amount|value|dwell(_.*)?)",)
_PRICE = (*_AMOUNT, r"(.*_)?(price|total)")
_REFERENCE = EVENT_ID[:2]


def propose_rewards(proposal: Proposal, types: Sequence[EventType], contexts: EventType, id_path: str | None) -> None:
    ids = contexts.ids.get(id_path or "", set())
    others = [each for each in types if each is not contexts]
    if not contexts.when and not any(each.when or each.source.topic for each in others):
        events = [event for each in others or [contexts] if each.seems_feedback for event in each.events]
        if events:
            _propose_paths(proposal, EventType(contexts.source, {}, events), ids, id_path)
            return
    proposed = {each: event for each in others if (event := _reward_event(proposal, each, ids))}
    proposal.tables["rewards"]["events"] = list(proposed.values())
    if not proposed:
        proposal.doubts.append("The samples hold no reward: set fields.reward yourself, or pass --rewards FILE.")
    elif not all(each.source.topic for each in proposed):
        proposal.doubts.append("Name the topics that hold these events, in topics.contexts and in each reward event.")
    if seen := [each.name for each, event in proposed.items() if event["value"] == 0]:
        proposal.tables["rewards"]["silence"] = "ignore"
        proposal.doubts.append(f"Only what was reported as seen, by {seen[0]!r}, is learned as a miss.")


def _propose_paths(proposal: Proposal, rewards: EventType, ids: set[str], id_path: str | None) -> None:
    fields, columns = proposal.tables["fields"], rewards.columns
    own_id = rewards.reference_to(ids)[1] or likeliest(EVENT_ID, rewards.ids)
    if own_id and own_id != (id_path or "event_id"):
        fields["reward_event_id"] = own_id
    if arm := likeliest(ARM, of_type(columns, str, int)):
        fields["arm"] = arm
    if path := likeliest(REWARD + _AMOUNT, _amounts(columns)):
        fields["reward"] = path
        proposal.allow_rewards_like(numbers_in(columns[path]))
    else:
        proposal.tables["rewards"]["default"] = 1
        proposal.doubts.append("No field looks like a reward's value, so rewards.default makes each one a click.")


def _reward_event(proposal: Proposal, kind: EventType, ids: set[str]) -> dict[str, Any] | None:
    """Returns the settings that read this type as rewards, or None if it does not seem to be feedback."""
    each, inside = _listed_arms(kind)
    outer = RECORD if each else ""
    paths = EventType(kind.source, {}, inside) if each else kind
    columns = {outer + path: values for path, values in kind.columns.items()} | paths.columns
    event_id = paths.reference_to(ids)[1] or ((found := kind.reference_to(ids)[1]) and outer + found)
    if not kind.seems_feedback or kind.is_named_like(UNDONE):
        if event_id:
            proposal.doubts.append(f"{kind.name!r} names contexts, but does not look like a reward, so it is skipped.")
        return None
    if not event_id:
        event_id = likeliest(_REFERENCE, of_type(columns, str, int))
        outcome = f"{event_id} is a guess" if event_id else "it is skipped"
        proposal.doubts.append(f"No sample of {kind.name!r} has the id of a sampled context, so {outcome}.")
        if not event_id:
            return None
    arm = likeliest(ARM, of_type(paths.columns, str, int))
    value = _value(kind, paths.columns)
    if isinstance(value, str):
        proposal.allow_rewards_like(numbers_in(paths.columns[value]))
    event = {"topic": kind.source.topic, "when": kind.when, "each": each, "event_id": event_id, "arm": arm}
    return {key: setting for key, setting in event.items() if setting} | {"value": value}


def _listed_arms(kind: EventType) -> tuple[str | None, list[dict[str, Any]]]:
    """Returns the path of a list of objects that each name an arm, and all those objects."""
    for path, lists in of_type(kind.columns, list).items():
        items = items_of(lists)
        if are(items, dict) and likeliest(ARM, columns_of(items)):
            return path, items
    return None, []


def _value(kind: EventType, columns: Columns) -> str | int:
    if kind.is_named_like(PURCHASE):
        return likeliest(_PRICE, _amounts(columns)) or 1
    if kind.is_named_like(SEEN) and not kind.is_named_like(CLICK):
        return 0
    return likeliest(REWARD if kind.when else REWARD + _AMOUNT, _amounts(columns)) or 1


def _amounts(columns: Columns) -> list[str]:
    return [path for path, values in columns.items() if are(values, bool) or numbers_in(values)]
