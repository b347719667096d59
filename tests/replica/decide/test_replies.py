"""Request and reply, as Spring Kafka does it."""

import json
import subprocess
import uuid
from contextlib import closing

import pytest

from tests.support.broker import Unavailable, java
from tests.support.deployment import Deployment, X
from tests.support.waiting import lacking, until

CORRELATION = ("kafka_correlationId", bytes(range(240, 256)))  # Spring's is 16 raw bytes


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    name = f"test-{uuid.uuid4().hex[:10]}"
    topics = {"replies": [f"{name}.replies", f"{name}.java"]}
    with closing(Deployment(broker, tmp_path_factory.mktemp("routing"), name=name, topics=topics)) as service:
        for role, partitions in {"contexts": 6, "recommendations": 4, "replies": 3, "java": 1, "private": 1}.items():
            service.create(role, partitions)
        service.start()
        yield service


def reply(service, role, headers, features=X, key=None):
    """The answer, on the topic for `role`, to a context sent on partition 5."""
    event_id = uuid.uuid4().hex
    service.send("contexts", {"event_id": event_id, "features": features}, key=key, partition=5, headers=headers)
    (answer,) = until(lambda: [each for each in service.read(role) if event_id.encode() in each.value()])
    return answer


def reply_to(service, role, partition=None):
    wanted = [] if partition is None else [("kafka_replyPartition", partition.to_bytes(4))]
    return [CORRELATION, ("kafka_replyTopic", service.topic(role).encode()), *wanted]


def test_the_key_and_the_correlation_and_trace_headers_are_copied_and_no_others(service):
    copied = [CORRELATION, ("traceparent", b"00-ab-cd-01"), ("tracestate", None), ("b3", b"1"), ("b3", b"2")]
    others = [("__TypeId__", b"com.example.Context"), ("authorization", b"secret"), ("spring_json_header_types", b"{}")]
    answer = reply(service, "recommendations", others + copied, key=b"\xff\x00")
    assert (answer.headers(), answer.key(), answer.partition()) == (copied, b"\xff\x00", 1)


@pytest.mark.parametrize(("wanted", "partition"), [(0, 0), (1, 1), (None, 5 % 3), (7, 7 % 3)])
def test_a_listed_reply_topic_gets_the_only_answer_on_the_partition_asked_for(service, wanted, partition):
    answer = reply(service, "replies", reply_to(service, "replies", wanted))
    assert (answer.partition(), answer.headers()) == (partition, [CORRELATION])
    assert answer.value() not in [each.value() for each in service.read("recommendations")]


def test_the_recommendations_topic_needs_no_listing_for_a_reply_partition(service):
    assert reply(service, "recommendations", reply_to(service, "recommendations", 3)).partition() == 3


@pytest.mark.parametrize(("wanted", "partition"), [(b"\0\0\0\0", 0), (b"\0\0\0\7", 3), (b"2", 1), (None, 1)])
def test_a_reply_partition_alone_is_honoured_if_it_has_four_bytes(service, wanted, partition):
    assert reply(service, "recommendations", [("kafka_replyPartition", wanted)]).partition() == partition


def test_a_refusal_goes_to_the_reply_topic_too(service):
    answer = reply(service, "replies", reply_to(service, "replies", 1), features=[1])
    assert json.loads(answer.value())["error"]["code"] == "wrong_dimension"
    assert (answer.partition(), answer.headers()) == (1, [CORRELATION])


def test_an_unlisted_reply_topic_is_never_written_and_is_counted(service):
    before = service.metric("reply_topics_ignored_total")
    answer = reply(service, "recommendations", reply_to(service, "private", 0))
    assert (answer.partition(), answer.headers()) == (1, [CORRELATION])
    assert service.read("private") == []
    assert service.metric("reply_topics_ignored_total") == before + 1


def test_the_java_console_tools_get_a_reply_with_its_correlation_id(service, broker):
    def tool(name, role, *options, text=""):
        try:
            command = java(f"org.apache.kafka.tools.{name}", "--bootstrap-server", broker, *options)
        except Unavailable as error:
            lacking(str(error))
        command += ["--topic", service.topic(role)]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=True, timeout=120).stdout

    headers = f"kafka_correlationId:c-1,__TypeId__:com.example.Context,kafka_replyTopic:{service.topic('java')}"
    context = json.dumps({"event_id": 41, "features": ["0.5"] * 6, "candidates": ["b"]})
    parsing = ["--reader-property", "parse.headers=true", "--reader-property", "parse.key=true"]
    tool("ConsoleProducer", "contexts", *parsing, text=f"{headers}\tuser-9\t{context}\n")
    printing = ["--formatter-property", "print.headers=true", "--formatter-property", "print.key=true"]
    first = ["--partition", 0, "--offset", "earliest", "--max-messages", 1]
    printed = tool("consumer.ConsoleConsumer", "java", *first, *printing)
    headers, key, value = printed.splitlines()[-1].split("\t")
    assert (headers, key) == ("kafka_correlationId:c-1", "user-9")
    assert json.loads(value).items() >= {"event_id": "41", "arm": "b"}.items()
