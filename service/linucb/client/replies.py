"""Chooses the one partition of the recommendations topic on which a client receives its answers.

Contexts go to any partition, and so to any replica. Each names the reply partition in a header. Clients do not
coordinate: each starts on a random partition, and moves to another while most of what it reads is meant for others.
"""

import random
import time
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from linucb.errors import Misuse
from linucb.settings.service import Settings

_METADATA_SECONDS = 2
_MOVE_SECONDS = 0.05  # no answer is read during a move, so a slow one is abandoned
_REVIEW_SECONDS, _MAX_REVIEW_SECONDS = 1, 16
_TOLERATED_PER_SECOND = 50  # reading this many answers of others costs nothing worth a move
_MAX_BATCH = 1000

# Workers that seed `random` alike would otherwise all pick the same partition.
_random = random.SystemRandom()


class ReplyReader:
    """Reads answers. Only the connection's reader thread calls it."""

    def __init__(self, consumer: Consumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self.partition = -1  # where new contexts should ask to be answered
        self._previous: int | None = None  # still read after a move, until nobody waits for an answer there
        self._read_count = self._own_count = 0
        self._reviewed_at, self._interval = time.monotonic(), _REVIEW_SECONDS

    def start(self) -> None:
        """Blocks until a partition is being read from its end, so that no answer to a later context is missed."""
        count = partition_count(self._consumer, self._topic)
        self._read_from(_random.randrange(count), _METADATA_SECONDS)

    def read(self, timeout: float) -> list[Message]:
        """Waits for one record, and returns it with all the others that have arrived."""
        first = self._consumer.poll(timeout)
        messages = [] if first is None else [first, *self._consumer.consume(_MAX_BATCH, 0)]
        self._read_count += len(messages)
        return messages

    def review(self, sent_count: int, is_awaited: Callable[[int], bool]) -> None:
        """Moves if the client has lately read more than twice as many answers as it sent contexts.

        `sent_count` is the running total of contexts. `is_awaited` tells whether a caller waits on a partition.
        """
        elapsed = time.monotonic() - self._reviewed_at
        if elapsed < (self._interval if self._previous is None else _REVIEW_SECONDS):
            return
        is_crowded = self._read_count > 2 * (sent_count - self._own_count) + _TOLERATED_PER_SECOND * elapsed
        self._reviewed_at, self._read_count, self._own_count = time.monotonic(), 0, sent_count
        if self._previous is not None:
            if not is_awaited(self._previous):
                self._consumer.incremental_unassign([TopicPartition(self._topic, self._previous)])
                self._previous = None
        elif is_crowded:
            # Backs off, because every partition may be crowded.
            self._interval = min(2 * self._interval, _MAX_REVIEW_SECONDS)
            self._move()
        else:
            self._interval = _REVIEW_SECONDS

    def _move(self) -> None:
        current, count = self.partition, partition_count(self._consumer, self._topic, _MOVE_SECONDS)
        if count > 1:
            self._read_from((current + _random.randrange(1, count)) % count, _MOVE_SECONDS)
            self._previous = current

    def _read_from(self, partition: int, timeout: float) -> None:
        _, end = self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), timeout)
        self._consumer.incremental_assign([TopicPartition(self._topic, partition, end)])
        self.partition = partition


def reply_topic(settings: Settings) -> str:
    """Returns a topic whose answers are JSON, which is all that the client reads. Raises Misuse if there is none."""
    if settings.answers.format == "json":
        return settings.topic("recommendations")
    if not settings.answers.json_topics:
        raise Misuse(
            f"answers.format is {settings.answers.format}, and the client reads only JSON; "
            "add a topic to both topics.replies and answers.json_topics"
        )
    return settings.answers.json_topics[0]


def partition_count(client: Producer | Consumer, topic: str, timeout: float = _METADATA_SECONDS) -> int:
    """Asks the broker. Raises KafkaException, with the remedy if the topic is missing."""
    metadata = client.list_topics(topic, timeout).topics[topic]
    if metadata.error or not metadata.partitions:
        error = metadata.error or KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART)
        cause = f"topic {topic}: {error.str()}; run `linucb serve`, or check `name`"
        raise KafkaException(KafkaError(error.code(), cause))
    return len(metadata.partitions)
