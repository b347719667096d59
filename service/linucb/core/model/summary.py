"""Summarises the model for `linucb model show` and `linucb check`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from linucb.bandit.arrays import strings
from linucb.bandit.explain import prior_summary
from linucb.bandit.features.arm_encoder import ArmEncoder
from linucb.bandit.model.arm_effects import arm_effects
from linucb.bandit.model.arms import Arms, Status, is_active, is_listed
from linucb.bandit.model.ridge import Solver
from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS, REWARD, SQUARE, WEIGHT
from linucb.core.model.model import Model
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules

_Z = 1.959964


@dataclass(frozen=True)
class ArmSummary:
    status: str  # also "scheduled" or "ended", by the arm's schedule
    impressions: int
    clicks: int
    theta: list[float]
    features: list[float]  # as the model sees them
    mean_reward: float  # under forgetting, of the impressions that are remembered
    starts_at: int | None
    ends_at: int | None
    pin: int | None


@dataclass(frozen=True)
class Summary:
    version: int
    alpha: float
    paused: str | None
    columns: list[str]
    arms: dict[str, ArmSummary]
    prior: dict[str, Any] | None  # the fields of a PriorSummary, under `l2 = "auto"`
    live_arms: int
    ended_arms: int
    arm_features: dict[str, float]  # how much each matters, under `l2 = "auto"`
    has_amounts: bool  # whether any reward was neither 0 nor 1


def summary_of(model: Model, policy: Policy, time_ms: int = 0) -> Summary:
    """Summarises the model. Schedules are judged at `time_ms`, or at the model's own time if that is later."""
    table, held, time_ms = model.arms, slice(0, len(model.arms)), max(time_ms, model.state.time_ms)
    solver = Solver(table, policy)
    solver.refresh()
    words, totals = standings(table, time_ms), table.sums.totals[held]
    impressions, clicks = totals[:, [IMPRESSIONS, CLICKS]].astype(np.int64).T.tolist()
    means = totals[:, REWARD] / np.where(totals[:, WEIGHT] > 0, totals[:, WEIGHT], np.inf)
    numbers = solver.theta[held].tolist(), table.features[held].tolist(), means.tolist()
    placement = ([each or None for each in row[held].tolist()] for row in (table.starts_ms, table.ends_ms, table.pins))
    return Summary(
        model.version,
        solver.alpha,
        model.state.pause,
        table.layout.columns,
        dict(zip(table.index, map(ArmSummary, words, impressions, clicks, *numbers, *placement), strict=True)),
        found._asdict() if (found := prior_summary(solver)) else None,
        int(np.count_nonzero(table.is_live(time_ms))),
        words.count("ended"),
        arm_effects(table, solver.prior) if solver.prior else {},
        not np.allclose(totals[:, REWARD], totals[:, SQUARE], atol=1e-6),
    )


def standings(arms: Arms, time_ms: int) -> list[str]:
    """Returns each arm's status in a word, which is "ended" or "scheduled" where its schedule keeps it off."""
    words = strings([Status(status).word for status in arms.status.tolist()])
    words[is_active(arms.status) & (arms.starts_ms > time_ms)] = "scheduled"
    words[arms.has_ended(time_ms)] = "ended"
    return list(words[: len(arms)])


def unused_arm_features(model: Model, rules: Rules) -> str | None:
    """Says why the arms' features teach nothing under these settings, or returns None."""
    values = [model.arms.values_of(index) for index in np.flatnonzero(is_listed(model.arms.status)).tolist()]
    has_named = any(isinstance(each, dict) for each in values)
    if has_named and not rules.arm_features.named:
        return "arms have named features, which are ignored; declare them under [arm_features.named]"
    encoder = ArmEncoder(rules.arm_features.layout, model.arms.layout.width)
    if rules.policy.model == "hybrid" and (values or rules.arms) and not encoder(values).any():
        kind = "none of arm_features.named" if rules.arm_features.named else "no features"
        return f"policy.model is hybrid, but the arms have {kind}; send them with `linucb arms import`"
    return None


def ctr_interval(clicks: int, impressions: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval, which stays accurate with few clicks."""
    centre = clicks + _Z**2 / 2
    spread = _Z * math.sqrt(clicks * (impressions - clicks) / max(impressions, 1) + _Z**2 / 4)
    return max(centre - spread, 0) / (impressions + _Z**2), (centre + spread) / (impressions + _Z**2)
