"""A verdict as the rows of a table, and as JSON."""

import math
from typing import Any

from linucb.offline.evaluation.estimators import Estimate
from linucb.offline.evaluation.verdict import Result, Verdict

TITLES = ("policy", "estimator", "mean reward", "95% interval", "effective rows")
ESTIMATORS = {"replay": "replay", "ips": "IPS", "snips": "self-normalised IPS", "dr": "doubly robust"}


def estimates_of(verdict: Verdict) -> list[tuple[str, str, Estimate]]:
    """Policy, estimator and estimate. For the logged policy all estimators are the plain mean."""
    logged, *others = verdict.results
    rows = [(result.name, ESTIMATORS[name], each) for result in others for name, each in result.estimates.items()]
    return [(logged.name, "observed", logged.estimates["ips"]), *(row for row in rows if not math.isnan(row[2].value))]


def table_of(verdict: Verdict) -> list[tuple[str, ...]]:
    """Under TITLES. A policy is named in its first row only."""
    rows: list[tuple[str, ...]] = []
    last = None
    for policy, estimator, (value, low, high, size) in estimates_of(verdict):
        rows.append((policy * (policy != last), estimator, f"{value:.5f}", f"{low:.5f} to {high:.5f}", f"{size:,.0f}"))
        last = policy
    return rows


def as_json(verdict: Verdict, judged: str) -> dict[str, Any]:
    """`estimates` are those of the policy named `judged`."""
    policies = {result.name: _described(result) for result in verdict.results}
    summary = {name: value for name, value in vars(verdict).items() if name != "results"}
    return {"policy": judged, "estimates": policies[judged]["estimates"], **summary, "policies": policies}


def _described(result: Result) -> dict[str, Any]:
    estimates = {name: estimate._asdict() for name, estimate in result.estimates.items()}
    return {"estimates": estimates, "learned_from": result.learned_from, "beats_logged": result.beats_logged}
