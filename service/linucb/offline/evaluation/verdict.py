"""Turns an evaluation into estimates, lifts, a conclusion and a next step. It claims only what the log supports."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

from linucb.offline.evaluation.advice import SMALLEST_LIFT, step_to_log, step_to_use
from linucb.offline.evaluation.doubts import FEWEST_EFFECTIVE_CLICKS, doubt_about_policy, doubts_about_log, notes_on
from linucb.offline.evaluation.estimators import UNKNOWN, UNKNOWN_LIFT, WEIGHTED, Estimate
from linucb.offline.evaluation.intervals import Interval
from linucb.offline.evaluation.run import LOGGED, UNIFORM, Evaluation

TITLES = ("policy", "estimator", "mean reward", "95% interval", "effective rows")
LIFT_TITLES = ("policy", "lift over logged", "95% interval")
_ESTIMATORS = {"replay": "replay", "ips": "IPS", "snips": "self-normalised IPS", "dr": "doubly robust"}

_FIXED = "Each 95% interval is for the policy's mean reward per impression on traffic like the log's."
_LEARNING = (
    "For a policy that learns, the 95% interval is for the mean reward of the models that it passed through in this"
    " one run, learning only from the rows that showed its choice. It does not cover how another run would differ,"
    " nor what the policy would reach on all of the traffic."
)
_SLOTS = " Each slot is judged by itself, so an arm's reward is taken not to depend on the arms in the other slots."


@dataclass(frozen=True)
class Result:
    name: str
    estimates: dict[str, Estimate]
    learned_from: int | None  # rows; None for a policy that does not learn
    lift: Interval  # over the logged policy, where 0.25 is 25% more reward
    beats_logged: bool

    @property
    def lift_cells(self) -> tuple[str, str]:
        return f"{self.lift.value:+.1%}", f"{self.lift.low:+.1%} to {self.lift.high:+.1%}".replace("+inf%", "any gain")


@dataclass(frozen=True)
class Verdict:
    impressions: int
    clicks: int
    judged: int  # the impressions that the estimates rest on
    results: list[Result]  # in the order of the evaluation's names
    winner: str | None  # the policy that beats every other
    conclusion: str
    next_step: str
    doubts: list[str]  # why the log cannot support an answer, for all policies or for some
    notes: list[str]
    intervals: str  # what the intervals cover

    @property
    def summary(self) -> str:
        judged = f"; {self.judged:,} impressions are judged" * (self.judged < self.impressions)
        return f"{self.impressions:,} impressions, {self.clicks:,} clicks{judged}"

    def lifted(self) -> list[Result]:
        """Returns the results whose lift over the logged policy is known."""
        return [result for result in self.results if not math.isnan(result.lift.value)]

    def table(self) -> Iterator[tuple[str, ...]]:
        """Yields the rows that go under TITLES. A policy is named in its first row only."""
        for policy, result in enumerate(self.results):
            name = result.name
            for estimator, title in ({"ips": "observed"} if policy == LOGGED else _ESTIMATORS).items():
                value, low, high, size = result.estimates.get(estimator, UNKNOWN)
                if not math.isnan(value):
                    yield name, title, f"{value:.5f}", f"{low:.5f} to {high:.5f}", f"{size:,.0f}"
                    name = ""

    def as_json(self, judged: str) -> dict[str, Any]:
        """Returns what `evaluate --json` prints. Its top-level `estimates` and `lift` are those of `judged`."""
        summary = asdict(self)
        policies = {result.pop("name"): result for result in summary.pop("results")}
        for result in policies.values():
            result["estimates"] = {name: estimate._asdict() for name, estimate in result["estimates"].items()}
            result["lift"] = result["lift"]._asdict()
        own = {key: policies[judged][key] for key in ("estimates", "lift")}
        return {"policy": judged, **own, **summary, "policies": policies}


def verdict_of(evaluation: Evaluation, reader_notes: Mapping[str, int] | None = None) -> Verdict:
    """Returns the verdict. `reader_notes` counts what the reader of the log left out or changed."""
    facts, judge = evaluation.facts, _Judge(evaluation)
    winner, conclusion, next_step = judge.conclude()
    intervals = _LEARNING if evaluation.players and evaluation.plan.learns else _FIXED
    return Verdict(
        facts.impressions,
        facts.clicks,
        facts.judged,
        [judge.result(policy) for policy in range(len(evaluation.names))],
        winner,
        conclusion,
        next_step,
        [doubt.reason for doubt in judge.doubts or judge.thin.values()],
        list(notes_on(evaluation, reader_notes or {})),
        intervals + _SLOTS * bool(facts.later_slots),
    )


class _Judge:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._tally, self._names = evaluation, evaluation.tally, evaluation.names
        self._others = range(UNIFORM, len(self._names))
        # One of many equal policies is bound to look best, so the comparisons share the 5% (Bonferroni).
        self._z = NormalDist().inv_cdf(1 - 0.025 / len(self._others))
        self.doubts = doubts_about_log(evaluation)
        self.thin = {policy: doubt for policy in self._others if (doubt := doubt_about_policy(evaluation, policy))}

    def result(self, policy: int) -> Result:
        evaluation, facts = self._evaluation, self._evaluation.facts
        estimators = ["replay"] * (facts.uniform == facts.judged) + ["ips", "snips", "dr"]
        estimates = {name: self._tally.estimate(policy, name) for name in estimators}
        lift = UNKNOWN_LIFT if policy == LOGGED else self._tally.lift(policy, LOGGED, self._z)
        if facts.without_propensity and policy != LOGGED:
            estimates, lift = dict.fromkeys(estimators, UNKNOWN), UNKNOWN_LIFT
        learns = UNIFORM < policy <= UNIFORM + len(evaluation.players) and evaluation.plan.learns
        learned = evaluation.players[policy - UNIFORM - 1].learned if learns else None
        return Result(self._names[policy], estimates, learned, lift, self._beats(policy, LOGGED))

    def conclude(self) -> tuple[str | None, str, str]:
        """Returns the winner, the conclusion and the next step."""
        evaluation, unsupported = self._evaluation, "No winner: this log cannot support an answer."
        if self.doubts and (remedy := self.doubts[0].remedy):
            return None, unsupported, remedy
        if better := [policy for policy in self._others if self._beats(policy, LOGGED)]:
            best = max(better, key=self._value)
            return *self._good_news(best, better), step_to_use(evaluation, best)
        if all(self._beats(LOGGED, policy) for policy in self._others):
            conclusion = "Winner: logged. It beats each of the others by more than chance explains."
            return self._names[LOGGED], conclusion, step_to_use(evaluation, LOGGED)
        rivals = self._others[1:] or self._others  # uniform choice is a yardstick, unless it is all that was asked for
        hopeful = [policy for policy in rivals if not self._is_ruled_out(policy)]
        if not hopeful:
            conclusion = f"No winner: no policy earns as much as {SMALLEST_LIFT:.0%} more than the logged one."
            return None, conclusion, step_to_use(evaluation, LOGGED)
        best = max(hopeful, key=self._value)
        conclusion = f"No winner yet: {self._names[best]} cannot be told apart from the logged policy."
        return None, unsupported if self.doubts else conclusion, step_to_log(evaluation, best, self._z)

    def _good_news(self, best: int, better: list[int]) -> tuple[str | None, str]:
        name, (value, low, high) = self._names[best], self._tally.lift(best, LOGGED, self._z)
        gain = f"earns {value:.1%} more than the logged policy ({low:+.1%} to {high:+.1%})"
        close = [other for other in self._others if other != best and not self._beats(best, other)]
        if not close:
            return name, f"Winner: {name}. It {gain}, and beats each of the others by more than chance explains."
        ties = "; ".join(self._names[other] for other in close)
        either = " Each of them beats the logged policy." * (set(close) <= set(better))
        return None, f"Good news: {name} {gain}. It cannot be told apart from {ties}.{either}"

    def _beats(self, policy: int, other: int) -> bool:
        if self.doubts or self.thin.keys() & {policy, other} or policy == other:
            return False
        has_clicks = self._tally.effective(policy, WEIGHTED) >= FEWEST_EFFECTIVE_CLICKS
        return has_clicks and self._tally.lift(other, policy, self._z).high < 0

    def _is_ruled_out(self, policy: int) -> bool:
        is_judged = not self.doubts and policy not in self.thin
        return is_judged and self._tally.lift(policy, LOGGED, self._z).high < SMALLEST_LIFT

    def _value(self, policy: int) -> float:
        value = self._tally.estimate(policy, "snips").value
        return -math.inf if math.isnan(value) else value
