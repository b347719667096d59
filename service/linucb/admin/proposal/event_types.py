"""Sorts sample events into their types, and finds the type that asks for recommendations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from linucb.admin.proposal.columns import (
    EVENT_ID,
    USER_ID,
    Columns,
    Events,
    Names,
    columns_of,
    leaves_of,
    likeliest,
    named_like,
    of_type,
    only_items_of,
)
from linucb.errors import Refusal


def _containing(*words: str) -> Names:
    return (rf"(.*_)?({'|'.join(words)})(_.*)?",)


CLICK = _containing(
    "click(ed|s)?|tap(ped|s)?|select(ed)?|add_to|added|play(ed)?|liked?|convert(ed)?|conversions?|rewards?"
)
PURCHASE = _containing("purchase[ds]?|orders?|transactions?|bought")
# A "Product Viewed" is left out, since it is a visit to the product's own page.
SEEN = _containing(
    "impressions?|seen|shown|viewable|(list|promotion|recommendations?)_viewed|view_(item_list|promotion)"
)
NO_REWARD = _containing(
    "refund(ed|s)?|cancel(l?ed)?|removed?|dismiss(ed)?|fail(ed)?|updated|shipped|delivered|returned|payment_info"
)
REWARD = (r"(.*_)?reward", r"(.*_)?(clicked|click|converted)")

_ASKING = _containing("request(ed|s)?|(page|screen)_?view(ed|s)?")
_TYPE = tuple(
    rf"((meta|metadata|headers?)_)?({name})" for name in ("event_name|event_type", "event|action", "type|kind")
)
_MOST_TYPES = 200
_CHANGE_KEYS = ("after", "source", "op")  # of Debezium's envelope


class Source(NamedTuple):
    """The samples of one topic, or of a file if `topic` is None."""

    topic: str | None
    events: Events
    holds_rewards: bool = False  # the user said so
    unreadable: Sequence[Refusal] = ()  # of the records that gave no event


@dataclass(eq=False)
class EventType:
    """Samples of one kind. `when` picks them out of their source, and is empty if no field can or needs to."""

    source: Source
    when: dict[str, str]
    events: Events
    row: str = ""  # how the paths into the new row start, if these are change events

    @property
    def name(self) -> str:
        label = "" if self.row else " ".join(self.when.values())
        return label or self.source.topic or ""

    @cached_property
    def columns(self) -> Columns:
        """The payload, which is the new row of a change event, and otherwise all but the type."""
        columns = {path: values for path, values in columns_of(self.events).items() if path not in self.when}
        return {path: values for path, values in columns.items() if path.startswith(self.row)}

    @cached_property
    def ids(self) -> dict[str, set[str]]:
        """The values of each field that could name an event, which a user's id never does."""
        columns = of_type(self.columns | only_items_of(self.columns), str, int)
        users = named_like(USER_ID, columns)
        return {path: set(map(str, values)) for path, values in columns.items() if path not in users}

    @cached_property
    def own_ids(self) -> list[str]:
        """The fields that are named like an id and differ in nearly every sample, the likeliest first."""
        return [path for path in named_like(EVENT_ID, self.ids) if len(self.ids[path]) >= 0.9 * len(self.events)]

    def is_named_like(self, *kinds: Names) -> bool:
        return any(likeliest(names, [self.name]) for names in kinds)

    @property
    def seems_feedback(self) -> bool:
        return (
            self.source.holds_rewards
            or self.is_named_like(CLICK, PURCHASE, SEEN)
            or bool(likeliest(REWARD, self.columns))
        )

    def reference_to(self, ids: set[str]) -> tuple[int, str | None]:
        """Returns how many of `ids` these events name, and in which field."""
        shared = {path: len(ids & values) for path, values in self.ids.items()}
        most = max(shared.values(), default=0)
        paths = [path for path, count in shared.items() if count == most > 0]
        return most, likeliest(EVENT_ID, paths) or next(iter(paths), None)


def types_in(source: Source) -> list[EventType]:
    """Splits a source by its field for the event's type, or else into events with and without a reward."""
    columns = columns_of(source.events)
    for envelope in ("", "payload."):
        if all(any(path.startswith(envelope + key) for path in columns) for key in _CHANGE_KEYS):
            inserts = [event for event in source.events if (f"{envelope}op", "c") in leaves_of(event)]
            return [EventType(source, {f"{envelope}op": "c"}, inserts or source.events, f"{envelope}after.")]
    labels = {path: values for path, values in of_type(columns, str).items() if len(set(values)) <= _MOST_TYPES}
    by_type = _grouped(source.events, named_like(_TYPE, labels))
    types = [EventType(source, _shortest_filter(key, list(by_type)), events) for key, events in by_type.items()]
    # A field called `type` can also be a feature, whose values then say nothing about what happened.
    if any(each.is_named_like(CLICK, PURCHASE, SEEN) for each in types) or _is_tracking(columns):
        return types
    by_role = defaultdict(list)
    for event in source.events:
        by_role[not source.holds_rewards and bool(likeliest(REWARD, dict(leaves_of(event))))].append(event)
    return [EventType(source, {}, events) for events in by_role.values()]


def find_contexts(types: Sequence[EventType]) -> tuple[EventType, str | None]:
    """Returns the type that the others refer to most, and the path of the id by which they do."""

    def best_id(asking: EventType) -> tuple[int, str | None]:
        others = [each for each in types if each is not asking]
        counts = {path: sum(each.reference_to(asking.ids[path])[0] for each in others) for path in asking.own_ids}
        path = max(counts, key=counts.__getitem__, default=None)
        return counts.get(path or "", 0), path

    ids = {each: best_id(each) for each in types}
    asking = max(
        types,
        key=lambda each: (not each.seems_feedback, ids[each][0] > 0, each.is_named_like(_ASKING), len(each.events)),
    )
    return asking, ids[asking][1]


def also_named(types: Sequence[EventType], contexts: EventType, id_path: str | None) -> list[EventType]:
    """Returns the other types whose ids the feedback names, such as an app's screens beside a site's pages."""
    feedback = [each for each in types if each.seems_feedback]
    return [
        other
        for other in types
        if other is not contexts and not other.seems_feedback and id_path and id_path in other.own_ids
        if any(each.reference_to(other.ids[id_path] - contexts.ids[id_path])[0] for each in feedback)
    ]


def _is_tracking(columns: Columns) -> bool:
    return bool(likeliest((r"event|event_name|event_type|message_id",), columns))


def _grouped(events: Events, paths: list[str]) -> dict[tuple[tuple[str, str], ...], list[Mapping[str, Any]]]:
    by_type = defaultdict(list)
    for event in events:
        leaves = dict(leaves_of(event))
        by_type[tuple((path, leaves[path]) for path in paths if path in leaves)].append(event)
    return by_type


def _shortest_filter(key: tuple[tuple[str, str], ...], keys: list[tuple[tuple[str, str], ...]]) -> dict[str, str]:
    """Returns one field of a type's key that no other type shares, or else the whole key."""
    return next((dict([pair]) for pair in key if sum(pair in other for other in keys) == 1), dict(key))
