"""Writes answers as Confluent's serializers do. The schema is registered at the start, so writing never blocks."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any, NamedTuple

import fastavro
import orjson
from confluent_kafka.schema_registry import Schema
from google.protobuf import descriptor_pool, json_format
from google.protobuf.message_factory import GetMessageClass

from linucb.registry.answer_schemas import avro_schema, json_schema, protobuf_descriptor
from linucb.registry.client import Client
from linucb.registry.framing import key_of, schema_keys
from linucb.settings.service import Settings

_FIRST_MESSAGE = b"\0"  # the place of `Answer` in its file


class _Format(NamedTuple):
    schema: Schema
    write: Callable[[bytes], bytes]  # from JSON text to a payload
    read: Callable[[bytes], Any]  # from a payload to a dict


class AnswerWriter:
    def __init__(self, settings: Settings, client: Client) -> None:
        """Blocks while it registers the schema under `TOPIC-value`. Raises Unavailable or Misuse."""
        self._format = _FORMATS[settings.answers.format]()
        topics = {settings.topic("recommendations"), *settings.topics.replies} - set(settings.answers.json_topics)
        self._keys = {topic: key_of(client.register(f"{topic}-value", self._format.schema)) for topic in topics}

    def framed(self, records: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """Converts records that start with a topic and a JSON answer."""
        keys, write = self._keys, self._format.write
        for topic, answer, *rest in records:
            yield topic, keys[topic] + write(answer) if topic in keys else answer, *rest

    def read(self, value: bytes) -> dict[str, Any]:
        """Returns the fields that a written answer has."""
        (key,) = schema_keys([value])
        fields = self._format.read(value[len(key) :]) if key else orjson.loads(value)
        return {name: each for name, each in fields.items() if each is not None}


def _avro() -> _Format:
    parsed = fastavro.parse_schema(orjson.loads(text := avro_schema()))

    def write(answer: bytes) -> bytes:
        fastavro.schemaless_writer(payload := BytesIO(), parsed, orjson.loads(answer))
        return payload.getvalue()

    return _Format(Schema(text, "AVRO"), write, lambda data: fastavro.schemaless_reader(BytesIO(data), parsed, None))


def _protobuf() -> _Format:
    data = protobuf_descriptor().SerializeToString()
    answer_class = GetMessageClass(
        descriptor_pool.DescriptorPool().AddSerializedFile(data).message_types_by_name["Answer"]
    )

    def write(answer: bytes) -> Any:
        return _FIRST_MESSAGE + answer_class(**orjson.loads(answer)).SerializeToString()

    def read(payload: bytes) -> Any:
        answer = answer_class.FromString(payload.removeprefix(_FIRST_MESSAGE))
        return json_format.MessageToDict(answer, preserving_proto_field_name=True)

    return _Format(Schema(b64encode(data).decode(), "PROTOBUF"), write, read)


def _json() -> _Format:
    return _Format(Schema(json_schema(), "JSON"), bytes, orjson.loads)


_FORMATS = {"avro": _avro, "protobuf": _protobuf, "json-schema": _json}
