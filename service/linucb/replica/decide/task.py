"""Runs Decide. Each batch is journaled first, then answered or dead-lettered, and only then committed."""

import time
from collections.abc import Callable

from confluent_kafka import Message

from linucb.core.codec.protocol import Values
from linucb.core.decide.responder import Answers, DecidedPortion, Responder
from linucb.core.decide.rewards import Forward
from linucb.errors import Refusal
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.replica.decide.inputs import InputConsumer, times_of
from linucb.replica.decide.journal_writer import JournalWriter
from linucb.replica.decide.replies import Envelopes, Router
from linucb.telemetry.metrics import Metrics

_REWARDS_EVERY_SECONDS = 0.02  # rewards are batched, since no caller waits for them
_REWARDS_A_TURN = 2000  # about 5 ms of work; a turn takes more if it has more contexts

RewardBatches = dict[InputConsumer, list[Message]]


class DecideTask:
    """Feeds contexts and rewards to the core's Decide, and writes what it returns."""

    def __init__(
        self,
        cluster: Cluster,
        changelog: Changelog,
        responder: Responder,
        inputs: list[InputConsumer],
        router: Router,
        metrics: Metrics,
    ) -> None:
        self._changelog, self._router, self._outputs, self._metrics = changelog, router, router.outputs, metrics
        self._responder, self._codec = responder, responder.codec
        self._forward = Forward(cluster.settings, responder.codec)
        self._journal, self._keeps_expired = JournalWriter(cluster), cluster.settings.contexts.keep_expired
        self._inputs, self._is_filtered = inputs, bool(cluster.settings.contexts.when)
        self._contexts = inputs[0]
        self._extra = dict.fromkeys(inputs[1:], 0)  # for each reward topic, how many more records its next turn takes
        self._health, self._now_ms = cluster.health, cluster.clock.now_ms
        self._rewards_are_behind, self._rewards_due = False, 0.0

    def consume(self, timeout_seconds: float) -> tuple[list[Message], RewardBatches]:
        """Returns contexts and rewards for `handle`. A turn takes some of every input, so none starves another."""
        contexts = self._contexts.consume(0 if self._rewards_are_behind else timeout_seconds)
        if not self._rewards_are_behind and time.monotonic() < self._rewards_due:
            return contexts, {}
        most = {consumer: _REWARDS_A_TURN + len(contexts) + extra for consumer, extra in self._extra.items()}
        rewards = {consumer: batch for consumer in most if (batch := consumer.consume(0, most[consumer]))}
        self._rewards_are_behind = any(len(batch) >= most[consumer] for consumer, batch in rewards.items())
        self._rewards_due = time.monotonic() + _REWARDS_EVERY_SECONDS
        return contexts, rewards

    def handle(self, contexts: list[Message], rewards: RewardBatches, while_waiting: Callable[[float], None]) -> None:
        """Handles a batch. While the journal is written, it calls `while_waiting` with the seconds just spent."""
        started = time.monotonic()
        refused = [(batch, self._forward_rewards(consumer, batch)) for consumer, batch in rewards.items()]
        contexts, values, unreadable = self._wanted(contexts)
        if contexts:
            self._answer(contexts, values, unreadable, while_waiting, started)
        else:
            while_waiting(time.monotonic() - started)
            self._store_offsets()
        self._cancel(self._router.undelivered())
        self._journal.flush()
        for batch, refusals in refused:
            self._outputs.send_dead_letters(batch, refusals)
        for consumer in self._inputs:
            consumer.handled()

    def _forward_rewards(self, consumer: InputConsumer, messages: list[Message]) -> dict[int, Refusal]:
        """Sends a batch's rewards to the journal, and returns its refusals."""
        values, unreadable = consumer.delay.values_of(messages)
        rewards = self._codec.decode_rewards(values, consumer.topic)
        sources = list(map(messages.__getitem__, rewards.inputs.tolist()))
        self._journal.send(self._forward.records_of(rewards, times_of(sources, self._now_ms())))
        self._extra[consumer] = rewards.skipped * 2 // 3  # a skipped record costs about a third of a reward
        if skipped := rewards.skipped - len(unreadable.keys() - rewards.refusals.keys()):
            self._metrics.skipped.labels("rewards").inc(skipped)
        if consumer.topic != self._contexts.topic:
            return rewards.refusals | unreadable
        # A record of a shared topic that cannot be read at all is refused once, as a context.
        broken = [index for index, refusal in rewards.refusals.items() if refusal.code == "invalid_json"]
        also_contexts = {broken[nth] for nth in self._codec.contexts_among([values[index] for index in broken])}
        return {index: refusal for index, refusal in rewards.refusals.items() if index not in also_contexts}

    def _wanted(self, messages: list[Message]) -> tuple[list[Message], Values, dict[int, Refusal]]:
        """Returns the contexts, their JSON, and the refusals of those that do not fit their schema.

        The records that `contexts.when` skips go no further, so none of them is shed, answered or refused.
        """
        if not messages:
            return [], [], {}
        values, unreadable = self._contexts.delay.values_of(messages)
        if not self._is_filtered:
            return messages, values, unreadable
        wanted = self._codec.contexts_among(values)
        if unreadable:
            wanted = sorted({*wanted, *unreadable})
            unreadable = {nth: unreadable[index] for nth, index in enumerate(wanted) if index in unreadable}
        self._metrics.skipped.labels("contexts").inc(len(messages) - len(wanted))
        return list(map(messages.__getitem__, wanted)), list(map(values.__getitem__, wanted)), unreadable

    def _answer(
        self,
        messages: list[Message],
        values: Values,
        unreadable: dict[int, Refusal],
        while_waiting: Callable[[float], None],
        started: float,
    ) -> None:
        responder, envelopes = self._responder, self._router.envelopes(messages)
        times_ms = times_of(messages, self._now_ms())
        for draft in responder.decided_portions(
            lambda: self._changelog.served, values, times_ms, envelopes.refusals | unreadable, self._now_ms
        ):
            self._journal.send(draft.decision.records)
            while_waiting(time.monotonic() - started)
            self._store_offsets()
            outputs = responder.answers(draft, values, self._journal.flush())
            self._send(messages, envelopes, outputs)
            self._count(draft, outputs)
            self._health.beat()
            started = time.monotonic()

    def _send(self, messages: list[Message], envelopes: Envelopes, outputs: Answers) -> None:
        for inputs, answers in (outputs.recommended, outputs.refused):
            if inputs:
                self._router.send(envelopes, inputs, answers)
        self._cancel(outputs.unseen)
        self._outputs.send_dead_letters(messages, outputs.refusals)
        for shed in outputs.shed:
            if self._keeps_expired:
                self._outputs.send_dead_letters(messages, dict.fromkeys(shed.inputs.tolist(), shed.refusal))
            else:
                self._metrics.dead_letters.labels(shed.refusal.code).inc(len(shed.inputs))

    def _cancel(self, event_ids: list[str]) -> None:
        if event_ids:
            self._journal.send(self._forward.cancel(event_ids, self._now_ms()))

    def _store_offsets(self) -> None:
        for consumer in self._inputs:
            consumer.store_if_due()

    def _count(self, draft: DecidedPortion, outputs: Answers) -> None:
        metrics = self._metrics
        metrics.recommendations.inc(len(outputs.times_ms))
        metrics.latency.observe(self._now_ms() - outputs.times_ms)
        if outputs.stale or draft.decision.outliers:
            metrics.stale_contexts.inc(outputs.stale)
            metrics.outliers.inc(draft.decision.outliers)
        for (feature, kind), count in draft.decision.anomalies.items():
            metrics.feature_anomalies.labels(feature, kind).inc(count)
