"""Decodes the records of a topic into rewards: one for each record, or as `[[rewards.events]]` describes them."""

from collections.abc import Mapping, Sequence
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np

from linucb.bandit.arrays import strings
from linucb.bandit.requests import overlong
from linucb.core.codec.checks import decoding_refusal, is_allowed_reward, reward_refusal
from linucb.core.codec.decode import Reader, record_refusal
from linucb.core.codec.envelope import json_in
from linucb.core.codec.filter import ANY_VALUE, Filter
from linucb.core.codec.paths import UNREADABLE, try_each
from linucb.core.codec.protocol import Rewards, Values
from linucb.errors import Refusal, quoted
from linucb.events import Id, Reward, event_ids_of
from linucb.limits import MAX_LIST_ITEMS
from linucb.settings.layout import ABSENT, at_path
from linucb.settings.rules import Rules
from linucb.settings.streams import RECORD, RewardEvent

_NOT_GIVEN = (ABSENT, None, "")


class _Tracked(msgspec.Struct, gc=False):
    """A tracked event or one of its items. Without an id, it did not follow from a recommendation."""

    event_id: Id | None = None
    reward: float | bool | None = None
    arm: Id | None = None
    fallback: None = None


class _Bare(Reward, forbid_unknown_fields=True):
    """A reward with no other fields, as the clients write it. No tracked event looks like this."""


_decode_bare = msgspec.json.Decoder(_Bare, strict=False).decode


class PlainRewards:
    """Reads a topic on which every record is one reward."""

    def __init__(self, rules: Rules) -> None:
        fields, default = rules.fields, rules.rewards.default
        mapped = () if rules.rewards.events else Reward.__struct_fields__
        self._paths = {name: fields.path_of(name, is_reward=True) for name in mapped}
        self._reader = Reader(Reward, self._paths, {} if default is None else {"reward": default})
        self._most = rules.rewards.max

    def __call__(self, values: Values) -> Rewards:
        return self.among(values, range(len(values)))

    def among(self, values: Values, inputs: Sequence[int]) -> Rewards:
        rewards, read, refusals = _read(self._reader, values, inputs)
        return _checked(rewards, read, refusals, self._paths, self._most)


class TrackedRewards:
    """Reads a topic that holds events of many types. A record gives the rewards of every type that it matches."""

    def __init__(self, rules: Rules, events: Sequence[RewardEvent], *, takes_plain: bool) -> None:
        self._filter = Filter([event.when for event in events] + [{"reward": ANY_VALUE}] * takes_plain)
        self._types = [_EventType(event, rules) for event in events]
        self._plain = PlainRewards(rules) if takes_plain else None

    def __call__(self, values: Values) -> Rewards:
        matches, parts = self._filter(values), []
        if self._plain and (bare := _bare_among(values, matches.pop())):
            parts.append(self._plain.among(values, sorted(bare)))
            matches = [[index for index in inputs if index not in bare] for inputs in matches]
        parts += [each.among(values, inputs) for each, inputs in zip(self._types, matches, strict=True)]
        event_ids, arms, amounts, is_fallback, inputs = map(np.concatenate, zip(*(p[:5] for p in parts), strict=True))
        refusals = dict(chain.from_iterable(part.refusals.items() for part in reversed(parts)))
        skipped = len(values) - len(refusals.keys() | inputs.tolist())
        return Rewards(event_ids, arms, amounts, is_fallback, inputs, refusals, skipped)


class _EventType:
    """Reads the rewards in the records that meet one event's `when`."""

    def __init__(self, event: RewardEvent, rules: Rules) -> None:
        self._each, self._most = event.each, rules.rewards.max
        self._paths, self._default = {"event_id": event.event_id, "arm": event.arm}, rules.rewards.default
        if isinstance(event.value, str):
            self._paths["reward"] = event.value
        else:
            self._default = event.value
        # Without its arm, any product in a basket would be credited to the one that was recommended.
        self._needs_arm = "arm" in event.model_fields_set
        prefix = f"{event.each}[]." if event.each else ""
        self._names = {
            name: path.removeprefix(RECORD) if path.startswith(RECORD) else (prefix + path).rstrip(".")
            for name, path in self._paths.items()
        }
        if not event.each:
            unread = set(_Tracked.__struct_fields__) - self._paths.keys()
            self._reader = Reader(_Tracked, self._names, {"reward": self._default}, unread)

    def among(self, values: Values, inputs: list[int]) -> Rewards:
        if self._each:
            tracked, inputs, refusals = self._items(self._each, values, inputs)
        else:
            tracked, inputs, refusals = _read(self._reader, values, inputs)
            has_id = [each.event_id is not None for each in tracked]
            tracked, inputs = list(compress(tracked, has_id)), list(compress(inputs, has_id))
        return _checked(tracked, inputs, refusals, self._names, self._most)

    def _items(self, path: str, values: Values, inputs: list[int]) -> tuple[list[Any], list[int], dict[int, Refusal]]:
        """Returns the good items, and the index of the record of each. A bad item costs no other one its reward."""
        tracked, sources, refusals = [], [], dict[int, Refusal]()
        for index in inputs:
            try:
                record = msgspec.json.decode(json_in(values[index]))
                items = _list_at(record, path)
            except UNREADABLE as error:
                refusals[index] = record_refusal(values[index], error, {})
                continue
            for item in items:
                try:
                    if each := self._item(record, item):
                        tracked.append(each)
                        sources.append(index)
                except UNREADABLE as error:
                    refusals.setdefault(index, decoding_refusal(error, self._names))
        return tracked, sources, refusals

    def _item(self, record: Any, item: Any) -> _Tracked | None:
        fields = {"reward": self._default}
        for name, path in self._paths.items():
            if path.startswith(RECORD):
                value = at_path(record, path.removeprefix(RECORD))
            else:
                value = item if path == "." else at_path(item, path)
            if value not in _NOT_GIVEN:
                fields[name] = value
        if "event_id" not in fields:
            return None
        if self._needs_arm and "arm" not in fields:
            raise Refusal("invalid_field", f"{self._names['arm']} is missing")
        return msgspec.convert(fields, _Tracked, strict=False)


def _list_at(record: Any, path: str) -> list[Any]:
    items = record if path == "." else at_path(record, path.removeprefix(RECORD))
    if items in _NOT_GIVEN:
        return []
    if not isinstance(items, list):
        raise Refusal("invalid_field", f"{path} is {quoted(items)}; expected a list")
    if len(items) > MAX_LIST_ITEMS:
        raise Refusal("too_large", f"{path} has {len(items):,} items; the limit is {MAX_LIST_ITEMS:,}")
    return items


def _bare_among(values: Values, inputs: list[int]) -> set[int]:
    decoded, _ = try_each(_decode_bare, [values[index] or b"" for index in inputs], None)
    return set(compress(inputs, decoded))


def _read(reader: Reader[Any], values: Values, inputs: Sequence[int]) -> tuple[list[Any], Any, dict[int, Refusal]]:
    """Reads some of the records. Returns the events, the index of each, and the refusals by index."""
    events, refusals = reader.read(values if len(inputs) == len(values) else [values[index] for index in inputs])
    read = [index for nth, index in enumerate(inputs) if nth not in refusals] if refusals else inputs
    return events, read, {inputs[nth]: refusal for nth, refusal in refusals.items()}


def _checked(
    rewards: list[Any], inputs: Sequence[int], refusals: dict[int, Refusal], paths: Mapping[str, str], most: float
) -> Rewards:
    """Returns the allowed rewards in columns, and adds the records of the others to `refusals`."""
    amounts = np.array([reward.reward for reward in rewards], np.float64)
    allowed = is_allowed_reward(amounts, most)
    for nth in (~allowed).nonzero()[0].tolist():
        refusals.setdefault(inputs[nth], reward_refusal(paths.get("reward", "reward"), rewards[nth].reward, most))
    event_ids = event_ids_of(rewards)
    for nth, refusal in overlong(paths.get("event_id", "event_id"), event_ids).items():
        allowed[nth], refusals[inputs[nth]] = False, refusal
    arms = [None if reward.arm is None else str(reward.arm) for reward in rewards]
    is_fallback = np.array([each.fallback is True and each.arm is None for each in rewards], bool) & (amounts == -1)
    columns = strings(event_ids), strings(arms), amounts, is_fallback, np.fromiter(inputs, np.int64, len(inputs))
    return Rewards._make((*(column[allowed] for column in columns), refusals, 0))
