"""Explains the scores of a request's best arms, and what the prior says of arms in general."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Strings
from linucb.bandit.engine import Engine
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import Picks, features_of
from linucb.bandit.select.pruning import tie_threshold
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
    requests = replace(requests, counts=counts, page_sizes=requests.asked)
    picks, _ = engine.recommend(requests)
    solver, X = engine.solver, features_of(picks, requests)
    arms = engine.arms.find(picks.arms.tolist())
    estimates, variances = mean_and_variance(X, np.arange(len(X)), arms, solver)
    bonuses = upper_bounds(0.0, variances, solver.alpha)
    terms = strongest(X * solver.theta[arms], engine.arms.layout.columns, TOP_FEATURES)
    explanations: dict[int, list[Explanation]] = {row: [] for row in rows}
    details = *_prior_fields(solver, X, arms), _deciding_rules(engine, requests, picks)
    explained = map(Explanation, picks.arms, estimates.tolist(), bonuses.tolist(), terms, *details)
    for row, explanation in zip(picks.rows.tolist(), explained, strict=True):
        explanations[row].append(explanation)
    return explanations


def _deciding_rules(engine: Engine, requests: Requests, picks: Picks) -> Iterable[str | None]:
    """Returns for each pick the rule that pinned it, or that kept out the arm which would have had its slot."""
    rules = engine.rules
    if not len(picks.rows) or not (rules.filters(requests) or rules.arranges(TOP_ARMS)):
        return repeat(None)
    rivals, is_better = _displaced(engine, requests, picks)
    names = np.full(len(rivals), None)
    is_displaced = rivals != picks.arms
    if rules.at_most:
        # Ties are drawn afresh after a pinned slot, so there a rival that merely ties says nothing of the limits.
        pins_so_far = (picks.eligible == 0).cumsum() - (picks.eligible == 0)
        follows_pin = pins_so_far > pins_so_far[np.arange(len(rivals)) - picks.slots]
        names[is_displaced & (is_better | ~follows_pin)] = "at_most"
    arms = engine.arms.find(rivals.tolist())[:, None]
    for name, bars in ("where", rules.unmatched), ("schedule", rules.off_schedule):
        if (barred := bars(requests, picks.rows, arms)) is not None:
            names[is_displaced & barred[:, 0]] = name
    names[picks.eligible == 0] = "pin"
    return list(names)


def _displaced(engine: Engine, requests: Requests, picks: Picks) -> tuple[Strings, Mask]:
    """Returns the unpinned arm that each slot would have had without rules, and whether it won by its score."""
    pinned = engine.arms.ids[engine.arms.pins > 0].tolist()
    exclude = {row: [*requests.exclude.get(row, ()), *pinned] for row in requests.counts.nonzero()[0].tolist()}
    plain, _ = engine.recommend(replace(requests, exclude=exclude), ignore_rules=True)
    waiting: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for row, arm, score in zip(plain.rows.tolist(), plain.arms, plain.scores.tolist(), strict=True):
        waiting[row][arm] = score
    rivals, scores = picks.arms.copy(), picks.scores.copy()
    for pick, (row, arm) in enumerate(zip(picks.rows.tolist(), picks.arms, strict=True)):
        if waiting[row]:
            rivals[pick], scores[pick] = next(iter(waiting[row].items()))
        waiting[row].pop(arm, None)
    return rivals, (picks.scores < tie_threshold(scores)) & ~picks.random


def _prior_fields(solver: Solver, X: Floats, arms: Ints) -> tuple[Iterable[Any], ...]:
    """Returns `new_arm_estimate` and `influence` for each row of `X` and its arm. They need a fitted prior."""
    if not (prior := solver.prior) or not prior.is_fitted:
        return repeat(None), repeat(None)
    weights = solver.policy.gain * prior.expected_weights(solver.arms.features[arms])
    estimates = np.vecdot(X, weights + solver.policy.no_click_value * prior.constant)
    return estimates.tolist(), repeat(strongest(prior.influence[None], solver.arms.layout.columns, TOP_FEATURES)[0])


def strongest(weights: Floats, columns: list[str], most: int) -> list[dict[str, float]]:
    """Returns each row's largest non-zero weights, by the name of their column."""
    order = (-np.abs(weights)).argsort(axis=1, kind="stable")[:, :most]
    rows = map(zip, order.tolist(), np.take_along_axis(weights, order, axis=1).tolist())
    return [{columns[column]: weight for column, weight in row if weight} for row in rows]
