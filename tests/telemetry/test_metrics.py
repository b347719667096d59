from types import SimpleNamespace

import numpy as np

from linucb.core.join.changes import Outcome
from linucb.core.join.writer import Tally
from linucb.telemetry.metrics import MAX_ARM_SERIES, Metrics


def test_arm_series_are_capped_and_still_add_up():
    metrics, ones = Metrics(), np.ones(1000, int)
    metrics.count(Tally(np.zeros(len(Outcome), int), [f"arm-{number}" for number in range(1000)], ones, ones, 0, 0))

    (family,) = (each for each in metrics.registry.collect() if each.name == "linucb_arm_impressions")
    assert len(family.samples) == MAX_ARM_SERIES + 1
    assert sum(sample.value for sample in family.samples) == 1000


def test_the_series_follow_the_most_shown_arms(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("linucb.telemetry.metrics.time", SimpleNamespace(monotonic=lambda: clock.now))
    metrics, arms = Metrics(), [f"arm-{number}" for number in range(300)]

    def with_series_after(impressions, seconds):
        clock.now += seconds
        metrics.count(Tally(np.zeros(len(Outcome), int), arms, impressions, impressions * 0, 0, 0))
        (family,) = (each for each in metrics.registry.collect() if each.name == "linucb_arm_impressions")
        return {sample.labels["arm"] for sample in family.samples} - {"(other)"}

    assert with_series_after(np.repeat([1, 9], [100, 200]), 0) == set(arms[100:])
    assert with_series_after(np.repeat([90, 1], [200, 100]), 1) == set(arms[:200])
    assert with_series_after(np.repeat([1, 0], [5, 295]), 3600) == set(arms[:5])


def test_lags_are_not_zero_while_unknown():
    registry = Metrics().registry

    assert np.isnan(registry.get_sample_value("linucb_input_lag_records", {"input": "rewards"}))
    assert np.isnan(registry.get_sample_value("linucb_journal_lag_records"))


def test_latencies_fall_into_cumulative_buckets():
    metrics = Metrics()
    metrics.latency.observe(np.array([-3, 1, 2, 7, 10**6]))

    name = "linucb_recommendation_latency_seconds"
    counts = [metrics.registry.get_sample_value(f"{name}_bucket", {"le": le}) for le in ("0.001", "0.005", "+Inf")]
    assert counts == [2, 3, 5]
    assert metrics.registry.get_sample_value(f"{name}_sum") == 1000.01
