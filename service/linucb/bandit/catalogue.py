"""Ranks contexts that bring no candidates against every active arm of the catalogue."""

import numpy as np

from linucb.bandit.arms import is_active
from linucb.bandit.arrays import Floats, Hashes, Ints, Mask
from linucb.bandit.choosing import BARRED, TIE, Ranking, random_share, rank, take_best
from linucb.bandit.picks import NO_PICKS, Picks, picks_of
from linucb.bandit.requests import Requests
from linucb.bandit.scoring import score_all, score_pairs
from linucb.bandit.screening import Screen
from linucb.bandit.solving import Solution

_BLOCK_VALUES = 2**18
# Screening pays for its second pass from about this many matrix entries a context, and contexts a batch.
_SCREEN_FROM_ENTRIES, _SCREEN_FROM_ROWS = 8000, 16


class Catalogue:
    """The active arms, as the columns of a score matrix."""

    def __init__(self, solution: Solution) -> None:
        self.solution, table = solution, solution.arms
        self.revision = table.catalogue_revision
        self.arms = is_active(table.status).nonzero()[0]
        self.ids, self.hashes = table.ids[self.arms], table.hashes[self.arms]
        self.column_of = {arm: column for column, arm in enumerate(self.ids.tolist())}
        self.screen = Screen(solution, self.arms)
        # Most catalogues are one run of the table, and a slice needs no copy.
        is_run = len(self.arms) and self.arms[-1] - self.arms[0] == len(self.arms) - 1
        self.where = slice(self.arms[0], self.arms[-1] + 1) if is_run else self.arms

    def pick(self, requests: Requests, rows: Ints, count: int) -> Picks:
        k = len(self.arms)
        if not k:
            return NO_PICKS
        count, epsilon = min(count, k), self.solution.policy.epsilon
        X, seeds = requests.X, requests.seeds
        if len(rows) < len(X):
            X, seeds = X[rows], seeds[rows]
        random = random_share(seeds, epsilon)
        barred = self._barred(requests, rows)
        if len(X) >= _SCREEN_FROM_ROWS and k * X.shape[1] ** 2 >= _SCREEN_FROM_ENTRIES and count * 8 <= k:
            ranking = self._rank_screened(X, seeds, random, barred, count)
        else:
            ranking = self._rank_all(X, seeds, random, barred, count)
        eligible = k if barred is None else k - barred.sum(axis=1)
        return picks_of(rows, ranking, self.ids[ranking.columns], eligible, random, epsilon)

    def _barred(self, requests: Requests, rows: Ints) -> Mask | None:
        if not requests.exclude:
            return None
        column_of = self.column_of
        k = len(column_of)
        places = [
            nth * k + column_of[arm]
            for nth, row in enumerate(rows.tolist())
            for arm in requests.exclude.get(row, ())
            if arm in column_of
        ]
        barred = np.zeros((len(rows), k), bool)
        barred.reshape(-1)[places] = True
        return barred

    def _rank_all(self, X: Floats, seeds: Hashes, random: Mask | None, barred: Mask | None, count: int) -> Ranking:
        solution = self.solution
        theta, M = solution.theta[self.where], solution.M[self.where]
        rankings = []
        for block in _blocks(len(X), len(M) + M[0].size):
            scores = score_all(X[block], theta, M, solution.alpha)
            if barred is not None:
                scores[barred[block]] = BARRED
            rankings.append(rank(scores, self.hashes, seeds[block], _part(random, block), count))
        return rankings[0] if len(rankings) == 1 else Ranking._make(map(np.concatenate, zip(*rankings, strict=True)))

    def _rank_screened(self, X: Floats, seeds: Hashes, random: Mask | None, barred: Mask | None, count: int) -> Ranking:
        """Scores exactly only the arms with the highest bounds, and all arms where another might match them."""
        n, d = X.shape
        shortlist, best_of_rest = np.empty((n, count), np.int64), np.empty(n)
        for block in _blocks(n, len(self.arms) // 2 + d * d // 4):
            bounds, slack = self.screen.bounds(X[block])
            if barred is not None:
                bounds[barred[block]] = BARRED
            starts = np.arange(0, bounds.size, bounds.shape[1])
            for slot in range(count):
                shortlist[block, slot], _ = take_best(bounds, starts)
            best_of_rest[block] = take_best(bounds, starts)[1] + slack
        arms = self.arms[shortlist].ravel()
        scores = score_pairs(X, np.arange(n).repeat(count), arms, self.solution).reshape(n, count)
        worst = scores.min(axis=1)
        clear = (best_of_rest < worst - 2 * TIE * np.abs(worst)) & (best_of_rest > BARRED)
        ranking = rank(scores, self.hashes[shortlist], seeds, None, count)
        ranking.columns[:] = np.take_along_axis(shortlist, ranking.columns, axis=1)
        close = (~clear if random is None else ~clear | random).nonzero()[0]
        if len(close):
            exact = self._rank_all(X[close], seeds[close], _part(random, close), _part(barred, close), count)
            for column, values in zip(ranking, exact, strict=True):
                column[close] = values
        return ranking


def _blocks(rows: int, values_per_row: int) -> list[slice]:
    """Runs of rows whose work fits the cache, yet long enough for a matrix product to reach full speed."""
    step = max(_BLOCK_VALUES // values_per_row, 128)
    return [slice(start, start + step) for start in range(0, rows, step)]


def _part(mask: Mask | None, which: slice | Ints) -> Mask | None:
    return None if mask is None else mask[which]
