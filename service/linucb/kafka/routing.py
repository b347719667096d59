"""Where each context's answer goes, and which of its headers go with it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from confluent_kafka import KafkaException, Message

from linucb.bandit.refusal import Refusal
from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.kafka.sending import Headers, Sender
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

MAX_KEY_BYTES = MAX_HEADER_BYTES = 100_000
_HEADER_FRAMING_BYTES = 10
_COPIED = re.compile(r".*(correlation|trace).*|baggage|b3|(x-)?request[-_]?id|(x-b3|x-datadog|uberctx)-.*", re.I)


class _Route(NamedTuple):
    topic: str
    partition: int
    headers: Headers


class Envelopes(NamedTuple):
    """By input. `routes` holds only the contexts that have headers."""

    keys: list[bytes | None]
    partitions: list[int]
    routes: dict[int, _Route]
    refusals: dict[int, Refusal]


class Router:
    def __init__(self, cluster: Cluster, sender: Sender, metrics: Metrics) -> None:
        self._sender, self._metrics = sender, metrics
        self._topic = cluster.topic("recommendations")
        self._partition_counts = dict.fromkeys((self._topic, *cluster.settings.topics.replies), 1)
        cluster.patiently(self.refresh)

    def refresh(self) -> None:
        """Notices added partitions. It asks the producer, which refuses a partition that it has not heard of."""
        for topic in self._partition_counts:
            metadata = self._sender.producer.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
            if metadata.error:
                raise KafkaException(metadata.error)
            self._partition_counts[topic] = max(len(metadata.partitions), self._partition_counts[topic])

    def envelopes(self, messages: list[Message]) -> Envelopes:
        count = self._partition_counts[self._topic]
        partitions = [(partition or 0) % count for partition in map(Message.partition, messages)]
        envelopes = Envelopes(list(map(Message.key, messages)), partitions, {}, {})
        if max(map(len, filter(None, envelopes.keys)), default=0) > MAX_KEY_BYTES:
            for index, key in enumerate(envelopes.keys):
                if key and len(key) > MAX_KEY_BYTES:
                    envelopes.keys[index] = None
                    envelopes.refusals[index] = Refusal("too_large", f"the key is over {MAX_KEY_BYTES:,} bytes")
        for index, message in enumerate(messages):
            try:
                if headers := message.headers():
                    envelopes.routes[index] = self._route(message, headers)  # type: ignore[arg-type]
            except Refusal as refusal:
                envelopes.refusals[index] = Refusal(refusal.code, refusal.message)
            except (UnicodeDecodeError, SystemError):
                envelopes.refusals[index] = Refusal("invalid_field", "a header's name is not UTF-8")
        return envelopes

    def send(self, envelopes: Envelopes, inputs: list[int], answers: Iterable[bytes]) -> None:
        """`inputs` are in order."""
        keys, partitions, routes, _ = envelopes
        if len(inputs) < len(keys):
            keys, partitions = [keys[index] for index in inputs], [partitions[index] for index in inputs]
        if not routes:
            self._sender.send_all(self._topic, zip(answers, keys, partitions, strict=True))
            return
        for index, answer, key, usual in zip(inputs, answers, keys, partitions, strict=True):
            topic, partition, headers = routes.get(index) or (self._topic, usual, None)
            self._sender.send(topic, answer, key, partition, headers)

    def _route(self, message: Message, headers: Headers) -> _Route:
        copied = [header for header in headers if _is_copied(header[0])]
        if sum(len(name) + len(value or b"") + _HEADER_FRAMING_BYTES for name, value in copied) > MAX_HEADER_BYTES:
            raise Refusal("too_large", f"the correlation and trace headers are over {MAX_HEADER_BYTES:,} bytes")
        named = dict(headers)
        topic = (named.get("kafka_replyTopic") or b"").decode(errors="replace") or self._topic
        wanted = named.get("kafka_replyPartition") or b""
        if topic not in self._partition_counts:
            self._metrics.reply_topics_ignored.inc()
            log.warning("a reply topic is not in topics.replies; answering on the usual one", topic=topic[:250])
            topic, wanted = self._topic, b""
        partition = int.from_bytes(wanted) if len(wanted) == 4 else message.partition() or 0
        return _Route(topic, partition % self._partition_counts[topic], copied)


def _is_copied(name: str) -> bool:
    return len(name) <= 100 and _matches(name)


@lru_cache(maxsize=1024)
def _matches(name: str) -> bool:
    return bool(_COPIED.fullmatch(name))
