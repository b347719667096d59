"""Judges several policies in one pass over a log."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.bandit.model.arms import Arms
from linucb.errors import Failure
from linucb.offline.evaluation.estimators import RewardModel, Tally, terms_of
from linucb.offline.evaluation.facts import Facts
from linucb.offline.evaluation.offers import Offers
from linucb.offline.evaluation.replay import ArmValues, FixedRanking, Pace, Play, Player
from linucb.offline.evaluation.rounds import Round, round_of, whole_events
from linucb.offline.logs.batch import LogBatch
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules

LOGGED, UNIFORM = 0, 1  # the policies that every evaluation has, before those of the plan
FIXED_RANKING = "fixed ranking"  # the name of the last policy, if the plan has a ranking
_MOST_PERIODS = 80


@dataclass(frozen=True)
class Plan:
    policies: Mapping[str, Policy]
    start: Arms | None = None  # a trained model, where the policies do not start blank
    learns: bool = True
    pace: Pace = field(default_factory=Pace)
    arm_features: Mapping[str, ArmValues] = field(default_factory=dict)
    assume_uniform: bool = False
    ranking: Sequence[str] = ()  # a fixed ranking to judge as well


@dataclass(frozen=True)
class LogPeriod:
    """The totals of a run of rows, which make one point of a chart."""

    rows: int
    sums: Floats  # (policies, TERMS)
    choices: list[Counter[str]]  # how often each policy chose each arm, in the judged rows
    end_seconds: float | None

    def __add__(self, later: "LogPeriod") -> "LogPeriod":
        choices = [one + other for one, other in zip(self.choices, later.choices, strict=True)]
        return LogPeriod(self.rows + later.rows, self.sums + later.sums, choices, later.end_seconds)


class Evaluation:
    """Plays every policy of a plan against a log, and keeps the sums from which the verdict and charts are made."""

    def __init__(self, rules: Rules, plan: Plan) -> None:
        self.plan, self.names = plan, ["logged", "uniform", *plan.policies]
        self.ranking = FixedRanking(plan.ranking) if plan.ranking else None
        if self.ranking:
            self.names.append(FIXED_RANKING)
        self.players = [
            Player(_first_model(plan, rules), policy, rules, plan.pace, learns=plan.learns)
            for policy in plan.policies.values()
        ]
        self.tally, self.facts = Tally(len(self.names)), Facts()
        self.periods: list[LogPeriod] = []
        self._model = RewardModel(rules.features)
        self._catalogue: Sequence[str] = ()
        self._is_capped = bool(rules.ranking.at_most)
        self._arm_features: dict[str, ArmValues] = {}
        self._add_features(plan.arm_features)

    def run(self, batches: Iterable[LogBatch], offers: Offers) -> "Evaluation":
        for batch in whole_events(batches):
            round_ = round_of(batch, offers, assume_uniform=self.plan.assume_uniform, is_capped=self._is_capped)
            if offers.catalogue and not self._catalogue:
                self._catalogue = offers.catalogue
                for player in self.players:
                    player.list_arms(self._catalogue)
            self._add_features(batch.arm_features)
            self._check_needs(batch)
            self._add(round_)
        return self

    def merged_periods(self, count: int) -> list[LogPeriod]:
        """Returns the periods, merged with their neighbours until there are at most `count` + 1."""
        merged = self.periods[:1]
        for period in self.periods[1:]:
            merged.append(merged.pop() + period if merged[-1].rows * count < self.facts.impressions else period)
        return merged

    def _add(self, round_: Round) -> None:
        self.facts.add(round_)
        uniform = Play(1 / round_.arm_counts, round_.batch.arms, round_.batch.X, epsilon=1.0)
        playing = [] if round_.propensities is None else [uniform, *(p.play(round_) for p in self.players)]
        if playing and self.ranking:
            playing.append(self.ranking.play(round_, self._catalogue))
        terms = terms_of(round_, playing, self._model, self._catalogue)
        terms = np.pad(terms, [(0, 0), (0, len(self.names) - terms.shape[1]), (0, 0)])
        self.tally.add(round_, terms)
        self._model.learn(round_)
        choices: list[Counter[str]] = [Counter() for _ in self.names]
        choices[LOGGED].update(round_.batch.arms[round_.is_judged].tolist())
        for counts, play in zip(choices[UNIFORM + 1 :], playing[1:], strict=False):
            counts.update(filter(None, play.arms[round_.is_judged].tolist()))
        self.periods.append(LogPeriod(len(round_.batch), terms.sum(axis=0), choices, self.facts.latest_seconds))
        if len(self.periods) > _MOST_PERIODS:
            self.periods = self.merged_periods(_MOST_PERIODS // 2)

    def _add_features(self, features: Mapping[str, ArmValues]) -> None:
        """Gives features to the arms that have none yet, so that those of a file win over those in the log."""
        new = {arm: vector for arm, vector in features.items() if arm not in self._arm_features}
        self._arm_features |= new
        for player in self.players:
            player.set_features(new)

    def _check_needs(self, batch: LogBatch) -> None:
        policies, start = self.plan.policies.values(), self.plan.start
        has_features = not self._arm_features.keys().isdisjoint(batch.arms) or (start and start.features.any())
        if not self.facts.impressions and not has_features and any(each.model == "hybrid" for each in policies):
            raise Failure("the hybrid model needs features for the log's arms; give them with --arm-features FILE")
        needs_times = self.plan.pace.click_delay_seconds or any(each.half_life_seconds for each in policies)
        if needs_times and self.plan.learns and batch.seconds is None:
            raise Failure("--click-delay and policy.half_life_seconds need the log's times; name them in fields.time")


def _first_model(plan: Plan, rules: Rules) -> Arms:
    """Returns the model to start from, with an empty catalogue: only the arms that the log offered can be judged."""
    table = plan.start.copy() if plan.start else Arms(rules.features, rules.arm_features.layout)
    table.clear_catalogue()
    table.pins[:] = 0  # those of the log apply
    return table
