"""Ranks contexts that bring no candidates against every active arm of the catalogue."""

from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import NO_CELLS, Cells, Floats, Hashes, Ints, Mask, blocks
from linucb.bandit.model.arms import is_active
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import NO_PICKS, Picks, picks_of
from linucb.bandit.select.pruning import Pruner
from linucb.bandit.select.ranking import EXCLUDED, Ranking, draw, joined, random_rows, rank
from linucb.bandit.select.ucb import scorer

# Screening pays for its second pass from about this many multiplications a context, and this many a batch.
_SCREEN_FROM_A_CONTEXT, _SCREEN_FROM_A_BATCH = 12_000, 3_200_000
_RANKING_AN_ARM = 60  # in multiplications
_FULL_SPEED_ROWS = 128  # of a matrix product


class _Batch(NamedTuple):
    X: Floats
    seeds: Hashes
    random: Mask | None
    excluded: Cells
    count: int  # type: ignore[assignment]

    def part(self, rows: slice | Ints) -> "_Batch":
        random = None if self.random is None else self.random[rows]
        return _Batch(self.X[rows], self.seeds[rows], random, self.excluded.within(rows), self.count)

    def parts(self, values_per_row: int) -> list["_Batch"]:
        parts = blocks(len(self.X), values_per_row, _FULL_SPEED_ROWS)
        return [self] if len(parts) == 1 else list(map(self.part, parts))


class Catalogue:
    """Ranks the active arms, which are the columns of its score matrices. It is rebuilt when they change."""

    def __init__(self, solver: Solver) -> None:
        self.solver, table = solver, solver.arms
        self.revision = table.catalogue_revision
        self.arms = is_active(table.status).nonzero()[0]
        self.ids, self.hashes = table.ids[self.arms], table.hashes[self.arms]
        self.column_of = {arm: column for column, arm in enumerate(self.ids.tolist())}
        self._pruner = Pruner(solver, self.arms)
        # Most catalogues are one run of the table, and a slice needs no copy.
        is_run = len(self.arms) and self.arms[-1] - self.arms[0] == len(self.arms) - 1
        self.where = slice(self.arms[0], self.arms[-1] + 1) if is_run else self.arms

    def prepare(self) -> None:
        """Fills the screens now, if batches will use them, so that the first batch does not have to."""
        if _screening_pays(_FULL_SPEED_ROWS, len(self.arms), self.solver.theta.shape[1], 1):
            self._pruner.refresh()

    def pick(self, requests: Requests, rows: Ints, count: int) -> Picks:
        k = len(self.arms)
        if not k:
            return NO_PICKS
        count, epsilon = min(count, k), self.solver.policy.epsilon
        X, seeds = requests.X, requests.seeds
        if len(rows) < len(X):
            X, seeds = X[rows], seeds[rows]
        random = random_rows(seeds, epsilon)
        excluded = self._excluded(requests, rows)
        batch = _Batch(X, seeds, random, excluded, count)
        if _screening_pays(len(X), k, X.shape[1], count):
            # The parts are long, because exact scoring has a fixed cost for each arm in each part.
            ranking = joined(list(map(self._rank_screened, batch.parts(max(k // 64, X.shape[1] // 8)))))
        else:
            ranking = self._rank_all(batch)
        eligible = k - np.bincount(excluded.rows, minlength=len(X)) if len(excluded.rows) else k
        return picks_of(rows, ranking, self.ids[ranking.columns], eligible, random, epsilon)

    def _excluded(self, requests: Requests, rows: Ints) -> Cells:
        if not requests.exclude:
            return NO_CELLS
        lists = list(map(requests.exclude.get, rows.tolist(), repeat(())))
        columns = np.fromiter(map(self.column_of.get, chain.from_iterable(lists), repeat(-1)), np.int64)
        places = np.arange(len(rows)).repeat(list(map(len, lists))) * len(self.arms) + columns
        places = np.sort(places[columns >= 0])
        return Cells(*np.divmod(places[np.diff(places, prepend=-1) > 0], len(self.arms)))

    def _rank_all(self, batch: _Batch) -> Ranking:
        solver = self.solver
        theta, M = solver.theta[self.where], solver.M[self.where]
        score, rankings = scorer(theta, M, solver.alpha, len(batch.X)), []
        for part in batch.parts((len(M) + M[0].size) // 4):
            scores = score(part.X)
            scores[part.excluded] = EXCLUDED
            rankings.append(rank(scores, self.hashes, part.seeds, part.random, part.count))
        return joined(rankings)

    def _rank_screened(self, batch: _Batch) -> Ranking:
        columns, scores, unpruned = self._pruner.shortlist(batch.X, batch.excluded, self._drawn(batch), batch.count)
        ranking = rank(scores, self.hashes[columns], batch.seeds, batch.random, batch.count)
        ranking.columns[:] = np.take_along_axis(columns, ranking.columns, axis=1)
        if len(rows := unpruned.nonzero()[0]):
            for column, values in zip(ranking, self._rank_all(batch.part(rows)), strict=True):
                column[rows] = values
        return ranking

    def _drawn(self, batch: _Batch) -> Cells:
        """Returns the arms of the random answers."""
        if batch.random is None or not len(rows := batch.random.nonzero()[0]):
            return NO_CELLS
        columns = draw(self.hashes, batch.seeds[rows], batch.excluded.within(rows), batch.count)
        return Cells(rows.repeat(batch.count), columns.ravel())


def _screening_pays(n: int, k: int, d: int, count: int) -> bool:
    a_context = k * (d * d + _RANKING_AN_ARM)
    # For a few contexts, fetching the matrices costs more than multiplying by them.
    a_batch = a_context * min(4 * n, n + 8)
    return a_context >= _SCREEN_FROM_A_CONTEXT and a_batch >= _SCREEN_FROM_A_BATCH and max(count, 2) * 8 <= k
