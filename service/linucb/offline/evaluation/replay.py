"""Plays a policy against a log, on the service's engine (Li, Chu, Langford and Wang 2011).

The policy chooses before it sees a row's reward, and learns only from the rows that showed what it chose.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, Strings
from linucb.bandit.engine import Engine
from linucb.bandit.learner import Learner
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import features_of
from linucb.bandit.select.ranking import with_random_share
from linucb.offline.evaluation.rounds import Fate, Round
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules

Value = TypeVar("Value")
ArmValues = Sequence[float] | dict[str, Any]  # an arm's features, as numbers or by name


@dataclass(frozen=True)
class Pace:
    step_rows: int = 100  # how often the model is refreshed
    click_delay_seconds: float = 0.0  # the mean of an exponential distribution
    seed: int = 0


class Play(NamedTuple):
    """What a policy chose in a round. `arms` and `X` are its greedy choices, before the random share is mixed in."""

    propensities: Floats  # of the arms that the log showed
    arms: Strings
    X: Floats
    epsilon: float

    @classmethod
    def of(cls, round_: Round, arms: Strings, X: Floats, epsilon: float) -> "Play":
        agreed = (arms == round_.batch.arms).astype(np.float64)
        return cls(with_random_share(agreed, 1 / round_.arm_counts, epsilon), arms, X, epsilon)


class _Observations(NamedTuple):
    arms: Strings
    X: Floats
    amounts: Floats
    shown_seconds: Floats
    due_seconds: Floats

    def select(self, which: Mask) -> "_Observations":
        return _Observations._make(column[which] for column in self)


class FixedRanking:
    """A policy that shows the same arms in the same order to everyone, skipping those that are not on offer."""

    def __init__(self, arms: Sequence[str]) -> None:
        self._places = {arm: place for place, arm in enumerate(dict.fromkeys(arms))}
        self.never_offered = set(arms)

    def play(self, round_: Round, catalogue: Sequence[str]) -> Play:
        arms, X = np.full(len(round_.batch), None), round_.batch.X.copy()
        usual = self._among(catalogue) if len(round_.offered) < len(arms) else []
        for row, slot in enumerate(round_.ranks.tolist()):
            ranking = self._among(round_.offered[row]) if row in round_.offered else usual
            if slot < len(ranking):
                arms[row] = ranking[slot]
                if row in round_.offered_features:
                    X[row] = round_.offered_features[row][round_.offered[row].index(ranking[slot])]
        return Play.of(round_, arms, X, 0.0)

    def _among(self, offered: Sequence[str]) -> list[str]:
        ranking = sorted(self._places.keys() & offered, key=self._places.__getitem__)
        self.never_offered.difference_update(ranking)
        return ranking


class Player:
    """Runs one policy over the log, with a model of its own."""

    def __init__(self, table: Arms, policy: Policy, rules: Rules, pace: Pace, *, learns: bool) -> None:
        self.policy, self.learns, self.learned = policy, learns, 0
        self._table, self._rewards, self._pace = table, rules.rewards, pace
        self._learner = Learner(table, policy, rules.contexts.outlier_factor)
        # The random share is added exactly afterwards, which gives narrower intervals than drawing it.
        self._engine = Engine(table, policy.model_copy(update={"epsilon": 0.0}))
        # Tie-break keys must not come from the event ids: the logged policy may have drawn its own from those.
        self._random = np.random.default_rng(pace.seed)
        self._waiting: list[_Observations] = []

    def list_arms(self, catalogue: Sequence[str]) -> None:
        for arm in catalogue:
            self._table.set_status(arm, Status.STARTING)

    def set_features(self, features: Mapping[str, ArmValues]) -> None:
        for arm, vector in features.items():
            self._table.set_status(arm, Status(self._table.status[self._table.find([arm])[0]]), vector)
        if features and self.learns:
            self._learner.fit_if_due()

    def play(self, round_: Round) -> Play:
        n, epsilon = len(round_.batch), self.policy.epsilon
        arms, X = np.full(n, None), np.zeros_like(round_.batch.X)
        lengths = np.diff(round_.starts, append=n)
        seeds = self._random.bit_generator.random_raw(len(lengths)).repeat(lengths)
        _, firsts = np.unique(round_.starts // (self._pace.step_rows if self.learns else n), return_index=True)
        for rows in starmap(slice, pairwise([*round_.starts[firsts].tolist(), n])):  # steps of whole events
            self._choose(round_, rows, seeds[rows], arms[rows], X[rows])
            if self.learns:
                agrees = arms[rows] == round_.batch.arms[rows]
                propensities = with_random_share(agrees.astype(np.float64), 1 / round_.arm_counts[rows], epsilon)
                is_pinned = round_.fates[rows] == Fate.PINNED  # under every policy
                kept = np.flatnonzero((self._random.random(len(agrees)) < propensities) | is_pinned)
                self._learn(round_, rows.start + kept, rows)
        return Play.of(round_, arms, X, epsilon)

    def _choose(self, round_: Round, rows: slice, seeds: Hashes, arms: Strings, X: Floats) -> None:
        """Fills `arms` and `X` with what the policy would put in each row's slot."""
        slots, lists = round_.ranks[rows], (_within(round_.offered, rows), _within(round_.offered_features, rows))
        requests = Requests(round_.batch.X[rows], seeds, slots + 1, *lists)
        picks, _ = self._engine.recommend(requests)
        picks = picks.select(picks.slots == slots[picks.rows])
        arms[picks.rows], X[picks.rows] = picks.arms, features_of(picks, requests)

    def _learn(self, round_: Round, kept: Ints, step: slice) -> None:
        batch, self.learned = round_.batch, self.learned + len(kept)
        X, rewards = self._learner.weighted(batch.X[kept], round_.slots[kept]), batch.rewards[kept]
        shown = np.zeros(len(kept)) if batch.seconds is None else batch.seconds[kept]
        now = 0.0 if batch.seconds is None else float(batch.seconds[step].max())
        due = _Observations(batch.arms[kept], X, amounts_of(1.0, rewards), shown, shown)
        if self._pace.click_delay_seconds:
            parts = [*self._waiting, *self._delayed(due, rewards)]
            waiting = _Observations._make(map(np.concatenate, zip(*parts, strict=True)))
            due, self._waiting = waiting.select(waiting.due_seconds <= now), [waiting.select(waiting.due_seconds > now)]
        self._learner.learn(due.arms.tolist(), due.X, due.amounts, due.shown_seconds, now)

    def _delayed(self, shown: _Observations, rewards: Floats) -> list[_Observations]:
        """Delays the rewards. As in the service, a miss is learned at once and corrected by a reward in the window."""
        delays = self._random.exponential(self._pace.click_delay_seconds, len(rewards))
        late = shown._replace(due_seconds=shown.shown_seconds + delays)
        in_time = delays <= self._rewards.window_seconds
        if self._rewards.silence == "ignore":
            return [late.select(in_time)]
        misses = shown._replace(amounts=amounts_of(1.0, np.zeros(len(rewards))))
        return [misses, late._replace(amounts=amounts_of(0.0, rewards)).select(in_time & (rewards > 0))]


def _within(by_row: Mapping[int, Value], rows: slice) -> dict[int, Value]:
    if not by_row:
        return {}
    return {row - rows.start: by_row[row] for row in range(rows.start, rows.stop) if row in by_row}
