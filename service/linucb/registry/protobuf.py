"""Reads Protobuf records as JSON, with message classes that are built from the registry's descriptors.

Protobuf's own JSON mapping is slow, writes 64-bit integers as text, and leaves out a reward of 0. So messages are
converted here.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import cache, lru_cache
from io import BytesIO
from operator import attrgetter, itemgetter
from typing import Any

import orjson
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from linucb.registry.client import Fetched
from linucb.registry.wanted import WHOLE, Wanted

_Convert = Callable[[Any], Any]


class ProtobufSchema:
    def __init__(self, key: bytes, fetched: Fetched) -> None:
        self._start, self._file = len(key), _file_of(fetched)
        self._message_reader = cache(self._new_message_reader)

    def reader(self, wanted: Wanted) -> Callable[[bytes], bytes]:
        readers: dict[bytes, tuple[_Convert, _Convert]] = {}
        start = self._start

        def read(value: bytes) -> bytes:
            # The key is followed by the place of the message in its file: twice a count, then that many indexes.
            place = value[start : start + 1 + value[start] // 2]
            if not (found := readers.get(place)):
                named = SchemaId("PROTOBUF")
                named.from_bytes(BytesIO(value))
                found = self._message_reader(tuple(named.message_indexes or ()), wanted)
                if max(place) < 0x80:  # or else an index takes several bytes, and `place` is only a part
                    readers[place] = found
            deserialize, convert = found
            return orjson.dumps(convert(deserialize(value)))

        return read

    def _new_message_reader(self, indexes: tuple[int, ...], wanted: Wanted) -> tuple[_Convert, _Convert]:
        if min(indexes) < 0:
            raise IndexError("a message index is negative")
        message = list(self._file.message_types_by_name.values())[indexes[0]]
        for index in indexes[1:]:
            message = message.nested_types[index]
        return ProtobufDeserializer(GetMessageClass(message)), _message_converter(message, wanted)


def _file_of(fetched: Fetched) -> Any:
    """Returns the schema's file descriptor. Each has a pool of its own, since versions share their names."""
    pool, added = descriptor_pool.DescriptorPool(), dict[str, Any]()
    schemas = [fetched.schema, *(each.schema for each in fetched.references.values())]
    references: list[Any] = [reference for schema in reversed(schemas) for reference in schema.references or ()]
    texts = {each.name: fetched.get_version(each.subject, each.version).schema.schema_str for each in references}
    texts["default"] = fetched.schema.schema_str
    if "{" in (texts["default"] or ""):
        raise ValueError("the registry gives Protobuf schemas as text, and must support format=serialized")

    def add(name: str) -> Any:
        if name not in added:
            # Google's and Confluent's own files are not registered. Importing the deserializer has loaded them.
            text = texts.get(name)
            data = (
                b64decode(text, validate=True) if text else descriptor_pool.Default().FindFileByName(name).serialized_pb
            )
            file = FileDescriptorProto.FromString(data)
            file.name = name
            for dependency in file.dependency:
                add(dependency)
            added[name] = pool.AddSerializedFile(file.SerializeToString())
        return added[name]

    return add("default")


@lru_cache(4096)
def _message_converter(message: Descriptor, wanted: Wanted) -> _Convert:
    """A field that is not set is left out, except that a plain number, boolean or enum then has its zero."""
    if message.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[message.full_name]
    if message.file.name == "google/protobuf/wrappers.proto":
        unwrap = _value_converter(message.fields[0], WHOLE)
        return (lambda wrapper: unwrap(wrapper.value)) if unwrap else attrgetter("value")
    fields = [field for field in message.fields if wanted.has(field.name)]
    steps = {field: (field.name, _field_converter(field, wanted.inside(field.name))) for field in fields}
    zeros = {
        name: to_json(field.default_value) if to_json else field.default_value
        for field, (name, to_json) in steps.items()
        if not (field.has_presence or field.is_repeated or field.cpp_type == field.CPPTYPE_STRING)
        and name not in wanted.nonzero
    }

    def convert(value: Any) -> dict[str, Any]:
        found = zeros.copy()
        for field, content in value.ListFields():
            if step := steps.get(field):
                name, to_json = step
                found[name] = to_json(content) if to_json else content
        return found

    return convert


def _field_converter(field: FieldDescriptor, wanted: Wanted) -> _Convert | None:
    """Returns None if the field's content is JSON as it is."""
    if not field.is_repeated:
        return _value_converter(field, wanted)
    if field.message_type and field.message_type.GetOptions().map_entry:
        key, value = field.message_type.fields
        text: _Convert = str if key.type == key.TYPE_STRING else lambda name: str(name).lower()
        entry = _value_converter(value, WHOLE) or (lambda content: content)
        return lambda entries: {text(name): entry(entries[name]) for name in entries}
    item = _value_converter(field, WHOLE)
    return (lambda items: list(map(item, items))) if item else itemgetter(slice(None))


def _value_converter(field: FieldDescriptor, wanted: Wanted) -> _Convert | None:
    if message := field.message_type:
        # It is looked up only when it is used, because a message may contain its own type.
        return lambda content: _message_converter(message, wanted)(content)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    return (lambda data: b64encode(data).decode()) if field.type == field.TYPE_BYTES else None


def _milliseconds(span: Any) -> Any:
    return span.seconds * 1000 + span.nanos // 1_000_000


def _decimal(decimal: Any) -> Any:
    digits = int.from_bytes(decimal.value, signed=True)
    return orjson.Fragment(f"{digits}e{-decimal.scale}" if decimal.scale else str(digits))


def _struct(struct: Any) -> dict[str, Any]:
    return {name: _value(value) for name, value in struct.fields.items()}


def _list(items: Any) -> list[Any]:
    return list(map(_value, items.values))


def _value(value: Any) -> Any:
    match value.WhichOneof("kind"):
        case "struct_value":
            return _struct(value.struct_value)
        case "list_value":
            return _list(value.list_value)
        case "number_value":
            number = value.number_value
            return int(number) if number.is_integer() and abs(number) <= 2**53 else number
        case "null_value" | None:
            return None
        case kind:
            return getattr(value, kind)


_WELL_KNOWN: dict[str, _Convert] = {
    "google.protobuf.Timestamp": _milliseconds,
    "google.protobuf.Duration": _milliseconds,
    "google.protobuf.Struct": _struct,
    "google.protobuf.ListValue": _list,
    "google.protobuf.Value": _value,
    "confluent.type.Decimal": _decimal,
}
