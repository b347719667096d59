"""Explains the scores of a request's best arms."""

from dataclasses import replace

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.bandit.engine import Engine
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import features_of
from linucb.bandit.select.ucb import mean_and_variance, upper_bounds
from linucb.events import Explanation

TOP_ARMS = TOP_FEATURES = 5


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
    explained = map(Explanation, picks.arms, estimates.tolist(), bonuses.tolist(), terms)
    for row, explanation in zip(picks.rows.tolist(), explained, strict=True):
        explanations[row].append(explanation)
    return explanations


def strongest(weights: Floats, columns: list[str], most: int) -> list[dict[str, float]]:
    """Returns each row's largest non-zero weights, by the name of their column."""
    order = (-np.abs(weights)).argsort(axis=1, kind="stable")[:, :most]
    rows = map(zip, order.tolist(), np.take_along_axis(weights, order, axis=1).tolist())
    return [{columns[column]: weight for column, weight in row if weight} for row in rows]
