"""The gateway's metrics. Every label takes its values from a fixed set, never from a request."""

from functools import cache
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.metrics import disable_created_metrics

Cause = Literal["timeout", "unavailable", "overloaded"]
Bound = Literal["slow", "headers", "pipeline", "connections"]

_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 5)


class GatewayMetrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter(
            "linucb_gateway_requests",
            "HTTP requests, by route and status. The status is 499 if the caller hung up.",
            ["path", "status"],
            registry=registry,
        )
        durations = Histogram(
            "linucb_gateway_request_duration_seconds",
            "From a request's headers until its reply is written.",
            ["path"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.fallbacks = Counter(
            "linucb_gateway_fallbacks",
            "Requests that got their baseline: after a `timeout`, with Kafka `unavailable`, or when `overloaded`.",
            ["cause"],
            registry=registry,
        )
        self.dropped_connections = Counter(
            "linucb_gateway_dropped_connections",
            "Connections that were closed at a bound: `slow`, `headers`, `pipeline` or `connections`.",
            ["bound"],
            registry=registry,
        )
        self.waiting = Gauge(
            "linucb_gateway_waiting_requests", "Requests that are waiting for Kafka.", registry=registry
        )
        for cause in get_args(Cause):
            self.fallbacks.labels(cause)
        for bound in get_args(Bound):
            self.dropped_connections.labels(bound)
        # Looking a series up by its labels costs more than updating it.
        self.series = cache(lambda path, status: (requests.labels(path, status), durations.labels(path)))

    def observe(self, path: str, status: int, seconds: float) -> None:
        count, duration = self.series(path, status)
        count.inc()
        duration.observe(seconds)
