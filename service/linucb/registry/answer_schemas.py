"""Derives the schemas of an answer from `events.py`.

A topic has one schema, so an `Answer` has the fields of both a recommendation and a refusal, as the JSON does.
"""

import json
from typing import Any, NamedTuple

import msgspec
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from msgspec import inspect

from linucb.events import Recommendation, Refused

PACKAGE = "linucb"
# Readers know a Protobuf field by its number alone. Give a new field a new number, and never change or reuse one.
NUMBERS = {
    "Answer": {
        "event_id": 1,
        "arm": 2,
        "score": 3,
        "probability": 4,
        "model_version": 5,
        "random": 6,
        "ranking": 7,
        "explanation": 8,
        "group": 9,
        "error": 10,
    },
    "Slot": {"arm": 1, "score": 2, "probability": 3},
    "Explanation": {
        "arm": 1,
        "estimate": 2,
        "bonus": 3,
        "features": 4,
        "new_arm_estimate": 5,
        "influence": 6,
        "rule": 7,
    },
    "Reason": {"code": 1, "message": 2},
}
# A literal is text and not an enum, so that a new value breaks no reader.
_SHAPES: dict[type, str] = {inspect.ListType: "list", inspect.DictType: "map"}
_SCALARS: dict[type, str] = {
    inspect.StrType: "string",
    inspect.LiteralType: "string",
    inspect.FloatType: "double",
    inspect.IntType: "int64",
    inspect.BoolType: "bool",
}
_AVRO_NAMES = {"int64": "long", "bool": "boolean"}


class _Field(NamedTuple):
    name: str
    shape: str  # "one", "list" or "map"
    type: str  # of one value, by its name in Protobuf
    is_optional: bool


def _messages() -> dict[str, list[_Field]]:
    """Returns the fields of `Answer`, and then of each message inside it."""
    messages: dict[str, list[_Field]] = {"Answer": []}

    def describe(field: inspect.Field) -> _Field:
        kind: Any = field.type
        if isinstance(kind, inspect.UnionType):
            (kind,) = (each for each in kind.types if not isinstance(each, inspect.NoneType))
        shape = _SHAPES.get(type(kind), "one")
        kind = kind.item_type if shape == "list" else kind.value_type if shape == "map" else kind
        if not isinstance(kind, inspect.StructType):
            return _Field(field.name, shape, _SCALARS[type(kind)], not field.required)
        messages[kind.cls.__name__] = list(map(describe, kind.fields))
        return _Field(field.name, shape, kind.cls.__name__, not field.required)

    kinds: Any = inspect.multi_type_info([Recommendation, Refused])
    fields = {field.name: describe(field) for kind in kinds for field in kind.fields}
    messages["Answer"] = [field._replace(is_optional=name != "event_id") for name, field in fields.items()]
    return messages


def json_schema() -> str:
    kinds, definitions = msgspec.json.schema_components([Recommendation, Refused], ref_template="#/definitions/{name}")
    for definition in definitions.values():
        definition["additionalProperties"] = False  # a registry lets a later version add fields only to a closed object
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Answer", "oneOf": kinds}
    return json.dumps(schema | {"definitions": definitions}, indent=2) + "\n"


def avro_schema() -> str:
    undefined = _messages()

    def record(name: str) -> dict[str, Any]:
        return {"type": "record", "name": name, "namespace": PACKAGE, "fields": list(map(entry, undefined.pop(name)))}

    def entry(field: _Field) -> dict[str, Any]:
        one = record(field.type) if field.type in undefined else _AVRO_NAMES.get(field.type, field.type)
        shapes = {"one": one, "list": {"type": "array", "items": one}, "map": {"type": "map", "values": one}}
        if field.is_optional:
            return {"name": field.name, "type": ["null", shapes[field.shape]], "default": None}
        return {"name": field.name, "type": shapes[field.shape]}

    return json.dumps(record("Answer"), indent=2) + "\n"


def protobuf_schema() -> str:
    lines = ['syntax = "proto3";', "", f"package {PACKAGE};"]
    for name, fields in _messages().items():
        lines += ["", f"message {name} {{"]
        for field in fields:
            one = f"optional {field.type}" if field.is_optional else field.type
            shapes = {"one": one, "list": f"repeated {field.type}", "map": f"map<string, {field.type}>"}
            lines.append(f"  {shapes[field.shape]} {field.name} = {NUMBERS[name][field.name]};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def protobuf_descriptor() -> FileDescriptorProto:
    """Returns what `protoc` makes of `protobuf_schema`."""
    file = FileDescriptorProto(name="answer.proto", package=PACKAGE, syntax="proto3")
    for name, fields in _messages().items():
        message = file.message_type.add(name=name)
        for field in fields:
            kind = field.type
            if field.shape == "map":
                entry = message.nested_type.add(name=f"{field.name.title().replace('_', '')}Entry")
                entry.options.map_entry = True
                entry.field.extend([_declared("key", 1, "string"), _declared("value", 2, kind)])
                kind = f"{name}.{entry.name}"
            declared = _declared(field.name, NUMBERS[name][field.name], kind)
            if field.shape != "one":
                declared.label = declared.LABEL_REPEATED
            elif field.is_optional:
                declared.proto3_optional, declared.oneof_index = True, len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field.name}")
            message.field.append(declared)
    return file


def _declared(name: str, number: int, kind: str) -> FieldDescriptorProto:
    if kind in _SCALARS.values():
        return FieldDescriptorProto(name=name, number=number, label="LABEL_OPTIONAL", type=f"TYPE_{kind.upper()}")
    return FieldDescriptorProto(
        name=name, number=number, label="LABEL_OPTIONAL", type="TYPE_MESSAGE", type_name=f".{PACKAGE}.{kind}"
    )
