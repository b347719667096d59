"""From scores to ranked slots, each with the true chance that its arm took it.

A tie goes to the arm with the highest lot, a hash of the event id and the arm id. The order of the
candidates therefore never matters, and a random answer is simply one in which all arms tie.
"""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, Singles
from linucb.bandit.chance import mixed, uniform

BARRED = -np.inf  # the score of an arm that must not be chosen
TIE = 1e-11  # scores this close, relative to their size, differ only by rounding


class Ranking(NamedTuple):
    """Each is (n, count). A slot for which no arm was left has the score BARRED."""

    columns: Ints
    scores: Floats
    greedy_chances: Floats  # that the best-first rule would fill the slot so, given the slots before it


def random_share(seeds: Hashes, epsilon: float) -> Mask | None:
    return uniform(seeds) < epsilon if epsilon else None


def rank(scores: Floats, hashes: Hashes, seeds: Hashes, random: Mask | None, count: int) -> Ranking:
    """Ranks the columns of `scores`, which it overwrites. `hashes` is (k,), or (n, k) like `scores`."""
    n, k = scores.shape
    ranking = Ranking(np.empty((n, count), np.int64), np.empty((n, count)), np.ones((n, count)))
    flat, starts = scores.reshape(-1), np.arange(0, n * k, k)
    for slot in range(count):
        columns, best = take_best(scores, starts)
        lowest_tie = best - TIE * np.abs(best)
        open_question = flat[starts + scores.argmax(axis=1)] >= lowest_tie
        rows = (open_question if random is None else open_question | random).nonzero()[0]
        if len(rows):
            flat[starts[rows] + columns[rows]] = best[rows]
            left = scores[rows]
            tied = left >= lowest_tie[rows, None]
            drawn = tied if random is None else np.where(random[rows, None], left > BARRED, tied)
            lots = mixed(seeds[rows, None] ^ (hashes if hashes.ndim == 1 else hashes[rows])) | np.uint64(1)
            columns[rows] = winners = (lots * drawn).argmax(axis=1)
            ranking.greedy_chances[rows, slot] = tied[np.arange(len(rows)), winners] / tied.sum(axis=1)
            best[rows] = scores[rows, winners]
            scores[rows, winners] = BARRED
        ranking.columns[:, slot], ranking.scores[:, slot] = columns, best
    return ranking


def take_best(scores: Floats | Singles, starts: Ints) -> tuple[Ints, Floats]:
    """Each row's best column and its score, which is struck out. `starts` holds the rows' flat offsets."""
    flat, columns = scores.reshape(-1), scores.argmax(axis=1)
    places = starts + columns
    best = flat[places]
    flat[places] = BARRED
    return columns, best


def probabilities(greedy_chances: Floats, eligible: Ints | int, epsilon: float) -> Floats:
    """The chance of each slot given those before it, when a share `epsilon` of whole answers is random."""
    result = np.empty_like(greedy_chances)
    # The chance that this answer is a random one, given the slots so far.
    belief: Floats = np.full(len(result), epsilon)
    for slot in range(result.shape[1]):
        by_chance = belief / np.maximum(eligible - slot, 1)
        result[:, slot] = by_chance + (1 - belief) * greedy_chances[:, slot]
        belief = by_chance / result[:, slot]
    return result
