"""From the bytes of input records to events, or to the reason why a record is not one."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from linucb.bandit.layout import ABSENT, at_path
from linucb.bandit.refusal import MAX_ID_LENGTH, Refusal, quoted
from linucb.loop.events import Arm, Context, Id, Reward
from linucb.loop.rules import Fields, Rewards

MAX_RECORD_BYTES = 2**20
_REGISTRY_PREFIX_BYTES = 5
_UNREADABLE = (ValueError, RecursionError)

Event = TypeVar("Event", Context, Reward, Arm)


class Reader(Generic[Event]):
    def __init__(self, kind: type[Event], paths: Mapping[str, str], defaults: Mapping[str, Any]) -> None:
        """`paths` says where fields are kept, and `defaults` what stands in for absent ones."""
        self._kind: type[Event] = kind
        self._paths = {name: paths.get(name, name) for name in kind.__struct_fields__}
        self._defaults = defaults
        is_plain = not defaults and all(name == path for name, path in self._paths.items())
        plain = msgspec.json.Decoder(kind, strict=False).decode
        self._decode: Callable[[bytes], Event] = plain if is_plain else self._decode_mapped

    def read(self, values: Sequence[bytes | None]) -> tuple[list[Event], dict[int, Refusal]]:
        """The events among `values`, in order, and the refusals by index."""
        events, refusals, decode = [], {}, self._decode
        for index, value in enumerate(values):
            if not value or len(value) > MAX_RECORD_BYTES:
                refusals[index] = _wrong_size(value)
                continue
            try:
                events.append(decode(value if value[0] else value[_REGISTRY_PREFIX_BYTES:]))
            except _UNREADABLE as error:
                refusals[index] = self._refusal(error)
        return events, refusals

    def id_in(self, value: bytes | None) -> str | None:
        """The event id of a refused record, if it has one that can be read."""
        if not value:
            return None
        try:
            # Unlike msgspec, json reads the NaN and Infinity that Python's own producers write.
            event = json.loads(value if value[0] else value[_REGISTRY_PREFIX_BYTES:])
            event_id = str(msgspec.convert(at_path(event, self._paths["event_id"]), Id))
            event_id.encode()
        except _UNREADABLE:
            return None
        return event_id if len(event_id) <= MAX_ID_LENGTH else None

    def _decode_mapped(self, value: bytes) -> Event:
        event = msgspec.json.decode(value, type=dict)
        fields = dict(self._defaults)
        for name, path in self._paths.items():
            found = event if path == "." else at_path(event, path)
            if found is not ABSENT:
                fields[name] = found
        return msgspec.convert(fields, self._kind, strict=False)

    def _refusal(self, error: Exception) -> Refusal:
        if isinstance(error, RecursionError):
            return Refusal("too_large", "the record is nested too deeply")
        if not isinstance(error, msgspec.ValidationError):
            return Refusal("invalid_json", f"the record is not UTF-8 JSON: {error}"[:300])
        cause, _, place = str(error).partition(" - at `$.")
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", cause):
            place, cause = f"{place.rstrip('`')}.{missing[1]}".lstrip("."), "is missing"
        name, rest = re.match(r"(\w*)([^`]*)", place).groups()  # type: ignore[union-attr]
        field = f"{self._paths.get(name, name)}{rest}" or "the record"
        message = f"{field} {cause}" if missing else f"{field}: {cause[0].lower()}{cause[1:]}"
        return Refusal("out_of_range" if "out of range" in cause else "invalid_field", message[:300])


def context_reader(fields: Fields) -> Reader[Context]:
    return Reader(Context, fields.model_dump(), {})


def reward_reader(fields: Fields, rewards: Rewards) -> Reader[Reward]:
    paths = {name: fields.path_of(name, is_reward=True) for name in Reward.__struct_fields__}
    return Reader(Reward, paths, {} if rewards.default is None else {"reward": rewards.default})


_ARMS = Reader(Arm, {}, {})


def read_arm(key: bytes | None, value: bytes | None) -> Arm:
    """A record of the arms topic. Its key is the arm's id, since compaction keeps one record for each key."""
    try:
        arm_id = str(msgspec.convert((key or b"").decode(), Id))
    except ValueError:
        raise Refusal("invalid_field", f"the key is {quoted(key)}; it must be the arm's id, in UTF-8") from None
    if value is None:
        return Arm(arm_id, "retired")
    arms, refusals = _ARMS.read([value])
    if refusals:
        raise refusals[0]
    if str(arms[0].arm) != arm_id:
        raise Refusal("invalid_field", f"arm is {quoted(arms[0].arm)}, but the key is {quoted(arm_id)}")
    return Arm(arm_id, arms[0].status, arms[0].features)


def _wrong_size(value: bytes | None) -> Refusal:
    if not value:
        return Refusal("invalid_json", "the record is empty")
    return Refusal("too_large", f"the record has {len(value):,} bytes; the limit is {MAX_RECORD_BYTES:,}")
