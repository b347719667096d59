"""Explains the scores of a request's best arms, and what the prior says of arms in general."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints
from linucb.bandit.engine import Engine
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import features_of
from linucb.bandit.select.ucb import mean_and_variance, upper_bounds
from linucb.events import Explanation

TOP_ARMS = TOP_FEATURES = 5


class PriorSummary(NamedTuple):
    """What the learned prior says of arms in general, in rewards."""

    new_arm_reward: float  # what a new arm without features is expected to earn from the average context
    influence: dict[str, float]  # by how much arms differ in the effect of a column's standard deviation, largest first


def prior_summary(solver: Solver) -> PriorSummary | None:
    """Summarises the prior of a refreshed solver. Returns None if `l2` is a number, or nothing has been learned."""
    if not (prior := solver.prior) or not prior.is_fitted:
        return None
    columns, reward = solver.arms.layout.columns, prior.expected_weights(np.zeros((1, 0)))[0] @ prior.mean_context
    return PriorSummary(float(reward), strongest(prior.influence[None], columns, len(columns))[0])


def explain(engine: Engine, requests: Requests, rows: list[int]) -> dict[int, list[Explanation]]:
    """Explains, for each of `rows`, the arms that a longer ranking would start with."""
    counts = np.zeros_like(requests.counts)
    counts[rows] = np.maximum(requests.counts[rows], TOP_ARMS)
    picks, _ = engine.recommend(replace(requests, counts=counts))
    solver, X = engine.solver, features_of(picks, requests)
    arms = engine.arms.find(picks.arms.tolist())
    estimates, variances = mean_and_variance(X, np.arange(len(X)), arms, solver)
    bonuses = upper_bounds(0.0, variances, solver.alpha)
    terms = strongest(X * solver.theta[arms], engine.arms.layout.columns, TOP_FEATURES)
    explanations: dict[int, list[Explanation]] = {row: [] for row in rows}
    explained = map(
        Explanation, picks.arms, estimates.tolist(), bonuses.tolist(), terms, *_prior_fields(solver, X, arms)
    )
    for row, explanation in zip(picks.rows.tolist(), explained, strict=True):
        explanations[row].append(explanation)
    return explanations


def _prior_fields(solver: Solver, X: Floats, arms: Ints) -> tuple[Iterable[Any], ...]:
    """Returns `new_arm_estimate` and `influence` for each row of `X` and its arm, or nothing without a fitted prior."""
    if not (prior := solver.prior) or not prior.is_fitted:
        return ()
    weights = solver.policy.gain * prior.expected_weights(solver.arms.features[arms])
    estimates = np.vecdot(X, weights + solver.policy.no_click_value * prior.constant)
    return estimates.tolist(), repeat(strongest(prior.influence[None], solver.arms.layout.columns, TOP_FEATURES)[0])


def strongest(weights: Floats, columns: list[str], most: int) -> list[dict[str, float]]:
    """Returns each row's largest non-zero weights, by the name of their column."""
    order = (-np.abs(weights)).argsort(axis=1, kind="stable")[:, :most]
    rows = map(zip, order.tolist(), np.take_along_axis(weights, order, axis=1).tolist())
    return [{columns[column]: weight for column, weight in row if weight} for row in rows]
