"""Turns scores into ranked slots, each with its propensity.

A tie goes to the arm with the highest tie-break key, a hash of the event id and the arm id. The order of the
candidates therefore never matters, and a random answer is simply one in which all arms tie.
"""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Array, Cells, Floats, Hashes, Ints, Mask, blocks, within
from linucb.bandit.hashing import mixed, uniform

EXCLUDED = -np.inf  # the score of an arm that must not be chosen
TIE = 1e-11  # scores this close, relative to their size, differ only by rounding


class Ranking(NamedTuple):
    """The arms chosen for n contexts, as (n, count) arrays. A slot for which no arm was left has the score EXCLUDED."""

    columns: Ints
    scores: Floats
    greedy_propensities: Floats  # of each slot without the random share, given the slots before it


def random_rows(seeds: Hashes, epsilon: float) -> Mask | None:
    return uniform(seeds) < epsilon if epsilon else None


def struck(scores: Array, excluded: Cells | Mask) -> Array:
    """Sets some scores to EXCLUDED, in place."""
    if isinstance(excluded, Cells):
        scores[excluded] = EXCLUDED
    else:
        # Assigning through a mask branches on every cell, and takes several times as long as this.
        ceilings = np.subtract(0.5, excluded, dtype=scores.dtype)
        ceilings *= np.inf
        np.fmin(scores, ceilings, out=scores)
    return scores


def rank(scores: Floats, hashes: Hashes, seeds: Hashes, random: Mask | None, count: int) -> Ranking:
    """Ranks the columns of `scores`, which it overwrites. `hashes` is (k,), or (n, k) like `scores`."""
    if not 1 < count < scores.shape[1] or not scores.flags.c_contiguous:
        return _slot_by_slot(scores, hashes, seeds, random, count)
    columns, best = _leaders(scores, count + 1)
    ranking = Ranking(columns[:, :count], best[:, :count], np.ones((len(scores), count)))
    is_drawn: Mask = np.logical_or.reduce(best[:, 1:] >= (best - TIE * np.abs(best))[:, :-1], axis=1)
    if len(rows := (is_drawn if random is None else is_drawn | random).nonzero()[0]):
        drawn = hashes if hashes.ndim == 1 else hashes[rows], seeds[rows], None if random is None else random[rows]
        for column, values in zip(ranking, _slot_by_slot(scores[rows], *drawn, count), strict=True):
            column[rows] = values
    return ranking


def _leaders(scores: Floats, count: int) -> tuple[Ints, Floats]:
    """Returns each row's highest columns and their scores, with ties in any order."""
    rows = np.arange(len(scores))
    left, columns, best = scores.copy(), np.empty((len(rows), count), np.int64), np.empty((len(rows), count))
    for slot in range(count):
        columns[:, slot] = leader = left.argmax(axis=1)
        best[:, slot], left[rows, leader] = left[rows, leader], EXCLUDED
    return columns, best


def _slot_by_slot(scores: Floats, hashes: Hashes, seeds: Hashes, random: Mask | None, count: int) -> Ranking:
    """Ranks with ties and random answers."""
    n, k = scores.shape
    ranking = Ranking(np.empty((n, count), np.int64), np.empty((n, count)), np.ones((n, count)))
    every_row, powers = np.arange(n), np.ones((2, k), np.float32)
    powers[1], keyed_rows = np.arange(k), every_row[:0]
    for slot in range(count):
        best = scores.max(axis=1)
        tied = scores >= (best - TIE * np.abs(best))[:, None]
        # One product counts each row's best columns and, where there is only one, finds it.
        ties, columns = (powers @ tied.T.astype(np.float32)).astype(np.int64)
        rows = (ties > 1 if random is None else (ties > 1) | random).nonzero()[0]
        if len(rows):
            drawn = tied[rows] if random is None else np.where(random[rows, None], scores[rows] > EXCLUDED, tied[rows])
            if not np.array_equal(rows, keyed_rows):  # the same rows often tie slot after slot
                keyed_rows, keys = rows, _tie_break_keys(seeds[rows], hashes if hashes.ndim == 1 else hashes[rows])
            columns[rows] = winners = (keys * drawn).argmax(axis=1)
            ranking.greedy_propensities[rows, slot] = tied[rows, winners] / ties[rows]
            best[rows] = scores[rows, winners]
        ranking.columns[:, slot], ranking.scores[:, slot] = columns, best
        if slot + 1 < count:
            scores[every_row, columns] = EXCLUDED
    return ranking


def draw(hashes: Hashes, seeds: Hashes, excluded: Cells | Mask, count: int) -> Ints:
    """Returns the (n, count) columns that `rank` picks for random answers, without needing any scores."""
    columns = np.empty((len(seeds), count), np.int64)
    for block in blocks(len(seeds), len(hashes)):
        keys = _tie_break_keys(seeds[block], hashes)
        if isinstance(barred := within(excluded, block), Cells):
            keys[barred] = 0
        else:
            keys *= ~barred
        for slot in columns[block].T:
            slot[:] = keys.argmax(axis=1)
            keys[np.arange(len(keys)), slot] = 0
    return columns


def _tie_break_keys(seeds: Hashes, hashes: Hashes) -> Hashes:
    return mixed(seeds[:, None] ^ hashes) | np.uint64(1)  # never 0, which marks an arm that is out of the draw


def joined(rankings: list[Ranking]) -> Ranking:
    return rankings[0] if len(rankings) == 1 else Ranking._make(map(np.concatenate, zip(*rankings, strict=True)))


def with_random_share(greedy: Floats, uniform: Floats | float, epsilon: Floats | float) -> Floats:
    """Returns the propensities of a policy that follows `uniform` in a share `epsilon` of answers, else `greedy`."""
    return (1 - epsilon) * greedy + epsilon * uniform


def probabilities(greedy_propensities: Floats, choices: Ints, epsilon: float) -> Floats:
    """Returns the propensity of each slot given those before it, when a share `epsilon` of whole answers is random.

    `choices` holds how many arms each slot was chosen from.
    """
    uniforms = 1 / np.maximum(choices, 1)
    # By Bayes' rule, the slots so far say how likely it is that this answer is a random one.
    belief = np.full(uniforms.shape, epsilon)
    if uniforms.shape[1] > 1 and epsilon < 1:
        with np.errstate(over="ignore"):
            odds = (greedy_propensities[:, :-1] / uniforms[:, :-1]).cumprod(axis=1)
        belief[:, 1:] /= epsilon + (1 - epsilon) * odds
    return with_random_share(greedy_propensities, uniforms, belief)
