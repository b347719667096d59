"""The engine's result: the filled slots of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Strings
from linucb.bandit.requests import Requests
from linucb.bandit.select.ranking import Ranking, probabilities


class Picks(NamedTuple):
    """Holds one entry for each filled slot, ordered by row and then by slot."""

    rows: Ints
    slots: Ints
    arms: Strings
    scores: Floats
    probabilities: Floats
    random: Mask
    columns: Ints  # the arm's place among the row's candidates, where it has any
    eligible: Ints  # how many arms the slot was chosen from, given the slots before it; 0 if a pin decided it

    def select(self, which: Mask | Ints) -> "Picks":
        return Picks._make(column[which] for column in self)


NO_PICKS = Picks._make(np.zeros(0, kind) for kind in (int, int, object, float, float, bool, int, int))


def picks_of(
    rows: Ints,
    ranking: Ranking,
    arms: Strings,
    choices: Ints,
    random: Mask | None,
    epsilon: float,
    is_pinned: Mask | None = None,
) -> Picks:
    """Flattens a ranking. `choices` holds how many arms each slot was chosen from; a slot without any is dropped."""
    n, count = arms.shape
    propensities = ranking.greedy_propensities
    if random is not None:
        propensities = probabilities(propensities, choices, epsilon)
    picks = Picks(
        rows.repeat(count),
        np.arange(n * count) % count if count > 1 else np.zeros(n, np.int64),
        arms.ravel(),
        ranking.scores.ravel(),
        propensities.ravel(),
        np.zeros(n * count, bool) if random is None else random.repeat(count),
        ranking.columns.ravel(),
        (choices if is_pinned is None else choices * ~is_pinned).ravel(),
    )
    is_filled = choices.ravel() > 0
    return picks if np.count_nonzero(is_filled) == n * count else picks.select(is_filled)


def countdown(eligible: Ints, count: int) -> Ints:
    """Returns the choices of each slot where no rule arranges them: one fewer than the slot before it had."""
    return eligible[:, None] - np.arange(count)


def in_order(parts: Sequence[Picks]) -> Picks:
    if len(parts) == 1:
        return parts[0]
    picks = Picks._make(map(np.concatenate, zip(NO_PICKS, *parts, strict=True)))
    return picks.select(picks.rows.argsort(kind="stable"))


def features_of(picks: Picks, requests: Requests) -> Floats:
    """Returns the features that each pick was scored with."""
    if len(picks.rows) == len(requests.X) and not (requests.candidate_features or picks.slots.any()):
        return requests.X
    X = requests.X.take(picks.rows, axis=0)
    if requests.candidate_features:
        for pick, (row, column) in enumerate(zip(picks.rows.tolist(), picks.columns.tolist(), strict=True)):
            if row in requests.candidate_features:
                X[pick] = requests.candidate_features[row][column]
    return X
