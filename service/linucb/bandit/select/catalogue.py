"""Ranks contexts that bring no candidates against every active arm of the catalogue."""

from collections.abc import Callable
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import NO_CELLS, Cells, Floats, Hashes, Ints, Mask, blocks, count_by_row, distinct, within
from linucb.bandit.model.arms import is_active
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import NO_PICKS, Picks, countdown, in_order, picks_of
from linucb.bandit.select.pruning import PAIR_IN_ALL, Pruner
from linucb.bandit.select.ranking import Ranking, draw, joined, random_rows, rank, struck
from linucb.bandit.select.rulebook import Rulebook
from linucb.bandit.select.shortlists import Shortlists
from linucb.bandit.select.slots import Arrangement, Scored, arrange
from linucb.bandit.select.ucb import (
    PackedScorer,
    alike_together,
    is_sparse,
    score_pairs,
    scorer,
    sparse_scores,
    uses_few_pairs,
)

# Screening pays for its second pass from about this many multiplications a context, and this many a batch.
_SCREEN_FROM_A_CONTEXT, _SCREEN_FROM_A_BATCH = 12_000, 3_200_000
_PACKED_UP_TO = 2**22  # entries of all arms' matrices
_PAIR_IN_SPARSE = 12  # like PAIR_IN_ALL, where the product skips zeros
_RANKING_AN_ARM = 60  # in multiplications
_FULL_SPEED_ROWS = 128  # of a matrix product


class _Batch(NamedTuple):
    X: Floats
    seeds: Hashes
    random: Mask | None
    excluded: Cells | Mask
    count: int  # type: ignore[assignment]

    def part(self, rows: slice | Ints) -> "_Batch":
        random = None if self.random is None else self.random[rows]
        return _Batch(self.X[rows], self.seeds[rows], random, within(self.excluded, rows), self.count)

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
        d = solver.theta.shape[1]
        is_small = d < 2 * len(self.arms) and len(self.arms) * d * d <= _PACKED_UP_TO
        self._packed = PackedScorer(solver, self.arms) if is_small else None
        # Screened parts are long, because exact scoring has a fixed cost for each arm in each part.
        self._part_load, self._scoring_load = max(len(self.arms) // 64, d // 8), (len(self.arms) + d * d) // 4

    def prepare(self) -> None:
        """Fills every copy that batches will use now, so that the first batch does not have to."""
        if _screening_pays(_FULL_SPEED_ROWS, len(self.arms), self.solver.theta.shape[1], 1):
            self._pruner.refresh()
        if self._packed:
            self._packed.refresh()

    def pick(self, requests: Requests, rows: Ints, count: int, rules: Rulebook | None) -> Picks:
        if not len(self.arms):
            return NO_PICKS
        if is_regrouped := len(rows) > _FULL_SPEED_ROWS and is_sparse(requests.X):
            rows = rows[alike_together(requests.X[rows])]
        if rules is None or not (rules.filters(requests) or rules.arranges(count)):
            picks = self._pick(requests, rows, count, None)
        else:
            # Rules take a mask over all arms for each context, so memory is bounded by taking the contexts in parts.
            parts = blocks(len(rows), self._part_load, _FULL_SPEED_ROWS)
            picks = in_order([self._pick(requests, rows[part], count, rules) for part in parts])
        return picks.select(picks.rows.argsort(kind="stable")) if is_regrouped else picks

    def score_pairs(self, X: Floats, rows: Ints, arms: Ints) -> Floats:
        """Returns the score of `X[rows[i]]` for `arms[i]`, which may be any arm of the table.

        If the pairs cover enough of the catalogue, it is cheaper to score all of that in one product.
        """
        pair_cost = _PAIR_IN_SPARSE if is_sparse(X) else PAIR_IN_ALL
        if not self._packed or len(arms) * pair_cost < len(X) * len(self.arms):
            return score_pairs(X, rows, arms, self.solver)
        column_of = np.full(len(self.solver.theta), -1)
        column_of[self.arms] = np.arange(len(self.arms))
        order, columns = alike_together(X), column_of[arms]
        scores: Floats = self._score_all(X[order])[order.argsort()[rows], columns]
        if len(others := (columns < 0).nonzero()[0]):
            scores[others] = score_pairs(X, rows[others], arms[others], self.solver)
        return scores

    def _pick(self, requests: Requests, rows: Ints, count: int, rules: Rulebook | None) -> Picks:
        k, epsilon = len(self.arms), self.solver.policy.epsilon
        X, seeds = requests.X.take(rows, axis=0), requests.seeds[rows]
        random, cells = random_rows(seeds, epsilon), self._excluded(requests, rows)
        if (barred := rules.barred(requests, rows, self.arms) if rules else None) is not None:
            barred[cells] = True
        batch = _Batch(X, seeds, random, cells if barred is None else barred, min(count, k))
        if rules and rules.arranges(count):
            ranking, choices, is_pinned = self._arrange(batch, rules, requests.asked[rows])
        else:
            excluded = np.bincount(cells.rows, minlength=len(X)) if barred is None else count_by_row(barred)
            ranking, choices, is_pinned = self._rank(batch), countdown(k - excluded, batch.count), None
        return picks_of(rows, ranking, self.ids[ranking.columns], choices, random, epsilon, is_pinned)

    def _rank(self, batch: _Batch) -> Ranking:
        if self._screens(batch):
            return joined(list(map(self._rank_screened, batch.parts(self._part_load))))
        return self._rank_all(batch)

    def _arrange(self, batch: _Batch, rules: Rulebook, asked: Ints) -> Arrangement:
        if isinstance(batch.excluded, Cells):
            eligible = np.ones((len(batch.X), len(self.arms)), bool)
            eligible[batch.excluded] = False
        else:
            eligible = ~batch.excluded
        chooser = (
            Shortlists(self._pruner, self._score_all, batch.X, self.hashes, batch.random)
            if self._screens(batch)
            else Scored(self._score_all(batch.X), self.hashes, batch.random)
        )
        return arrange(rules, chooser, self.arms, eligible, batch.seeds, asked, batch.count)

    def _screens(self, batch: _Batch) -> bool:
        n, d = batch.X.shape
        return _screening_pays(n, len(self.arms), d, batch.count) and not self._skips_zeros(batch.X)

    def _skips_zeros(self, X: Floats) -> bool:
        """Skipping zeros beats the screens, whose bounds are loose where the columns of a category sum to one."""
        return is_sparse(X) and (self._packed is not None or uses_few_pairs(X[:_FULL_SPEED_ROWS]))

    def _excluded(self, requests: Requests, rows: Ints) -> Cells:
        if not requests.exclude:
            return NO_CELLS
        lists = list(map(requests.exclude.get, rows.tolist(), repeat(())))
        columns = np.fromiter(map(self.column_of.get, chain.from_iterable(lists), repeat(-1)), np.int64)
        places = np.arange(len(rows)).repeat(list(map(len, lists))) * len(self.arms) + columns
        return Cells(*np.divmod(distinct(places[columns >= 0]), len(self.arms)))

    def _scorer(self, X: Floats) -> Callable[[Floats], Floats]:
        """Returns a function from any part of these contexts to its scores."""
        solver = self.solver
        if self._packed:
            return self._packed
        if self._skips_zeros(X):
            return partial(sparse_scores, solver, self.arms)
        return scorer(solver.theta[self.where], solver.M[self.where], solver.alpha, len(X))

    def _score_all(self, X: Floats) -> Floats:
        score, scores = self._scorer(X), np.empty((len(X), len(self.arms)))
        for part in blocks(len(X), self._scoring_load, _FULL_SPEED_ROWS):
            scores[part] = score(X[part])
        return scores

    def _rank_all(self, batch: _Batch) -> Ranking:
        score, rankings = self._scorer(batch.X), []
        for part in batch.parts(self._scoring_load):
            scores = struck(score(part.X), part.excluded)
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
        columns = draw(self.hashes, batch.seeds[rows], within(batch.excluded, rows), batch.count)
        return Cells(rows.repeat(batch.count), columns.ravel())


def _screening_pays(n: int, k: int, d: int, count: int) -> bool:
    a_context = k * (d * d + _RANKING_AN_ARM)
    # For a few contexts, fetching the matrices costs more than multiplying by them.
    a_batch = a_context * min(4 * n, n + 8)
    return a_context >= _SCREEN_FROM_A_CONTEXT and a_batch >= _SCREEN_FROM_A_BATCH and max(count, 2) * 8 <= k
