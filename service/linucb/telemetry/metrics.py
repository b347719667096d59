"""Every metric. Counters count what this replica did, so their sum over replicas is right."""

import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from linucb.bandit.arrays import Ints
from linucb.bandit.refusal import Code
from linucb.loop.changes import Outcome
from linucb.loop.writer import Tally

MAX_ARM_SERIES = 200
_IDLE_ARM_SECONDS = 900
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


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._answering()
        self._learning()
        self._state()
        self._arm_series: OrderedDict[str, tuple[float, Counter, Counter]] = OrderedDict()

    def _answering(self) -> None:
        counter = self._counter
        self.recommendations = counter("recommendations", "Contexts answered with a recommendation.")
        self.dead_letters = counter(
            "dead_letters", "Input records refused. Expired ones are not copied to the topic.", "reason"
        )
        for code in get_args(Code):
            self.dead_letters.labels(code)
        self.feature_oddities = counter(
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

    def _learning(self) -> None:
        counter = self._counter
        self._impressions = counter("impressions", "Impressions opened, each once however often it was answered.")
        self._clicks = counter("clicks", "Impressions that got a reward above 0.")
        self._random_impressions = counter("random_impressions", "The impressions that came from the random share.")
        self._random_clicks = counter("random_clicks", "The clicks on impressions from the random share.")
        capped = f"At most {MAX_ARM_SERIES} arms have a series; the rest share {_OTHER_ARMS}."
        self._arm_impressions = counter("arm_impressions", f"Impressions by arm. {capped}", "arm")
        self._arm_clicks = counter("arm_clicks", "Clicks by arm, capped likewise.", "arm")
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

    def _state(self) -> None:
        gauge = self._gauge
        self.ctr = gauge("ctr", "Clicks by impressions over all replicas, with a half-life of five minutes.")
        self.expected_ctr = gauge("expected_ctr", "The CTR that the guard expects, from before any fall in clicks.")
        self.working = gauge("working", "1 while this replica reaches Kafka and is in its groups, as /readyz says.")
        self.clock_skew = gauge("clock_skew_seconds", "How far this replica's clock is ahead of the broker's.")
        self.pending_impressions = gauge("pending_impressions", "Impressions with an open window on this replica.")
        self.learning_paused = gauge("learning_paused", "1 while learning is paused, by hand or by the guard.")
        self.model_version = gauge("model_version", "The offset of the last update that this replica has read.")
        self.arms = gauge("arms", "Active arms in the catalogue.")
        self.journal_gaps = gauge("journal_gaps", "How often the model has had to skip an expired part of the journal.")
        self.last_snapshot = gauge("last_snapshot_timestamp_seconds", "When the newest snapshot was written; else 0.")
        self.snapshot_age = gauge("snapshot_age_seconds", "Since the newest snapshot, or this replica's start if none.")
        self.input_lag = gauge("input_lag_records", "Records not yet handled, over all replicas.", "input")
        self.journal_lag = gauge("journal_lag_records", "Journal records not yet in the model, over all replicas.")
        self.model_lag = gauge("model_lag_records", "Updates that this replica has yet to read.")
        self.forget_lags()
        self.restarts = self._counter("restarts", "Times that this replica started its parts again after a fault.")
        self.background_failures = self._counter(
            "background_failures", "Failures of a background task: mark, snapshot, trim, survey or topics.", "task"
        )
        for task in ("mark", "snapshot", "trim", "survey", "topics"):
            self.background_failures.labels(task)

    def forget_lags(self) -> None:
        """Sets the lags to NaN, since an unknown lag must not read as none."""
        for lag in (*map(self.input_lag.labels, ("contexts", "rewards")), self.journal_lag, self.model_lag):
            lag.set(math.nan)

    def count(self, tally: Tally) -> None:
        """Counts an update of this replica's that the model has taken."""
        self._impressions.inc(int(tally.impressions.sum()))
        self._clicks.inc(int(tally.clicks.sum()))
        self._random_impressions.inc(tally.random_impressions)
        self._random_clicks.inc(tally.random_clicks)
        for outcome in tally.outcomes.nonzero()[0].tolist():
            self._outcomes[Outcome(outcome)].inc(int(tally.outcomes[outcome]))
        now, series = time.monotonic(), self._arm_series
        self._drop_idle_arms(now)
        others = np.ones(len(tally.arms), bool)
        for nth, arm in enumerate(tally.arms):
            if arm in series or (len(series) < MAX_ARM_SERIES and arm != _OTHER_ARMS):
                others[nth] = False
                self._count_arm(arm, int(tally.impressions[nth]), int(tally.clicks[nth]), now)
        if others.any():
            self._arm_impressions.labels(_OTHER_ARMS).inc(int(tally.impressions[others].sum()))
            self._arm_clicks.labels(_OTHER_ARMS).inc(int(tally.clicks[others].sum()))

    def _count_arm(self, arm: str, impressions: int, clicks: int, now: float) -> None:
        known = self._arm_series.pop(arm, None)
        shown, clicked = known[1:] if known else (self._arm_impressions.labels(arm), self._arm_clicks.labels(arm))
        self._arm_series[arm] = now, shown, clicked
        shown.inc(impressions)
        if clicks:
            clicked.inc(clicks)

    def _drop_idle_arms(self, now: float) -> None:
        series = self._arm_series
        while series and next(iter(series.values()))[0] < now - _IDLE_ARM_SECONDS:
            arm, _ = series.popitem(last=False)
            self._arm_impressions.remove(arm)
            self._arm_clicks.remove(arm)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"linucb_{name}_total", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"linucb_{name}", meaning, labels, registry=self.registry)
