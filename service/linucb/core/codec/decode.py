"""Decodes the JSON of input records into events, and says why it refuses a record."""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any, Generic, TypedDict, TypeVar

import msgspec

from linucb.core.codec.checks import decoding_refusal
from linucb.core.codec.envelope import (
    MAX_SEARCHED_BYTES,
    all_unwrapped,
    are_within_limits,
    is_from_a_registry,
    json_in,
    unwrapped,
)
from linucb.core.codec.paths import UNREADABLE, Columns, Field, is_key, try_each
from linucb.core.codec.protocol import Values
from linucb.errors import Refusal
from linucb.events import Id
from linucb.limits import MAX_ID_LENGTH
from linucb.settings.layout import ABSENT, at_path

_NEEDS_A_REGISTRY = (
    "the record has a schema registry's prefix and is not JSON; "
    "for Avro or Protobuf contexts and rewards, set url under [schema_registry]"
)
_MAY_BE_AN_EMPTY_LIST = ("candidates", "features")  # no candidates are not the same as any arm


class Heading(msgspec.Struct, gc=False):
    """The fields of a context that load shedding needs."""

    event_id: Id
    deadline_ms: float | None = None


Event = TypeVar("Event", bound=msgspec.Struct)
_Decoder = Callable[[Values], tuple[list[Any], Collection[int]]]  # an event for each record, and those that failed


class Reader(Generic[Event]):
    """Decodes one kind of event. `paths` says where its fields are, and `defaults` fills in the absent ones.

    Compiled types read the usual records. Any other is read again as an object, and is either mended or refused.
    """

    def __init__(
        self, kind: type[Event], paths: Mapping[str, str], defaults: Mapping[str, Any], unread: Collection[str] = ()
    ) -> None:
        self._kind, self._defaults = kind, defaults
        fields = {
            each.name: Field(paths.get(each.name, each.name), each.type, defaults.get(each.name, each.default))
            for each in msgspec.structs.fields(kind)
        }
        self._paths = {name: field.path for name, field in fields.items() if name not in unread}
        self._required = {name for name, field in fields.items() if field.default is msgspec.NODEFAULT}
        self._objects = _decoder_of_objects(self._paths.values())
        is_flat = all(map(is_key, self._paths.values())) and len(set(self._paths.values())) == len(self._paths)
        self._compiled = (_flat_decoder if is_flat else _nested_decoder)(kind, fields, unread)

    def read(self, values: Values) -> tuple[list[Event], dict[int, Refusal]]:
        """Returns the valid events in order, and a refusal under the index of each other value."""
        is_checked = self._kind is not Heading  # a context that is not shed is checked when it is decoded whole
        if is_checked and not are_within_limits(values):
            events, failed = self._compiled(try_each(json_in, values, b"")[0])
        else:
            events, failed = self._compiled(all_unwrapped(values))
        refusals = {}
        for index in sorted(failed):
            try:
                events[index] = self._from_object(self._objects.decode(json_in(values[index], is_checked)))
            except UNREADABLE as error:
                refusals[index] = record_refusal(values[index], error, self._paths)
        return [event for index, event in enumerate(events) if index not in refusals] if refusals else events, refusals

    def id_in(self, value: bytes | None) -> str | None:
        """Returns the event id of a refused record, if it can be read."""
        if not value or len(value) > MAX_SEARCHED_BYTES:
            return None
        try:
            # Unlike msgspec, json reads the NaN and Infinity that Python's own producers write.
            event = json.loads(unwrapped(value))
            event_id = str(msgspec.convert(at_path(event, self._paths["event_id"]), Id, strict=False))
            event_id.encode()
        except UNREADABLE:
            return None
        return event_id if len(event_id) <= MAX_ID_LENGTH else None

    def _from_object(self, record: dict[str, Any]) -> Event:
        fields = dict(self._defaults)
        for name, path in self._paths.items():
            value = record if path == "." else at_path(record, path)
            if value is not ABSENT and (name in self._required or not _is_unset(name, value)):
                fields[name] = value
        if isinstance(text := fields.get("features"), str):
            with suppress(*UNREADABLE):  # other text is refused below, for its type
                fields["features"] = msgspec.json.decode(json_in(text.encode()))
        return msgspec.convert(fields, self._kind, strict=False)


def record_refusal(value: bytes | None, error: Exception, paths: Mapping[str, str]) -> Refusal:
    """Explains why a record could not be decoded."""
    refusal = decoding_refusal(error, paths)
    is_binary = refusal.code == "invalid_json" and is_from_a_registry(value)
    return Refusal("invalid_json", _NEEDS_A_REGISTRY) if is_binary else refusal


def _is_unset(name: str, value: Any) -> bool:
    """Returns whether a value is what Go, PHP or Protobuf write for a field that was not set."""
    return bool(value == "" or (value == [] and name not in _MAY_BE_AN_EMPTY_LIST))


def _flat_decoder(kind: type[msgspec.Struct], fields: Mapping[str, Field], unread: Collection[str]) -> _Decoder:
    """Returns a decoder for fields that are all at the top level. It parses straight into the event or a subclass."""
    changed = []
    for declared in msgspec.structs.fields(kind):
        key, _, default = fields[name := declared.name]
        key = f"(unread) {name}" if name in unread else key
        if key != name or default is not declared.default:
            changed.append((name, declared.type, msgspec.field(default=default, name=key)))
    renamed = msgspec.defstruct(kind.__name__, changed, bases=(kind,)) if changed else kind
    decode = msgspec.json.Decoder(renamed, strict=False).decode
    return lambda texts: try_each(decode, texts, None)  # type: ignore[arg-type]


def _nested_decoder(kind: type[msgspec.Struct], fields: Mapping[str, Field], unread: Collection[str]) -> _Decoder:
    """Returns a decoder that reads a column for each field, and builds the events from the columns."""
    read = {name: field for name, field in fields.items() if name not in unread}
    required = [name for name, field in read.items() if field.default is msgspec.NODEFAULT]
    blank = {name: field._replace(default=ABSENT) if name in required else field for name, field in read.items()}
    columns_of = Columns(list(blank.values()), strict=False)

    def decode(texts: Values) -> tuple[list[Any], set[int]]:
        found, failed = columns_of(texts)
        columns = dict(zip(read, found, strict=True))
        for name in required:
            if ABSENT in columns[name]:
                failed.update(row for row, value in enumerate(columns[name]) if value is ABSENT)
        return list(map(kind, *(columns.get(name, repeat(field.default)) for name, field in fields.items()))), failed

    return decode


def _decoder_of_objects(paths: Collection[str]) -> "msgspec.json.Decoder[dict[str, Any]]":
    """Returns a decoder that reads only the top-level keys that the paths need, and skips all others."""
    keys = dict.fromkeys([*paths, *(path.partition(".")[0] for path in paths)], Any)
    return msgspec.json.Decoder(dict if "." in paths else TypedDict("Event", keys, total=False))  # type: ignore[operator]
