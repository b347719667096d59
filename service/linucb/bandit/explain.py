"""Why the best arms of one request score as they do."""

from dataclasses import replace
from itertools import islice

import numpy as np

from linucb.bandit.arrays import Floats, strings
from linucb.bandit.engine import Engine
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import features_of
from linucb.bandit.select.ucb import mean_and_variance
from linucb.events import Explanation

TOP_ARMS = TOP_FEATURES = 5


def explain(engine: Engine, requests: Requests, rows: list[int]) -> dict[int, list[Explanation]]:
    """For each of `rows`, the arms that a longer ranking of it would start with."""
    counts = np.zeros_like(requests.counts)
    counts[rows] = np.maximum(requests.counts[rows], TOP_ARMS)
    picks, _ = engine.recommend(replace(requests, counts=counts))
    solver, X = engine.solver, features_of(picks, requests)
    arms = engine.arms.find(picks.arms.tolist())
    estimates, variances = mean_and_variance(X, np.arange(len(X)), arms, solver)
    bonuses = solver.alpha * np.sqrt(np.abs(variances))
    terms = strongest(X * solver.theta[arms], engine.arms.layout.columns, TOP_FEATURES)
    explanations: dict[int, list[Explanation]] = {row: [] for row in rows}
    explained = map(Explanation, picks.arms, estimates.tolist(), bonuses.tolist(), terms)
    for row, explanation in zip(picks.rows.tolist(), explained, strict=True):
        explanations[row].append(explanation)
    return explanations


def strongest(weights: Floats, columns: list[str], most: int) -> list[dict[str, float]]:
    """For each row, its largest non-zero weights by name."""
    sizes, every_row = np.abs(weights), np.arange(len(weights))
    order = np.empty((len(weights), min(most, len(columns))), np.int64)
    for place in order.T:
        place[:] = sizes.argmax(axis=1)
        sizes[every_row, place] = -1
    largest = np.take_along_axis(weights, order, axis=1)
    terms = zip(strings(columns)[order].ravel().tolist(), largest.ravel().tolist(), strict=True)
    found = [dict(islice(terms, order.shape[1])) for _ in range(len(weights))]
    for row in (largest[:, -1] == 0).nonzero()[0].tolist():
        found[row] = {name: weight for name, weight in found[row].items() if weight}
    return found
