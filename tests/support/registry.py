"""A small server that speaks a schema registry's REST API, and Confluent's serializers to write records through it."""

import json
import threading
import uuid
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from linucb.registry.answer_schemas import protobuf_descriptor

_BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


class LocalRegistry:
    """While `outage` is an HTTP status, every request gets that. `requests` lists the paths that were asked for."""

    def __init__(self, user_info=None):
        self.schemas, self.subjects, self.requests = [], {}, []  # a subject has the ids of its versions
        self.outage, self.forbidden, self.is_strict = None, set(), False
        self._user_info, self._lock = user_info, threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def client(self):
        secret = {"basic.auth.user.info": self._user_info} if self._user_info else {}
        return SchemaRegistryClient({"url": self.url, "ssl.ca.location": False, **secret})  # certificates load slowly

    def avro(self, schema, topic="topic", **config):
        """Returns a function from a dict to a record's value. `schema` is a dict, or Confluent's `Schema`."""
        schema = json.dumps(schema) if isinstance(schema, dict) else schema
        serialize = AvroSerializer(self.client(), schema, conf=_BY_TOPIC | config)
        return lambda event, headers=None: serialize(event, SerializationContext(topic, MessageField.VALUE, headers))

    def protobuf(self, kind, topic="topic", **config):
        """Returns a function from a dict to a record's value. `kind` is a message class."""
        serialize = ProtobufSerializer(kind, self.client(), _BY_TOPIC | config)
        return lambda event, headers=None: serialize(
            kind(**event), SerializationContext(topic, MessageField.VALUE, headers)
        )

    def respond(self, target, body, authorization):
        url = urlsplit(target)
        self.requests.append(url.path)
        if self.outage or url.path in self.forbidden:
            return _error(self.outage or 403, self.outage or 40301)
        if self._user_info and authorization != f"Basic {b64encode(self._user_info.encode()).decode()}":
            return _error(401, 40101)
        is_serialized = parse_qs(url.query).get("format") == ["serialized"]
        with self._lock:
            return self._route([unquote(part) for part in url.path.split("/")[1:]], body, is_serialized)

    def _route(self, path, body, is_serialized):
        match path:
            case ["schemas", "ids" | "guids" as kind, name]:
                ids = range(1, len(self.schemas) + 1)
                found = [each for each in ids if name == (str(each) if kind == "ids" else _guid(each))]
                return (200, self._shown(found[0], is_serialized)) if found else _error(404, 40403)
            case ["subjects", subject, "versions"] if body:
                if self.is_strict and subject in self.subjects:
                    return _error(409, 409)
                if (schema := _stored(body)) not in self.schemas:
                    self.schemas.append(schema)
                versions, schema_id = self.subjects.setdefault(subject, []), self.schemas.index(schema) + 1
                versions += [schema_id] * (schema_id not in versions)
                return 200, {"id": schema_id, "guid": _guid(schema_id)}
            case ["subjects", subject, *_] if subject not in self.subjects:
                return _error(404, 40401)
            case ["subjects", subject, "versions", version]:
                return 200, self._version(subject, int(version), is_serialized)
            case ["subjects", subject] if body:
                for version, schema_id in enumerate(self.subjects[subject], 1):
                    if self.schemas[schema_id - 1] == _stored(body):
                        return 200, self._version(subject, version, is_serialized)
                return _error(404, 40403)
        return _error(404, 404)

    def _version(self, subject, version, is_serialized):
        return self._shown(self.subjects[subject][version - 1], is_serialized) | {
            "subject": subject,
            "version": version,
        }

    def _shown(self, schema_id, is_serialized):
        """As a real registry does, it leaves out the type of Avro, and gives Protobuf as text unless asked not to."""
        shown = self.schemas[schema_id - 1] | {"id": schema_id, "guid": _guid(schema_id)}
        if shown["schemaType"] == "PROTOBUF" and not is_serialized:
            shown["schema"] = "message NotADescriptor {}"
        return {key: value for key, value in shown.items() if (key, value) != ("schemaType", "AVRO")}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, reply = self.server.registry.respond(self.path, body, self.headers.get("Authorization"))
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def _stored(body):
    return {
        "schema": body["schema"],
        "schemaType": body.get("schemaType", "AVRO"),
        "references": body.get("references", []),
    }


def _guid(schema_id):
    return str(uuid.UUID(int=schema_id << 100))


def _error(status, code):
    return status, {"error_code": code, "message": "no"}


def _without_nulls(value):
    return json.loads(json.dumps(value), object_hook=lambda found: {k: v for k, v in found.items() if v is not None})


def read_answer(registry, form, value):
    """An answer as a dict, by Confluent's deserializer of that format."""
    if form == "avro":
        return _without_nulls(AvroDeserializer(registry.client())(value))
    if form == "json-schema":
        conf = {"subject.name.strategy": lambda *_: None}
        return JSONDeserializer(None, schema_registry_client=registry.client(), conf=conf)(value)
    file = descriptor_pool.DescriptorPool().AddSerializedFile(protobuf_descriptor().SerializeToString())
    answer = ProtobufDeserializer(GetMessageClass(file.message_types_by_name["Answer"]), None, registry.client())(value)
    fields = json_format.MessageToDict(answer, preserving_proto_field_name=True)
    return fields | ({"model_version": answer.model_version} if answer.HasField("model_version") else {})


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def message_class(name, *files):
    """Builds a Protobuf class from file descriptors in the text format, each after those that it imports."""
    pool = descriptor_pool.DescriptorPool()
    for text in files:
        file = text_format.Parse(f'syntax: "proto3" {text}', FileDescriptorProto())
        for dependency in file.dependency:
            if dependency.startswith(("google/", "confluent/")):
                pool.AddSerializedFile(descriptor_pool.Default().FindFileByName(dependency).serialized_pb)
        pool.AddSerializedFile(file.SerializeToString())
    return GetMessageClass(pool.FindMessageTypeByName(name))


def message(name, nested="", **fields):
    """A message in the text format. A field's type is such as "int64", "repeated double" or ".shop.Item"."""
    lines = []
    for number, (field, declared) in enumerate(fields.items(), 1):
        *repeated, kind = declared.split()
        typed = f'type_name: "{kind}"' if kind.startswith(".") else f"type: TYPE_{kind.upper()}"
        label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
        lines.append(f'field {{ name: "{field}" number: {number} label: {label} {typed} }}')
    return f'{{ name: "{name}" {" ".join(lines)} {nested} }}'


AVRO_CONTEXT = avro_record("Context", event_id="string", features={"type": "array", "items": "double"})
AVRO_REWARD = avro_record("Reward", event_id="string", reward="double")
_EVENTS = f"""name: "events.proto"
    message_type {message("Context", event_id="string", features="repeated double", count="int32", deadline_ms="int64")}
    message_type {message("Reward", event_id="string", reward="double", arm="string")}"""
ProtobufContext, ProtobufReward = message_class("Context", _EVENTS), message_class("Reward", _EVENTS)
