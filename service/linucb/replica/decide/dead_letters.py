"""Writes refused records to the dead-letter topic, counts them, and logs one line for each batch."""

from collections import Counter
from collections.abc import Mapping, Sequence

from confluent_kafka import Message

from linucb.errors import Refusal
from linucb.kafka.config import ANY_PARTITION
from linucb.replica.decide.outputs import Outputs
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

CUT_BYTES = 100_000  # a record that fitted its own topic may not fit this one


class DeadLetters:
    def __init__(self, topic: str, outputs: Outputs, metrics: Metrics) -> None:
        self._topic, self.outputs, self._metrics = topic, outputs, metrics

    def send(self, messages: Sequence[Message], refusals: Mapping[int, Refusal]) -> None:
        if not refusals:
            return
        for index, refusal in sorted(refusals.items()):
            message = messages[index]
            key, value = message.key(), message.value()
            headers = [
                ("linucb-error-code", refusal.code.encode()),
                ("linucb-error-message", refusal.message.encode()),
                ("linucb-topic", str(message.topic()).encode()),
                ("linucb-partition", b"%d" % (message.partition() or 0)),
                ("linucb-offset", b"%d" % (message.offset() or 0)),
            ]
            key, value = key and key[:CUT_BYTES], value and value[:CUT_BYTES]
            self.outputs.send_isolated((self._topic, value, key, ANY_PARTITION, headers))
        reasons = Counter(refusal.code for refusal in refusals.values())
        for code, count in reasons.items():
            self._metrics.dead_letters.labels(code).inc(count)
        # The messages quote users' values, which belong in the dead letters and not in a log.
        log.warning("refused records", topic=messages[0].topic(), reasons=dict(reasons), see=self._topic)
