"""From scores to ranked slots, each with the true chance that its arm took it.

A tie goes to the arm with the highest lot, a hash of the event id and the arm id. The order of the
candidates therefore never matters, and a random answer is simply one in which all arms tie.
"""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, blocks
from linucb.bandit.hashing import mixed, uniform
from linucb.bandit.select.cells import Cells

EXCLUDED = -np.inf  # the score of an arm that must not be chosen
TIE = 1e-11  # scores this close, relative to their size, differ only by rounding


class Ranking(NamedTuple):
    """Each is (n, count). A slot for which no arm was left has the score EXCLUDED."""

    columns: Ints
    scores: Floats
    greedy_propensities: Floats  # that the best-first rule would fill the slot so, given the slots before it


def random_share(seeds: Hashes, epsilon: float) -> Mask | None:
    return uniform(seeds) < epsilon if epsilon else None


def rank(scores: Floats, hashes: Hashes, seeds: Hashes, random: Mask | None, count: int) -> Ranking:
    """Ranks the columns of `scores`, which it overwrites. `hashes` is (k,), or (n, k) like `scores`."""
    n, k = scores.shape
    ranking = Ranking(np.empty((n, count), np.int64), np.empty((n, count)), np.ones((n, count)))
    every_row, powers = np.arange(n), np.ones((2, k), np.float32)
    powers[1] = np.arange(k)
    for slot in range(count):
        best = scores.max(axis=1)
        tied = scores >= (best - TIE * np.abs(best))[:, None]
        # One product counts each row's best columns and, where there is only one, finds it.
        ties, columns = (powers @ tied.T.astype(np.float32)).astype(np.int64)
        rows = (ties > 1 if random is None else (ties > 1) | random).nonzero()[0]
        if len(rows):
            drawn = tied[rows] if random is None else np.where(random[rows, None], scores[rows] > EXCLUDED, tied[rows])
            lots = _lots(seeds[rows], hashes if hashes.ndim == 1 else hashes[rows])
            columns[rows] = winners = (lots * drawn).argmax(axis=1)
            ranking.greedy_propensities[rows, slot] = tied[rows, winners] / ties[rows]
            best[rows] = scores[rows, winners]
        ranking.columns[:, slot], ranking.scores[:, slot] = columns, best
        if slot + 1 < count:
            scores[every_row, columns] = EXCLUDED
    return ranking


def draw(hashes: Hashes, seeds: Hashes, excluded: Cells, count: int) -> Ints:
    """(n, count): the columns that `rank` picks for random answers, found without any scores."""
    columns = np.empty((len(seeds), count), np.int64)
    for block in blocks(len(seeds), len(hashes)):
        lots = _lots(seeds[block], hashes)
        lots[excluded.within(block)] = 0
        for slot in columns[block].T:
            slot[:] = lots.argmax(axis=1)
            lots[np.arange(len(lots)), slot] = 0
    return columns


def _lots(seeds: Hashes, hashes: Hashes) -> Hashes:
    """Never zero."""
    lots = mixed(seeds[:, None] ^ hashes)
    lots |= np.uint64(1)
    return lots


def joined(rankings: list[Ranking]) -> Ranking:
    return rankings[0] if len(rankings) == 1 else Ranking._make(map(np.concatenate, zip(*rankings, strict=True)))


def with_random_share(greedy: Floats, uniform: Floats | float, epsilon: Floats | float) -> Floats:
    """Returns the propensities of a policy that follows `uniform` in a share `epsilon` of answers, else `greedy`."""
    return (1 - epsilon) * greedy + epsilon * uniform


def probabilities(greedy_propensities: Floats, eligible: Ints | int, epsilon: float) -> Floats:
    """The chance of each slot given those before it, when a share `epsilon` of whole answers is random."""
    result = np.empty_like(greedy_propensities)
    # The chance that this answer is a random one, given the slots so far.
    belief: Floats = np.full(len(result), epsilon)
    for slot in range(result.shape[1]):
        at_random = 1 / np.maximum(eligible - slot, 1)
        result[:, slot] = with_random_share(greedy_propensities[:, slot], at_random, belief)
        belief = belief * at_random / result[:, slot]
    return result
