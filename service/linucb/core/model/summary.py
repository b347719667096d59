"""Summarises the model for `linucb model show`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from linucb.bandit.explain import prior_summary
from linucb.bandit.model.arms import Status
from linucb.bandit.model.ridge import Solver
from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS
from linucb.core.model.model import Model
from linucb.settings.policy import Policy

_Z = 1.959964


@dataclass(frozen=True)
class ArmSummary:
    status: str
    impressions: int
    clicks: int
    theta: list[float]
    features: list[float]


@dataclass(frozen=True)
class Summary:
    version: int
    alpha: float
    paused: str | None
    columns: list[str]
    arms: dict[str, ArmSummary]
    prior: dict[str, Any] | None  # the fields of a PriorSummary, under `l2 = "auto"`


def summary_of(model: Model, policy: Policy) -> Summary:
    table, held = model.arms, slice(0, len(model.arms))
    solver = Solver(table, policy)
    solver.refresh()
    words = [Status(status).word for status in table.status[held].tolist()]
    impressions, clicks = table.sums.totals[held, [IMPRESSIONS, CLICKS]].astype(np.int64).T.tolist()
    arms = map(ArmSummary, words, impressions, clicks, solver.theta[held].tolist(), table.features[held].tolist())
    by_id = dict(zip(table.index, arms, strict=True))
    prior = found._asdict() if (found := prior_summary(solver)) else None
    return Summary(model.version, solver.alpha, model.state.pause, table.layout.columns, by_id, prior)


def ctr_interval(clicks: int, impressions: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval, which stays accurate with few clicks."""
    centre = clicks + _Z**2 / 2
    spread = _Z * math.sqrt(clicks * (impressions - clicks) / max(impressions, 1) + _Z**2 / 4)
    return max(centre - spread, 0) / (impressions + _Z**2), (centre + spread) / (impressions + _Z**2)
