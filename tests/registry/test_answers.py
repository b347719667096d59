import json
import re
from contextlib import closing

import msgspec
import pytest

from linucb.errors import Misuse
from linucb.events import Explanation, Reason, Recommendation, Refused, Slot
from linucb.registry import open_registry
from linucb.registry.answer_schemas import protobuf_descriptor, protobuf_schema
from linucb.registry.answers import AnswerWriter
from linucb.settings.service import Settings
from tests.support.registry import AVRO_REWARD, read_answer

EXPLAINED = Explanation("a", 0.25, 0.5, {"age": 0.25}, 0.0, {"age": 1.0}, "pin")
ANSWERS = [
    Recommendation("e1", "a", 0.0, 1.0, 0),
    Recommendation("e2", "a", 0.5, 0.1, 2**40, True, [Slot("a", 0.5, 0.1)], [EXPLAINED], "bandit"),
    Refused("e3", Reason("expired", "too late")),
]
# These have been published, so none of them may ever change.
NUMBERED = {
    "Answer": "event_id arm score probability model_version random ranking explanation group error",
    "Slot": "arm score probability",
    "Explanation": "arm estimate bonus features new_arm_estimate influence rule",
    "Reason": "code message",
}


def writer_of(registry, form):
    answers = {"format": form, "json_topics": ["web"]}
    settings = Settings(schema_registry={"url": registry.url}, answers=answers, topics={"replies": ["web", "app"]})
    with closing(open_registry(settings)) as schemas:
        return AnswerWriter(settings, schemas.client)


@pytest.mark.parametrize("form", ["avro", "protobuf", "json-schema"])
def test_confluent_s_deserializers_read_what_the_json_would_say(registry, form):
    writer = writer_of(registry, form)
    assert registry.subjects.keys() == {"linucb.recommendations-value", "app-value"}
    for answer in ANSWERS:
        text = msgspec.json.encode(answer)
        framed, plain = writer.framed([("app", text, b"key", 3, None), ("web", text, b"key", 3, None)])
        assert framed[2:] == (b"key", 3, None)
        assert read_answer(registry, form, framed[1]) == json.loads(text)
        assert plain[1] == text
        for fields in (writer.read(framed[1]), writer.read(text)):
            assert (fields["event_id"], "error" in fields) == (answer.event_id, isinstance(answer, Refused))


def test_a_registered_schema_needs_no_right_to_write(registry):
    writer_of(registry, "avro")
    registry.forbidden = {f"/subjects/{subject}/versions" for subject in registry.subjects}
    assert next(writer_of(registry, "avro").framed([("app", b'{"event_id": "e"}')]))[1].startswith(b"\0\0\0\0\1")


def test_an_incompatible_subject_is_named(registry):
    registry.avro(AVRO_REWARD, "app")({"event_id": "e", "reward": 1})
    registry.is_strict = True
    with pytest.raises(Misuse, match="subject app-value: it is incompatible"):
        writer_of(registry, "avro")


def test_protobuf_fields_keep_their_numbers():
    described = {
        each.name: {field.name: field.number for field in each.field} for each in protobuf_descriptor().message_type
    }
    bodies = re.findall(r"message (\w+) \{(.*?)\}", protobuf_schema(), re.DOTALL)
    assert described == {
        name: {field: int(n) for field, n in re.findall(r"(\w+) = (\d+);", body)} for name, body in bodies
    }
    for name, fields in NUMBERED.items():
        assert {field: number for number, field in enumerate(fields.split(), 1)}.items() <= described[name].items()
