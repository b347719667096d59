"""Periodic work that blocks on the cluster, and so runs on threads beside the loop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaException

from linucb.core.journal.records import offset_of
from linucb.errors import Failure
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import input_ends, unread
from linucb.telemetry.health import Health
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics


@contextmanager
def repeating(
    task: str, work: Callable[[], float | None], period_seconds: float, health: Health, metrics: Metrics
) -> Iterator[None]:
    """Calls `work` on a thread each period, or after the seconds that it returns, until `health` is stopped."""

    def run() -> None:
        wait = 0.0
        while not health.stopping.wait(wait):
            try:
                wait = work() or period_seconds
            except (KafkaException, Failure) as error:
                if not health.stopping.is_set():
                    metrics.background_failures.labels(task).inc()
                    log.warning("a background task failed, and will be tried again", task=task, detail=str(error))
                wait = min(period_seconds, 5)
            except Exception as error:
                health.stop(error)

    thread = threading.Thread(target=run, name=task, daemon=True)
    thread.start()
    try:
        yield
    finally:
        health.stop()
        thread.join(1)


def measure_lags(cluster: Cluster, changelog: Changelog, metrics: Metrics) -> None:
    for kind, roles in (("contexts", ["contexts"]), ("rewards", cluster.settings.reward_roles)):
        metrics.input_lag.labels(kind).set(sum(unread(cluster, *each) for each in input_ends(cluster, roles).items()))
    ends = cluster.ends(cluster.topic("journal"), range(cluster.settings.journal.partitions))
    positions = changelog.model.state.positions
    metrics.journal_lag.set(sum(max(end - offset_of(positions[each]), 0) for each, end in ends.items()))
    metrics.model_lag.set(max(cluster.ends(cluster.topic("updates"), [0])[0] - 1 - changelog.model.version, 0))
