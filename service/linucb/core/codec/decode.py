"""Decodes the JSON of input records into events, and says why it refuses a record."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypedDict, TypeVar

import msgspec

from linucb.core.codec.checks import decoding_refusal
from linucb.core.codec.envelope import json_in, unwrapped
from linucb.core.codec.protocol import Values
from linucb.errors import Refusal, quoted
from linucb.events import Arm, Context, Id, Reward
from linucb.limits import MAX_ID_LENGTH, MAX_INPUT_BYTES
from linucb.settings.layout import ABSENT, at_path

_MAX_ANSWERED_BYTES = 4 * MAX_INPUT_BYTES  # finding a refused record's id means reading all of it
_UNREADABLE = (ValueError, RecursionError)


class Heading(msgspec.Struct, gc=False):
    """The fields of a context that load shedding needs."""

    event_id: Id
    deadline_ms: float | None = None


Event = TypeVar("Event", Context, Reward, Arm, Heading)


class Reader(Generic[Event]):
    """Decodes one kind of event. `paths` says where its fields are, and `defaults` fills in the absent ones."""

    def __init__(
        self, kind: type[Event], paths: Mapping[str, str], defaults: Mapping[str, Any], unread: Collection[str] = ()
    ) -> None:
        self._kind: type[Event] = kind
        self._paths = {name: paths.get(name, name) for name in kind.__struct_fields__ if name not in unread}
        self._defaults = defaults
        self._objects = _decoder_of_objects(self._paths.values())
        is_plain = not defaults and all(name == path for name, path in self._paths.items())
        hidden = [(name, None, msgspec.field(default=None, name=f"(unread) {name}")) for name in unread]
        without = msgspec.defstruct(kind.__name__, hidden, bases=(kind,)) if hidden else kind
        plain = msgspec.json.Decoder(without, strict=False).decode
        self._decode: Callable[[bytes], Event] = plain if is_plain else self._decode_mapped

    def read(self, values: Values) -> tuple[list[Event], dict[int, Refusal]]:
        """Returns the valid events in order, and a refusal under the index of each other value."""
        events, refusals, decode = [], {}, self._decode
        is_checked = self._kind is not Heading  # a context that is not shed is checked when it is decoded whole
        for index, value in enumerate(values):
            try:
                events.append(decode(json_in(value, is_checked)))
            except _UNREADABLE as error:
                refusals[index] = decoding_refusal(error, self._paths)
        return events, refusals

    def id_in(self, value: bytes | None) -> str | None:
        """Returns the event id of a refused record, if it can be read."""
        if not value or len(value) > _MAX_ANSWERED_BYTES:
            return None
        try:
            # Unlike msgspec, json reads the NaN and Infinity that Python's own producers write.
            event = json.loads(unwrapped(value))
            event_id = str(msgspec.convert(at_path(event, self._paths["event_id"]), Id, strict=False))
            event_id.encode()
        except _UNREADABLE:
            return None
        return event_id if len(event_id) <= MAX_ID_LENGTH else None

    def _decode_mapped(self, value: bytes) -> Event:
        event, fields = self._objects.decode(value), dict(self._defaults)
        for name, path in self._paths.items():
            if path in event:
                fields[name] = event[path]
            elif "." in path and (found := event if path == "." else at_path(event, path)) is not ABSENT:
                fields[name] = found
        return msgspec.convert(fields, self._kind, strict=False)


def _decoder_of_objects(paths: Collection[str]) -> "msgspec.json.Decoder[dict[str, Any]]":
    """Returns a decoder that reads only the top-level keys that the paths need, and skips all others."""
    keys = dict.fromkeys([*paths, *(path.partition(".")[0] for path in paths)], Any)
    return msgspec.json.Decoder(dict if "." in paths else TypedDict("Event", keys, total=False))  # type: ignore[operator]


_ARMS = Reader(Arm, {}, {})


def read_arm(key: bytes | None, value: bytes | None) -> Arm:
    """Decodes a record of the arms topic, or raises Refusal. The topic is compacted, so the key must be the id."""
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
