"""Turns an evaluation into estimates and a conclusion, and names a winner only if the log supports one."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

from linucb.errors import quoted
from linucb.offline.evaluation.estimators import UNKNOWN, WEIGHT, WEIGHTED, Estimate
from linucb.offline.evaluation.run import LOGGED, UNIFORM, Evaluation

TITLES = ("policy", "estimator", "mean reward", "95% interval", "effective rows")
_ESTIMATORS = {"replay": "replay", "ips": "IPS", "snips": "self-normalised IPS", "dr": "doubly robust"}
_FEWEST_CLICKS = 100
_FEWEST_EFFECTIVE_ROWS, _FEWEST_EFFECTIVE_CLICKS = 100, 20
_MOST_CERTAIN = 0.01
_WEIGHT_SLACK, _WEIGHT_ERRORS = 0.05, 4

_FIXED = "Each 95% interval is for the policy's mean reward per impression on traffic like the log's."
_LEARNING = (
    "For a policy that learns, the 95% interval is for the mean reward of the models that it passed through in this"
    " one run, learning only from the rows that showed its choice. It does not cover how another run would differ,"
    " nor what the policy would reach on all of the traffic."
)


@dataclass(frozen=True)
class Result:
    name: str
    estimates: dict[str, Estimate]
    learned_from: int | None  # rows; None for a policy that does not learn
    beats_logged: bool


@dataclass(frozen=True)
class Verdict:
    impressions: int
    clicks: int
    results: list[Result]  # in the order of the evaluation's names
    winner: str | None
    conclusion: str
    doubts: list[str]  # why the log cannot support an answer
    notes: list[str]
    intervals: str  # a sentence on what the intervals cover

    def estimates(self) -> list[tuple[str, str, Estimate]]:
        """Returns each known estimate with its policy and estimator. The logged policy has only its plain mean."""
        logged, *others = self.results
        rows = [(each.name, _ESTIMATORS[name], found) for each in others for name, found in each.estimates.items()]
        return [(logged.name, "observed", logged.estimates["ips"]), *(r for r in rows if not math.isnan(r[2].value))]

    def table(self) -> Iterator[tuple[str, ...]]:
        """Yields the rows that go under TITLES. A policy is named in its first row only."""
        last = None
        for policy, estimator, (value, low, high, size) in self.estimates():
            yield policy * (policy != last), estimator, f"{value:.5f}", f"{low:.5f} to {high:.5f}", f"{size:,.0f}"
            last = policy

    def as_json(self, judged: str) -> dict[str, Any]:
        """Returns what `evaluate --json` prints. Its top-level `estimates` are those of the policy `judged`."""
        summary = asdict(self)
        policies = {result.pop("name"): result for result in summary.pop("results")}
        for result in policies.values():
            result["estimates"] = {name: estimate._asdict() for name, estimate in result["estimates"].items()}
        return {"policy": judged, "estimates": policies[judged]["estimates"], **summary, "policies": policies}


def verdict_of(evaluation: Evaluation) -> Verdict:
    facts, names = evaluation.facts, evaluation.names
    doubts = list(_doubts_about_log(evaluation)) or list(_doubts_about_policies(evaluation))
    results = [_result(evaluation, policy, is_supported=not doubts) for policy in range(len(names))]
    winner, conclusion = (None, "No winner: this log cannot support an answer.") if doubts else _winner(evaluation)
    if winner is None and (better := [result.name for result in results if result.beats_logged]):
        conclusion += f" Better than the logged policy: {'; '.join(better)}."
    intervals = _LEARNING if evaluation.players and evaluation.plan.learns else _FIXED
    notes = list(_notes(evaluation))
    return Verdict(facts.impressions, facts.clicks, results, winner, conclusion, doubts, notes, intervals)


def _result(evaluation: Evaluation, policy: int, *, is_supported: bool) -> Result:
    facts = evaluation.facts
    estimators = ["replay"] * (facts.uniform == facts.impressions) + ["ips", "snips", "dr"]
    estimates = {name: evaluation.tally.estimate(policy, name) for name in estimators}
    if facts.without_propensity and policy != LOGGED:
        estimates = dict.fromkeys(estimators, UNKNOWN)
    learns = UNIFORM < policy <= UNIFORM + len(evaluation.players) and evaluation.plan.learns
    learned = evaluation.players[policy - UNIFORM - 1].learned if learns else None
    return Result(evaluation.names[policy], estimates, learned, is_supported and _beats(evaluation, policy, LOGGED))


def _beats(evaluation: Evaluation, policy: int, other: int) -> bool:
    """Tests at 95% with a Bonferroni correction, since one of many equal policies is bound to look best."""
    return evaluation.tally.beats(policy, other, NormalDist().inv_cdf(1 - 0.025 / (len(evaluation.names) - 1)))


def _winner(evaluation: Evaluation) -> tuple[str | None, str]:
    names, tally = evaluation.names, evaluation.tally
    best = max(range(len(names)), key=lambda policy: tally.estimate(policy, "snips").value)
    if (clicks := tally.effective(best, WEIGHTED)) < _FEWEST_EFFECTIVE_CLICKS:
        return None, f"No winner: {names[best]} leads, but on too few clicks (in effect {clicks:.0f})."
    close = [name for other, name in enumerate(names) if other != best and not _beats(evaluation, best, other)]
    if close:
        return None, f"No winner: {names[best]} cannot be told apart from {'; '.join(close)}."
    return names[best], f"Winner: {names[best]}. It beats each of the others by more than chance explains."


def _doubts_about_log(evaluation: Evaluation) -> Iterator[str]:
    facts = evaluation.facts
    if facts.without_propensity:
        yield (
            f"No probability is logged for {facts.without_propensity:,} rows. Name its column in fields.probability or,"
            " if the arms were chosen uniformly at random, pass --uniform-log."
        )
    if facts.certain > _MOST_CERTAIN * facts.impressions:
        yield (
            f"No exploration: {facts.certain / facts.impressions:.0%} of the rows have a probability of 1, and say"
            " nothing of other arms, so the estimates are biased. Log with policy.epsilon above 0."
        )
    if facts.clicks < _FEWEST_CLICKS:
        yield f"Too few clicks: the log has {facts.clicks}, and a comparison needs {_FEWEST_CLICKS} at the least."


def _doubts_about_policies(evaluation: Evaluation) -> Iterator[str]:
    for policy, name in enumerate(evaluation.names):
        rows, (weight, error) = evaluation.tally.effective(policy, WEIGHT), evaluation.tally.mean_weight(policy)
        if rows < _FEWEST_EFFECTIVE_ROWS:
            yield f"Too little overlap: the log holds in effect {rows:.0f} rows of what {name} would choose."
        elif abs(weight - 1) > max(_WEIGHT_SLACK, _WEIGHT_ERRORS * error):
            yield (
                f"The weights of {name} average {weight:.2f}, not 1: the probabilities are wrong, or it chooses"
                " arms that were not on offer. Log the candidates of each row."
            )


def _notes(evaluation: Evaluation) -> Iterator[str]:
    facts = evaluation.facts
    if facts.orphans:
        yield (
            f"{facts.orphans:,} rows do not follow the earlier slots of their event. Each probability is taken as"
            " the chance of that arm in that slot, whatever came before."
        )
    if evaluation.ranking and not facts.without_propensity and (unused := evaluation.ranking.never_offered):
        yield f"The log never offered {quoted(sorted(unused))}, so the fixed ranking was judged without them."
    if facts.out_of_order and evaluation.players and evaluation.plan.learns:
        yield f"{facts.out_of_order:,} rows are older than the row before. Policies learn in the order of the file."
