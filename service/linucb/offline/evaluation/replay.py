"""Plays a policy against a log, on the service's engine (Li, Chu, Langford and Wang 2011).

The policy chooses before it sees a row's reward, and learns only from the rows that showed what it chose.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Strings
from linucb.bandit.engine import Engine
from linucb.bandit.learner import Learner
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import features_of
from linucb.offline.evaluation.rounds import Round, steps_of
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules

Value = TypeVar("Value")


@dataclass(frozen=True)
class Pace:
    step_rows: int = 100  # how often the model is refreshed
    click_delay_seconds: float = 0.0  # the mean of an exponential distribution
    seed: int = 0


class Play(NamedTuple):
    """What a policy did in a round. `arms` and `X` are its best choices, before its random share."""

    chances: Floats  # of what the log showed
    arms: Strings
    X: Floats
    epsilon: float


class _Observations(NamedTuple):
    arms: Strings
    X: Floats
    amounts: Floats
    shown_seconds: Floats
    due_seconds: Floats


def random_play(round_: Round) -> Play:
    return Play(round_.random_chances, round_.batch.arms, round_.batch.X, 1.0)


class Player:
    def __init__(self, table: Arms, policy: Policy, rules: Rules, pace: Pace, *, learns: bool) -> None:
        self.policy, self.learns, self.learned = policy, learns, 0
        self._table, self._rewards, self._pace = table, rules.rewards, pace
        self._learner = Learner(table, policy, rules.contexts.outlier_factor)
        # The random share is added exactly afterwards, which gives narrower intervals than drawing it.
        self._engine = Engine(table, policy.model_copy(update={"epsilon": 0.0}))
        # Lots must not come from the event ids: the logged policy may have drawn its own from them.
        self._random = np.random.default_rng(pace.seed)
        self._waiting: _Observations | None = None

    def list_arms(self, catalogue: Sequence[str]) -> None:
        for arm in catalogue:
            self._table.set_status(arm, Status.STARTING)

    def set_status(self, features: Mapping[str, Sequence[float]]) -> None:
        for arm, vector in features.items():
            self._table.set_status(arm, Status(self._table.status[self._table.find([arm])[0]]), vector)

    def play(self, round_: Round) -> Play:
        n, epsilon = len(round_), self.policy.epsilon
        arms, X = np.full(n, None), np.zeros_like(round_.batch.X)
        lengths = np.diff(round_.starts, append=n)
        seeds = self._random.bit_generator.random_raw(len(lengths)).repeat(lengths)
        for rows in steps_of(round_, self._pace.step_rows) if self.learns else [slice(0, n)]:
            self._choose(round_, rows, seeds[rows], arms[rows], X[rows])
            if self.learns:
                agrees = arms[rows] == round_.batch.arms[rows]
                chances = epsilon / round_.choices[rows] + (1 - epsilon) * agrees
                self._learn(round_, rows.start + np.flatnonzero(self._random.random(len(chances)) < chances), rows)
        agreed = round_.chained((arms == round_.batch.arms).astype(np.float64))
        return Play(epsilon * round_.random_chances + (1 - epsilon) * agreed, arms, X, epsilon)

    def _choose(self, round_: Round, rows: slice, seeds: Hashes, arms: Strings, X: Floats) -> None:
        """Fills `arms` and `X` with what the policy would put in each row's slot."""
        slots, lists = round_.slots[rows], (_within(round_.offered, rows), _within(round_.offered_features, rows))
        requests = Requests(round_.batch.X[rows], seeds, slots + 1, *lists)
        picks, _ = self._engine.recommend(requests)
        picks = picks.select(picks.slots == slots[picks.rows])
        arms[picks.rows], X[picks.rows] = picks.arms, features_of(picks, requests)

    def _learn(self, round_: Round, kept: Ints, step: slice) -> None:
        batch, self.learned = round_.batch, self.learned + len(kept)
        X, rewards = self._learner.weighted(batch.X[kept], round_.slots[kept]), batch.rewards[kept]
        shown = np.zeros(len(kept)) if batch.seconds is None else batch.seconds[kept]
        now = 0.0 if batch.seconds is None else float(batch.seconds[step].max())
        lessons = _Observations(batch.arms[kept], X, amounts_of(1.0, rewards), shown, shown)
        if self._pace.click_delay_seconds:
            lessons = self._due(self._delayed(lessons, rewards), now)
        self._learner.learn(lessons.arms.tolist(), lessons.X, lessons.amounts, lessons.shown_seconds, now)

    def _delayed(self, lessons: _Observations, rewards: Floats) -> list[_Observations]:
        """As in the service: a miss at once, corrected by a reward that comes within the window."""
        delays = self._random.exponential(self._pace.click_delay_seconds, len(rewards))
        late = lessons._replace(due_seconds=lessons.shown_seconds + delays)
        in_time = delays <= self._rewards.window_seconds
        if self._rewards.silence == "ignore":
            return [_Observations._make(column[in_time] for column in late)]
        corrections = late._replace(amounts=amounts_of(0.0, rewards))
        misses = lessons._replace(amounts=amounts_of(1.0, np.zeros(len(rewards))))
        return [misses, _Observations._make(column[in_time & (rewards > 0)] for column in corrections)]

    def _due(self, new: list[_Observations], now_seconds: float) -> _Observations:
        parts = new if self._waiting is None else [self._waiting, *new]
        lessons = _Observations._make(map(np.concatenate, zip(*parts, strict=True)))
        is_due = lessons.due_seconds <= now_seconds
        self._waiting = _Observations._make(column[~is_due] for column in lessons)
        return _Observations._make(column[is_due] for column in lessons)


def _within(by_row: Mapping[int, Value], rows: slice) -> dict[int, Value]:
    if not by_row:
        return {}
    return {row - rows.start: by_row[row] for row in range(rows.start, rows.stop) if row in by_row}
