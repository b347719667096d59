"""Every Prometheus metric. A counter counts only what this replica did, so it can be summed over replicas."""

import heapq
import math
import time
from collections.abc import Callable, Iterator
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from linucb.bandit.arrays import Ints
from linucb.bandit.model.arms import is_active
from linucb.core.join.changes import Outcome
from linucb.core.join.writer import Tally
from linucb.core.model.model import Model
from linucb.errors import Code
from linucb.telemetry.experiment import ExperimentMetrics

MAX_ARM_SERIES = 200
_RANKED_ARMS = 10 * MAX_ARM_SERIES
_RANK_SECONDS, _RANK_HALF_LIFE_SECONDS = 1, 300
_LEAST_WEIGHT = 0.125  # what is left of one impression after 15 minutes
_INCUMBENCY = 1.25  # an arm keeps its series against one that is only a little ahead, so that series do not churn
_OTHER_ARMS = "(other)"
_LATENCY_BOUNDS_MS = np.array([1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000])


class Latency(Collector):
    """A histogram that takes a batch at once; prometheus_client's costs a microsecond a value."""

    def __init__(self) -> None:
        self._counts, self._sum_ms = np.zeros(len(_LATENCY_BOUNDS_MS) + 1, np.int64), 0

    def observe(self, latencies_ms: Ints) -> None:
        self._counts += np.bincount(_LATENCY_BOUNDS_MS.searchsorted(latencies_ms), minlength=len(self._counts))
        self._sum_ms += int(np.maximum(latencies_ms, 0).sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        bounds = [*map(str, (_LATENCY_BOUNDS_MS / 1000).tolist()), "+Inf"]
        yield HistogramMetricFamily(
            "linucb_recommendation_latency_seconds",
            "From a context's Kafka timestamp until its recommendation is handed to the producer.",
            list(zip(bounds, self._counts.cumsum().tolist(), strict=True)),
            self._sum_ms / 1000,
        )


class ArmSeries:
    """Counts impressions and clicks by arm, with a series for each of the arms that were lately shown most."""

    def __init__(self, impressions: Counter, clicks: Counter) -> None:
        self._impressions, self._clicks = impressions, clicks
        self._series: dict[str, tuple[Counter, Counter]] = {}
        self._weights: dict[str, float] = {}  # impressions, fading with age
        self._ranked_at = -math.inf

    def count(self, arms: list[str], impressions: list[int], clicks: list[int]) -> None:
        weights, series, elapsed = self._weights, self._series, time.monotonic() - self._ranked_at
        if is_due := elapsed >= _RANK_SECONDS:
            fading = 0.5 ** (elapsed / _RANK_HALF_LIFE_SECONDS)
            weights.update({arm: weight * fading for arm, weight in weights.items()})
        for arm, shown in zip(arms, impressions, strict=True):
            weights[arm] = weights.get(arm, 0) + shown
        if is_due or len(series) < min(len(weights), MAX_ARM_SERIES):
            self._rank()
        if is_due:
            self._ranked_at = time.monotonic()
        other_impressions = other_clicks = 0
        for arm, shown, clicked in zip(arms, impressions, clicks, strict=True):
            if counters := series.get(arm):
                counters[0].inc(shown)
                if clicked:
                    counters[1].inc(clicked)
            else:
                other_impressions, other_clicks = other_impressions + shown, other_clicks + clicked
        if other_impressions or other_clicks:
            self._impressions.labels(_OTHER_ARMS).inc(other_impressions)
            self._clicks.labels(_OTHER_ARMS).inc(other_clicks)

    def _rank(self) -> None:
        weights, series = self._weights, self._series
        shown = (arm for arm, weight in weights.items() if weight >= _LEAST_WEIGHT and arm != _OTHER_ARMS)
        ranked = heapq.nlargest(_RANKED_ARMS, shown, lambda arm: weights[arm] * (_INCUMBENCY if arm in series else 1))
        self._weights, leading = {arm: weights[arm] for arm in ranked}, set(ranked[:MAX_ARM_SERIES])
        for arm in series.keys() - leading:
            del series[arm]
            self._impressions.remove(arm)
            self._clicks.remove(arm)
        for arm in leading - series.keys():
            series[arm] = self._impressions.labels(arm), self._clicks.labels(arm)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter, gauge = self._counter, self._gauge

        self.recommendations = counter("recommendations", "Contexts answered with a recommendation.")
        self.dead_letters = counter(
            "dead_letters", "Input records refused. Expired ones are not copied to the topic.", "reason"
        )
        for code in get_args(Code):
            self.dead_letters.labels(code)
        self.skipped = counter("skipped_records", "Input records that no `when` matched.", "input")
        for each in ("contexts", "rewards"):
            self.skipped.labels(each)
        self.delayed = gauge("delayed_records", "Input records that wait for their schema from the registry.")
        self.feature_anomalies = counter(
            "feature_oddities", "Named feature values that were missing, clipped or other.", "feature", "kind"
        )
        self.reply_topics_ignored = counter(
            "reply_topics_ignored", "Contexts whose kafka_replyTopic is not in topics.replies."
        )
        self.stale_contexts = counter(
            "stale_contexts", "Contexts answered after contexts.max_age_seconds, which teach nothing."
        )
        self.outliers = counter("outliers", "Impressions whose features were scaled down before they were learned.")
        self.refused_outputs = counter(
            "refused_outputs", "Answers and dead letters that Kafka refused, and that were dropped.", "topic"
        )
        self.latency = Latency()
        self.registry.register(self.latency)

        self._impressions = counter("impressions", "Impressions opened, each once however often it was answered.")
        self._clicks = counter("clicks", "Impressions that got a reward above 0.")
        self._reward = counter("reward", "The sum of the rewards of those clicks.")
        self._random_impressions = counter("random_impressions", "The impressions that came from the random share.")
        self._random_clicks = counter("random_clicks", "The clicks on impressions from the random share.")
        capped = f"The {MAX_ARM_SERIES} most shown arms have a series; the rest share {_OTHER_ARMS}."
        self._by_arm = ArmSeries(
            counter("arm_impressions", f"Impressions by arm. {capped}", "arm"),
            counter("arm_clicks", "Clicks by arm, capped likewise.", "arm"),
        )
        rewards = counter(
            "rewards", "Rewards: credited, repeat, unmatched, wrong_arm, cancelled, or void (event).", "outcome"
        )
        repeats = counter(
            "repeated_contexts", "Contexts answered again: same arms, void (others), or late (closed).", "outcome"
        )
        self._outcomes = {
            Outcome.CREDITED: rewards.labels("credited"),
            Outcome.REPEAT: rewards.labels("repeat"),
            Outcome.UNMATCHED: rewards.labels("unmatched"),
            Outcome.WRONG_ARM: rewards.labels("wrong_arm"),
            Outcome.CANCELLED: rewards.labels("cancelled"),
            Outcome.REWARD_VOID: rewards.labels("void"),
            Outcome.CONTEXT_SAME: repeats.labels("same"),
            Outcome.CONTEXT_VOID: repeats.labels("void"),
            Outcome.CONTEXT_LATE: repeats.labels("late"),
            Outcome.CAPPED: counter("capped_impressions", "Impressions whose window the cap cut short."),
            Outcome.EXPIRED: counter("expired_impressions", "Impressions journaled too late to count."),
            Outcome.DAMAGED: counter("damaged_journal_records", "Journal records that were skipped as unreadable."),
        }

        self.ctr = gauge("ctr", "Clicks by impressions over all replicas, with a half-life of five minutes.")
        self.mean_reward = gauge("mean_reward", "Reward by impressions, measured likewise.")
        self._experiment = ExperimentMetrics()
        self.registry.register(self._experiment)
        self.expected_ctr = gauge("expected_ctr", "The CTR that the guard expects, from before any fall in clicks.")
        self.working = gauge("working", "1 while this replica reaches Kafka and is in its groups, as /readyz says.")
        self.clock_skew = gauge("clock_skew_seconds", "How far this replica's clock is ahead of the broker's.")
        self.pending_impressions = gauge("pending_impressions", "Impressions with an open window on this replica.")
        self.learning_paused = gauge("learning_paused", "1 while learning is paused, by hand or by the guard.")
        self.model_version = gauge("model_version", "The offset of the last update that this replica's answers show.")
        self.arms = gauge("arms", "Active arms in the catalogue.")
        self.journal_gaps = gauge("journal_gaps", "How often the model has had to skip an expired part of the journal.")
        self.last_snapshot = gauge("last_snapshot_timestamp_seconds", "When the newest snapshot was written; else 0.")
        self.snapshot_age = gauge("snapshot_age_seconds", "Since the newest snapshot, or this replica's start if none.")
        self.input_lag = gauge("input_lag_records", "Records not yet handled, over all replicas.", "input")
        self.journal_lag = gauge("journal_lag_records", "Journal records not yet in the model, over all replicas.")
        self.model_lag = gauge("model_lag_records", "Updates that this replica has yet to read.")
        self.forget_lags()
        self.restarts = counter("restarts", "Times that this replica started its parts again after a fault.")
        self.background_failures = counter(
            "background_failures", "Failures of a background task: mark, snapshot, trim, fit, survey or topics.", "task"
        )
        for task in ("mark", "snapshot", "trim", "fit", "survey", "topics"):
            self.background_failures.labels(task)

    def follow(self, model: Callable[[], Model]) -> None:
        """Has the gauges that describe the model read it at each scrape."""
        self.ctr.set_function(lambda: model().ctr)
        self.mean_reward.set_function(lambda: model().state.mean_reward)
        self._experiment.counts = lambda: model().state.experiment
        self.expected_ctr.set_function(lambda: model().expected_ctr)
        self.model_version.set_function(lambda: model().version)
        self.learning_paused.set_function(lambda: model().state.pause is not None)
        self.journal_gaps.set_function(lambda: model().state.gaps)
        self.arms.set_function(lambda: int(np.count_nonzero(is_active(model().arms.status))))

    def forget_lags(self) -> None:
        """Sets the lags to NaN, since an unknown lag must not read as none."""
        for lag in (*map(self.input_lag.labels, ("contexts", "rewards")), self.journal_lag, self.model_lag):
            lag.set(math.nan)

    def count(self, tally: Tally) -> None:
        """Counts an update that this replica wrote and the model accepted."""
        self._impressions.inc(int(tally.impressions.sum()))
        self._clicks.inc(int(tally.clicks.sum()))
        self._reward.inc(tally.reward)
        self._random_impressions.inc(tally.random_impressions)
        self._random_clicks.inc(tally.random_clicks)
        for outcome in tally.outcomes.nonzero()[0].tolist():
            self._outcomes[Outcome(outcome)].inc(int(tally.outcomes[outcome]))
        self._by_arm.count(tally.arms, tally.impressions.tolist(), tally.clicks.tolist())

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"linucb_{name}_total", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"linucb_{name}", meaning, labels, registry=self.registry)
