"""The record headers that the service and its clients agree on."""

import re

# Spring Kafka's names. The partition is four bytes, big-endian.
REPLY_TOPIC, REPLY_PARTITION = "kafka_replyTopic", "kafka_replyPartition"
MAX_NAME_LENGTH = 100

_TRACING = re.compile(r".*(correlation|trace).*|baggage|b3|(x-)?request[-_]?id|(x-b3|x-datadog|uberctx)-.*", re.I)


def is_trace_header(name: str) -> bool:
    """Whether a header carries a trace or a correlation id, and so follows a request to its answer."""
    return len(name) <= MAX_NAME_LENGTH and _TRACING.fullmatch(name) is not None
