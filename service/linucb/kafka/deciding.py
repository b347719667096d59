"""Runs Decide, in its fixed order: the journal; once that is acknowledged, answers and dead letters; then offsets."""

import time
from collections.abc import Callable
from functools import partial

from confluent_kafka import Message

from linucb.bandit.arrays import Ints
from linucb.kafka.cluster import Cluster, now_ms
from linucb.kafka.dead_letters import DeadLetters
from linucb.kafka.following import Follower
from linucb.kafka.intake import BATCH_RECORDS, Intake, times_of
from linucb.kafka.routing import Envelopes, Router
from linucb.kafka.sending import Sender
from linucb.loop.decide import Decide, Decision
from linucb.loop.forward import Forward
from linucb.loop.journaling import Record
from linucb.telemetry.metrics import Metrics

_REWARDS_EVERY_SECONDS = 0.02  # no caller waits for them, and a few cost as much as one


class Deciding:
    def __init__(
        self, cluster: Cluster, follower: Follower, router: Router, dead_letters: DeadLetters, metrics: Metrics
    ) -> None:
        self._follower, self._router, self._dead_letters, self._metrics = follower, router, dead_letters, metrics
        self.decide, self._forward = Decide(cluster.settings), Forward(cluster.settings)
        self.decide.engine(follower.model)
        self._journal, self._journal_topic = Sender(cluster), cluster.topic("journal")
        self._contexts = Intake(cluster, "contexts", dead_letters.sender)
        self._rewards = Intake(cluster, "rewards", dead_letters.sender)
        self._pulse, self._rewards_are_behind, self._rewards_due = cluster.pulse, False, 0.0

    def take(self, timeout_seconds: float) -> tuple[list[Message], list[Message]]:
        """Contexts and rewards, for `handle`. While rewards are behind, contexts wait."""
        contexts = [] if self._rewards_are_behind else self._contexts.take(timeout_seconds)
        if not self._rewards_are_behind and time.monotonic() < self._rewards_due:
            return contexts, []
        rewards = self._rewards.take(0)
        self._rewards_are_behind = len(rewards) >= BATCH_RECORDS
        self._rewards_due = time.monotonic() + _REWARDS_EVERY_SECONDS
        return contexts, rewards

    def handle(self, contexts: list[Message], rewards: list[Message], meanwhile: Callable[[], None]) -> None:
        """Calls `meanwhile` once, while the broker writes the journal."""
        steps = [self._journal_rewards(rewards)] if rewards else []
        if contexts:
            steps.append(self._journal_contexts(contexts))
        meanwhile()
        self._contexts.store_if_due()
        self._rewards.store_if_due()
        self._journal.wait()
        for finish in reversed(steps):
            finish()
        self._contexts.handled()
        self._rewards.handled()

    def close(self) -> None:
        self._contexts.close()
        self._rewards.close()

    def _journal_rewards(self, messages: list[Message]) -> Callable[[], None]:
        records, refusals = self._forward(list(map(Message.value, messages)), times_of(messages, now_ms()))
        for record in records:
            self._journal.send(self._journal_topic, record.value, partition=record.partition)
        return partial(self._dead_letters.send, messages, refusals)

    def _journal_contexts(self, messages: list[Message]) -> Callable[[], None]:
        now = now_ms()
        envelopes, times_ms = self._router.envelopes(messages), times_of(messages, now)
        values = list(map(Message.value, messages))
        finish: Callable[[], None] | None = None
        for decision in self.decide.in_portions(self._follower.model, values, times_ms, now, envelopes.refusals):
            # Only the last portion waits for `handle`, so that no more than two are in memory.
            if finish:
                self._journal.wait()
                finish()
                self._pulse.beat()
            for record in decision.records:
                receipt = partial(_stamped, decision, record)
                self._journal.send(self._journal_topic, record.value, partition=record.partition, receipt=receipt)
            finish = partial(self._answer, messages, envelopes, times_ms, decision, *decision.recommendations())
        assert finish
        return finish

    def _answer(
        self,
        messages: list[Message],
        envelopes: Envelopes,
        times_ms: Ints,
        decision: Decision,
        inputs: list[int],
        answers: list[bytes],
    ) -> None:
        refusals, recommended = decision.refusals, inputs
        if refusals:
            by_input: dict[int, bytes | None] = dict(zip(inputs, answers, strict=True))
            for index, refusal in refusals.items():
                by_input[index] = self.decide.answer_to_refused(messages[index].value(), refusal)
            recommended = [index for index in inputs if index not in refusals]
            inputs = sorted(index for index, answer in by_input.items() if answer)
            answers = [by_input[index] or b"" for index in inputs]
        self._router.send(envelopes, inputs, answers)
        self._dead_letters.send(messages, refusals)
        self._metrics.recommendations.inc(len(recommended))
        self._metrics.latency.observe(
            now_ms() - (times_ms[recommended] if len(recommended) < len(times_ms) else times_ms)
        )
        for (feature, kind), count in decision.oddities.items():
            self._metrics.feature_oddities.labels(feature, kind).inc(count)


def _stamped(decision: Decision, record: Record, receipt: Message) -> None:
    decision.stamped(record, receipt.timestamp()[1])
