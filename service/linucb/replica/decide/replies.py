"""Decides where each context's answer goes, and which of its headers go with it."""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import orjson
from confluent_kafka import KafkaException, Message

from linucb.errors import Refusal
from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.kafka.headers import MAX_NAME_LENGTH, REPLY_PARTITION, REPLY_TOPIC, is_trace_header
from linucb.kafka.producer import Headers
from linucb.kafka.retry import retry
from linucb.replica.decide.outputs import Outputs
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from linucb.registry.answers import AnswerWriter

MAX_KEY_BYTES = MAX_HEADER_BYTES = 100_000
_HEADER_FRAMING_BYTES = 10


class Envelopes(NamedTuple):
    """The address of each context's answer, in columns, and the contexts whose key or headers are refused."""

    topics: list[str]
    keys: list[bytes | None]
    partitions: list[int]
    headers: list[Headers | None]
    refusals: dict[int, Refusal]


class Router:
    """Addresses each answer by its context's key, partition and reply headers, and sends it."""

    def __init__(
        self, cluster: Cluster, outputs: Outputs, metrics: Metrics, writer: "AnswerWriter | None" = None
    ) -> None:
        self.outputs, self._metrics, self._writer = outputs, metrics, writer
        self._topic = cluster.topic("recommendations")
        self._partition_counts = dict.fromkeys((self._topic, *cluster.settings.topics.replies), 1)
        retry(cluster, self.refresh)

    def refresh(self) -> None:
        """Notices added partitions. It asks the producer, which refuses a partition that it has not heard of."""
        for topic in self._partition_counts:
            metadata = self.outputs.producer(topic).list_topics(topic, TIMEOUT_SECONDS).topics[topic]
            if metadata.error and topic == self._topic:
                raise KafkaException(metadata.error)
            self._partition_counts[topic] = len(metadata.partitions) or self._partition_counts[topic]

    def envelopes(self, messages: list[Message]) -> Envelopes:
        refusals: dict[int, Refusal] = {}
        count, partitions = self._partition_counts[self._topic], cast(list[int], list(map(Message.partition, messages)))
        if max(set(partitions)) >= count:
            partitions = [partition % count for partition in partitions]
        keys, given = _keys_of(messages, refusals), _headers_of(messages, refusals)
        names = set(map(itemgetter(0), chain.from_iterable(filter(None, given))))
        topics = [self._topic] * len(messages)
        if REPLY_TOPIC in names:
            for index, headers in enumerate(given):
                if headers:
                    topics[index], partitions[index] = self._reply_address(messages[index], dict(headers))
        elif REPLY_PARTITION in names:
            # Every context of a Python client or a gateway comes this way, so each distinct value is read only once.
            wanted = [dict(headers).get(REPLY_PARTITION) if headers else None for headers in given]
            chosen = {value: int.from_bytes(value) % count for value in set(wanted) if value and len(value) == 4}
            partitions = list(map(chosen.get, wanted, partitions))
        return Envelopes(topics, keys, partitions, _copied(given, names, refusals), refusals)

    def send(self, envelopes: Envelopes, inputs: list[int], answers: Iterable[bytes]) -> None:
        """Sends the answers to the contexts whose indices are `inputs`, which must be ascending."""
        columns: tuple[list[Any], ...] = envelopes[:4]
        topics, keys, partitions, headers = columns
        if len(inputs) < len(keys):
            topics, keys, partitions, headers = (list(map(each.__getitem__, inputs)) for each in columns)
        records = zip(topics, answers, keys, partitions, headers, strict=True)
        self.outputs.send_answers(self._writer.framed(records) if self._writer else records)

    def undelivered(self) -> list[str]:
        """Returns and forgets the event ids of the recommendations that Kafka refused."""
        dropped, read = self.outputs.undelivered, self._writer.read if self._writer else orjson.loads
        answers = [read(dropped.popleft()) for _ in range(len(dropped))]
        return [answer["event_id"] for answer in answers if "error" not in answer]

    def _reply_address(self, message: Message, named: dict[str, bytes | None]) -> tuple[str, int]:
        topic = (named.get(REPLY_TOPIC) or b"").decode(errors="replace") or self._topic
        wanted = named.get(REPLY_PARTITION) or b""
        if topic not in self._partition_counts:
            self._metrics.reply_topics_ignored.inc()
            log.warning("a reply topic is not in topics.replies; answering on the usual one", topic=topic[:250])
            topic, wanted = self._topic, b""
        partition = int.from_bytes(wanted) if len(wanted) == 4 else message.partition() or 0
        return topic, partition % self._partition_counts[topic]


def _keys_of(messages: list[Message], refusals: dict[int, Refusal]) -> list[bytes | None]:
    keys = list(map(Message.key, messages))
    if max(set(map(len, filter(None, keys))), default=0) > MAX_KEY_BYTES:
        for index, key in enumerate(keys):
            if key and len(key) > MAX_KEY_BYTES:
                keys[index], refusals[index] = None, Refusal("too_large", f"the key is over {MAX_KEY_BYTES:,} bytes")
    return keys


def _headers_of(messages: list[Message], refusals: dict[int, Refusal]) -> list[Any]:
    found: list[Any] = []
    rest = iter(messages)
    while len(found) < len(messages):
        try:
            found.extend(map(Message.headers, rest))
        except (UnicodeDecodeError, SystemError):
            refusals[len(found)] = Refusal("invalid_field", "a header's name is not UTF-8")
            found.append(None)
    return found


def _copied(given: list[Any], names: set[str], refusals: dict[int, Refusal]) -> list[Any]:
    """Returns each context's correlation and trace headers. `names` holds every header name in the batch."""
    wanted = set(filter(is_trace_header, names))
    if not wanted:
        return [None] * len(given)
    copied = [headers and [each for each in headers if each[0] in wanted] for headers in given]
    values = filter(None, map(itemgetter(1), chain.from_iterable(filter(None, copied))))
    longest = MAX_NAME_LENGTH + max(set(map(len, values)), default=0) + _HEADER_FRAMING_BYTES
    if longest * max(map(len, filter(None, copied))) > MAX_HEADER_BYTES:
        for index, headers in enumerate(copied):
            size = sum(len(name) + len(value or b"") + _HEADER_FRAMING_BYTES for name, value in headers or ())
            if size > MAX_HEADER_BYTES:
                cause = f"the correlation and trace headers are over {MAX_HEADER_BYTES:,} bytes"
                copied[index], refusals[index] = None, Refusal("too_large", cause)
    return copied
