import json
import uuid
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from confluent_kafka import Message
from confluent_kafka.schema_registry import Schema, SchemaReference, header_schema_id_serializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from hypothesis import given, settings
from hypothesis import strategies as st

from linucb.core.codec.json_codec import JsonCodec
from linucb.errors import Refusal
from linucb.registry import decode_samples, open_registry
from linucb.registry.wanted import WHOLE, wanted_of
from linucb.settings.service import Settings
from tests.support.registry import (
    AVRO_CONTEXT,
    ProtobufContext,
    ProtobufReward,
    avro_record,
    message,
    message_class,
)

NOON = datetime(2027, 3, 1, 12, 0, 0, 123_456, UTC)
NOON_MS = 1_803_902_400_123
CONTEXT = {"event_id": "e", "features": [0.5, 0.0]}


def decoded(registry, *values, headers=None, role="contexts"):
    given = Settings(schema_registry={"url": registry.url, "ssl.ca.location": False})  # certificates load slowly
    texts = decode_samples(given, [Message(value=value, headers=headers) for value in values], role)
    return [json.loads(text) if isinstance(text, bytes) else text for text in texts]


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


@pytest.mark.parametrize(
    ("kind", "written", "read"),
    [
        ("long", 2**62 + 1, 2**62 + 1),
        (["null", "string"], "a", "a"),
        (["null", "string"], None, None),
        (["null", avro_record("Inner", n="int")], {"n": 1}, {"n": 1}),
        ({"type": "enum", "name": "Device", "symbols": ["phone", "desk"]}, "desk", "desk"),
        ({"type": "map", "values": ["double", "string"]}, {"a": 1.5, "b": "c"}, {"a": 1.5, "b": "c"}),
        ("bytes", b"\xff\0", "/wA="),
        (logical("long", "timestamp-millis"), NOON, NOON_MS),
        (logical("long", "timestamp-micros"), NOON, NOON_MS),
        (logical("long", "local-timestamp-millis"), NOON.replace(tzinfo=None), NOON_MS),
        (logical("int", "date"), date(2027, 3, 1), "2027-03-01"),
        (logical("string", "uuid"), uuid.UUID(int=7), "00000000-0000-0000-0000-000000000007"),
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("-19.99"), -19.99),
    ],
)
def test_an_avro_value_reads_as_json(registry, kind, written, read):
    assert decoded(registry, registry.avro(avro_record("Event", it=kind))({"it": written})) == [{"it": read}]


ENUM = 'enum_type { name: "Device" value { name: "PHONE" number: 0 } value { name: "DESK" number: 1 } }'
ENTRY = message("ItEntry", "options { map_entry: true }", key="int32", value=".Device")
IMPORTS = " ".join(
    f'dependency: "{name}.proto"'
    for name in (
        *(f"google/protobuf/{each}" for each in ("timestamp", "duration", "struct", "wrappers")),
        "confluent/type/decimal",
    )
)
ABSENT = object()


@pytest.mark.parametrize(
    ("kind", "written", "read"),
    [
        ("int64", 2**62 + 1, 2**62 + 1),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("double", 0, 0),
        ("bool", False, False),
        ("string", "", ABSENT),
        ("repeated string", [], ABSENT),
        ("bytes", b"\xff\0", "/wA="),
        (".Device", 0, "PHONE"),
        ("repeated .Device", [1, 7], ["DESK", 7]),
        ("repeated .Event.ItEntry", {3: 1}, {"3": "DESK"}),
        (".Event", None, ABSENT),
        (".Event", {"it": {}}, {"it": {}}),
        (".google.protobuf.Timestamp", NOON, NOON_MS),
        (".google.protobuf.Duration", timedelta(seconds=1.5), 1500),
        (".google.protobuf.Int64Value", {"value": 0}, 0),
        (".google.protobuf.Int64Value", None, ABSENT),
        (".google.protobuf.Struct", {"a": [7, 0.5, None, {"b": True}]}, {"a": [7, 0.5, None, {"b": True}]}),
        (".confluent.type.Decimal", {"value": (-1999).to_bytes(2, signed=True), "scale": 2}, -19.99),
    ],
)
def test_a_protobuf_value_reads_as_json(registry, kind, written, read):
    nested = f"nested_type {ENTRY}" * kind.endswith("Entry")
    event = message_class("Event", f'name: "e.proto" {IMPORTS} {ENUM} message_type {message("Event", nested, it=kind)}')
    (found,) = decoded(registry, registry.protobuf(event)({"it": written}))
    assert json.dumps(found, sort_keys=True).replace("0.0", "0") == json.dumps({} if read is ABSENT else {"it": read})


def test_a_zero_is_a_reward_but_no_count_or_deadline(registry):
    assert decoded(registry, registry.protobuf(ProtobufContext)(CONTEXT)) == [CONTEXT]
    reward = {"event_id": "e", "reward": 0}
    assert decoded(registry, registry.protobuf(ProtobufReward)(reward), role="rewards") == [reward]


def test_only_the_protobuf_fields_that_the_settings_read_are_converted(registry):
    item, order = message("Item", id="string", price="double"), message("Order", items="repeated .Item", note="string")
    event = message("Event", type="string", order=".Order", page="string")
    kind = message_class("Event", f'name: "e.proto" message_type {item} message_type {order} message_type {event}')
    items = [{"id": "e", "price": 0.5}]
    value = registry.protobuf(kind)({"type": "buy", "page": "p", "order": {"items": items, "note": "n"}})
    events = [{"when": {"type": "buy"}, "each": "order.items", "event_id": "id", "value": "price"}]
    given = Settings(schema_registry={"url": registry.url}, rewards={"events": events})
    with closing(open_registry(given)) as schemas:
        schemas.fetch(value[:5])
        (text,), _ = schemas.to_json([value], wanted_of(given, "rewards"))
    assert json.loads(text) == {"type": "buy", "order": {"items": items}}


def test_avro_schemas_evolve_and_refer_to_others(registry):
    client = registry.client()
    client.register_schema("place", Schema(json.dumps(avro_record("Place", city="string")), "AVRO"))
    user = Schema(json.dumps(avro_record("User", home="Place")), "AVRO", [SchemaReference("Place", "place", 1)])
    client.register_schema("user", user)
    later = Schema(
        json.dumps(avro_record("Event", id="long", user="User")), "AVRO", [SchemaReference("User", "user", 1)]
    )
    events = [{"id": 1}, {"id": 2, "user": {"home": {"city": "Oslo"}}}]
    values = registry.avro(avro_record("Event", id="int"))(events[0]), registry.avro(later)(events[1])
    assert decoded(registry, *values) == events


def test_protobuf_schemas_evolve_and_refer_to_others(registry):
    place = f'name: "place.proto" package: "geo" message_type {message("Place", city="string")}'
    user = f'name: "user.proto" dependency: "place.proto" message_type {message("User", home=".geo.Place")}'
    inner = "nested_type " + message("Event", id="int64", user=".User", at=".geo.Place")
    others = "".join(f"message_type {message(f'Other{number}')}" for number in range(70))
    file = f'name: "e.proto" dependency: ["user.proto", "place.proto"] {others} message_type {message("All", inner)}'
    first = message_class("Event", f'name: "e.proto" message_type {message("Event", id="int64")}')
    events = [{"id": 1}, {"id": 2, "user": {"home": {"city": "Oslo"}}}, {}]
    kinds = first, message_class("All.Event", place, user, file), message_class("All", place, user, file)
    values = [registry.protobuf(kind)(event) for kind, event in zip(kinds, events, strict=True)]
    assert decoded(registry, *values, *values) == events * 2


@pytest.mark.parametrize("name", ["avro", "protobuf"])
def test_a_header_may_name_the_schema(registry, name):
    kind, headers = {"avro": AVRO_CONTEXT, "protobuf": ProtobufContext}[name], [("other", b"1")]
    value = getattr(registry, name)(kind, **{"schema.id.serializer": header_schema_id_serializer})(CONTEXT, headers)
    assert decoded(registry, value, headers=headers) == [CONTEXT]


def test_json_is_read_with_a_schema_and_without(registry):
    serialize = JSONSerializer(
        '{"title": "Context"}', registry.client(), conf={"subject.name.strategy": lambda *_: "s"}
    )
    framed = serialize(CONTEXT, SerializationContext("topic", MessageField.VALUE))
    assert decoded(registry, framed, json.dumps(CONTEXT).encode(), None) == [CONTEXT, CONTEXT, None]


def test_a_bad_record_is_refused_and_its_neighbours_are_read(registry):
    avro, protobuf = registry.avro(AVRO_CONTEXT)(CONTEXT), registry.protobuf(ProtobufContext)(CONTEXT)
    broken = registry.client().register_schema("broken", Schema('{"type": "nothing"}', "AVRO"))
    bad = {
        avro[:-3]: "invalid_encoding: the record does not fit schema 1",
        protobuf[:-3]: "invalid_encoding: the record does not fit schema 2",
        protobuf[:5] + b"\x02\x12": "invalid_encoding: the record does not fit schema 2",
        avro + bytes(2**20): "too_large",
        b"\0\0\0\0\x63abc": "unknown_schema: the registry does not have schema 99",
        b"\0\xff\xff\xff\xffabc": "unknown_schema",
        b"\x01" * 20: "unknown_schema: the registry does not have schema 01010101-",
        broken.to_bytes(5) + b"abc": "unknown_schema: schema 3 cannot be used",
    }
    first, *refusals, last = decoded(registry, avro, *bad, protobuf)
    assert first == last == CONTEXT
    for refusal, expected in zip(refusals, bad.values(), strict=True):
        assert f"{refusal.code}: {refusal}".startswith(expected)


def test_any_bytes_are_read_or_refused(registry):
    keys = [registry.avro(AVRO_CONTEXT)(CONTEXT)[:5], registry.protobuf(ProtobufContext)(CONTEXT)[:5]]
    with closing(open_registry(Settings(schema_registry={"url": registry.url}))) as schemas:
        for key in keys:
            schemas.fetch(key)

        @settings(max_examples=200)
        @given(st.sampled_from([*keys, keys[1] + b"\0"]), st.binary(max_size=40))
        def check(key, payload):
            (text,), refusals = schemas.to_json([key + payload], WHOLE)
            assert isinstance(refusals[0], Refusal) if text is None else isinstance(json.loads(text), dict)

        check()


def test_without_a_registry_the_refusal_names_the_setting(registry):
    values = [registry.avro(AVRO_CONTEXT)(CONTEXT), registry.protobuf(ProtobufContext)(CONTEXT)]
    contexts, refusals = JsonCodec(Settings()).decode_contexts([*values, b"\0\0\0\0\1" + json.dumps(CONTEXT).encode()])
    assert [context.event_id for context in contexts] == ["e"]
    assert ["[schema_registry]" in refusal.message for refusal in refusals.values()] == [True, True]
