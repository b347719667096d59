"""Chooses slot after slot from pruned shortlists, and prunes again only where the rules have used one up."""

from collections.abc import Callable

import numpy as np

from linucb.bandit.arrays import NO_CELLS, Cells, Floats, Hashes, Ints, Mask, Singles, cells_of
from linucb.bandit.select.pruning import Pruner, Screen, padded, tie_threshold
from linucb.bandit.select.ranking import EXCLUDED, Ranking, draw, rank, struck


class Shortlists:
    """Keeps a shortlist for each context of a batch.

    An arm that was open when the list was made, and is not on it, scores less than the list's floor. So while a listed
    arm that reaches the floor is open, and no other arm has opened, the list holds the best open arm and all its ties.
    """

    def __init__(
        self, pruner: Pruner, score_all: Callable[[Floats], Floats], X: Floats, hashes: Hashes, random: Mask | None
    ) -> None:
        self._pruner, self._score_all, self._X, self._hashes, self._random = pruner, score_all, X, hashes, random
        self._rows = np.arange(len(X))[:, None]
        self._bounds: dict[Screen, Singles] = {}
        self._columns, self._scores = np.zeros((len(X), 1), np.int64), np.full((len(X), 1), EXCLUDED)
        self._floors, self._was_open = np.full(len(X), np.inf), np.zeros((len(X), len(hashes)), bool)

    def choose(self, is_open: Mask, sizes: Ints, seeds: Hashes, slots_left: int) -> Ranking:
        has_few = sizes <= slots_left
        if np.count_nonzero(has_few) == len(sizes):  # as in a pinned slot
            columns, scores = self._listed(cells_of(is_open))
        else:
            columns, scores = self._shortlisted(is_open, has_few, slots_left)
            if len(rows := (has_few if self._random is None else has_few | self._random).nonzero()[0]):
                extra = self._extra(rows, is_open[rows], has_few[rows], seeds[rows])
                repeats = cells_of(columns[extra.rows] == extra.columns[:, None])
                scores[extra.rows[repeats.rows], repeats.columns] = EXCLUDED
                more_columns, more_scores = self._listed(extra)
                columns, scores = np.hstack((columns, more_columns)), np.hstack((scores, more_scores))
        ranking = rank(np.asfortranarray(scores), self._hashes[columns], seeds, self._random, 1)
        return ranking._replace(columns=columns[self._rows, ranking.columns])

    def _listed(self, cells: Cells) -> tuple[Ints, Floats]:
        return padded(len(self._X), cells, self._pruner.score(self._X, *cells))

    def _shortlisted(self, is_open: Mask, has_few: Mask, slots_left: int) -> tuple[Ints, Floats]:
        scores = self._open_scores(is_open)
        is_stale = (scores.max(axis=1) < self._floors) | (is_open > self._was_open).any(axis=1)
        if len(rows := (is_stale > has_few).nonzero()[0]):
            self._renew(rows, is_open[rows], slots_left)
            scores = self._open_scores(is_open)
        return self._columns, scores

    def _open_scores(self, is_open: Mask) -> Floats:
        return np.where(is_open[self._rows, self._columns], self._scores, EXCLUDED)

    def _extra(self, rows: Ints, is_open: Mask, has_few: Mask, seeds: Hashes) -> Cells:
        """Returns the arms to score whatever their bounds: all of a few open ones, and a random answer's draw."""
        if len(random := (~has_few).nonzero()[0]):
            drawn = draw(self._hashes, seeds[random], ~is_open[random], 1)[:, 0]
            is_open[random] = False
            is_open[random, drawn] = True
        places, columns = cells_of(is_open)
        return Cells(rows[places], columns)

    def _renew(self, rows: Ints, is_open: Mask, count: int) -> None:
        def bounds(screen: Screen) -> Singles:
            if screen not in self._bounds:
                self._bounds[screen] = screen.bounds(self._X)
            return self._bounds[screen][rows]

        self._was_open[rows], closed = is_open, ~is_open
        columns, scores, unpruned = self._pruner.shortlist(self._X[rows], closed, NO_CELLS, count, bounds)
        self._put(rows, columns, scores, scores[:, :count].min(axis=1))
        if len(rows := rows[unpruned]):
            scores = struck(self._score_all(self._X[rows]), closed[unpruned])
            floors = np.partition(scores, -count, axis=1)[:, -count]
            cells = cells_of(scores >= tie_threshold(floors)[:, None])
            self._put(rows, *padded(len(rows), cells, scores[cells]), floors)

    def _put(self, rows: Ints, columns: Ints, scores: Floats, floors: Floats) -> None:
        width = columns.shape[1]
        if (more := width - self._columns.shape[1]) > 0:
            self._columns = np.hstack((self._columns, np.zeros((len(self._X), more), np.int64)))
            self._scores = np.hstack((self._scores, np.full((len(self._X), more), EXCLUDED)))
        self._scores[rows, width:] = EXCLUDED
        self._columns[rows, :width], self._scores[rows, :width], self._floors[rows] = columns, scores, floors
