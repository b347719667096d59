"""Tells Kafka's retriable errors from its fatal ones, and repeats requests that fail."""

import math
import time
from collections.abc import Callable, Container

from confluent_kafka import KafkaError, KafkaException

from linucb.errors import Failure
from linucb.kafka.cluster import DENIED, TIMEOUT_SECONDS, Cluster, Result
from linucb.telemetry.logs import log


def report(error: KafkaError) -> None:
    """Logs a retriable error, and raises Failure for a fatal error or a denial."""
    if error.fatal() or error.code() in DENIED:
        raise Failure(f"{error.str()}; `linucb check` names what is missing")
    log.warning("Kafka reports a fault", detail=error.str())


def retry_until(
    deadline: float,
    cluster: Cluster,
    request: Callable[[], Result],
    codes: Container[int] | None = None,
    on_retry: Callable[[KafkaError], None] = lambda _: None,
) -> Result:
    """Repeats a request that fails with one of `codes`, by default any, until `time.monotonic()` is `deadline`."""
    backoff = 0.02
    while True:
        cluster.health.beat()
        try:
            return request()
        except KafkaException as error:
            if time.monotonic() > deadline or (codes is not None and error.args[0].code() not in codes):
                raise
            on_retry(error.args[0])
        time.sleep(backoff)
        backoff = min(2 * backoff, 0.2)


def retry(cluster: Cluster, request: Callable[[], Result]) -> Result:
    """Repeats a request through any outage. Raises Failure for a denial, or for a topic that stays missing."""
    missing_since = time.monotonic()

    def on_retry(error: KafkaError) -> None:
        nonlocal missing_since
        if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            missing_since = time.monotonic()
        elif time.monotonic() - missing_since > 2 * TIMEOUT_SECONDS:
            raise Failure(f"{error.str()}; it was deleted, and the next start creates it") from None
        report(error)

    return retry_until(math.inf, cluster, request, on_retry=on_retry)
