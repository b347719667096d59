"""Narrows the catalogue, for each context, to the few arms that could fill its slots, and scores those exactly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Cells, Floats, Ints, Mask, Singles, cells_of
from linucb.bandit.model.ridge import Solver
from linucb.bandit.select.bounds import FineScreen, RoughScreen
from linucb.bandit.select.ranking import EXCLUDED, TIE, struck
from linucb.bandit.select.ucb import score_pairs

# Scoring one pair costs about as much as this many in the fine screen, or in a float64 product of all pairs.
_PAIR_IN_FINE, PAIR_IN_ALL = 16, 4
_MAX_BACKOFF = 32  # batches

Screen = RoughScreen | FineScreen
Bounds = Callable[[Screen], Singles]


class Shortlist(NamedTuple):
    columns: Ints  # (n, at least count), padded with scores of EXCLUDED
    scores: Floats
    unpruned: Mask  # the contexts that the bounds did not narrow, as when many arms tie


class _Contest(NamedTuple):
    leaders: Ints  # the columns with the highest bounds
    scores: Floats
    threshold: Floats  # an arm that scores less can neither pass a leader nor tie with one
    rivals: Mask  # (n, k): the others whose bounds reach the threshold
    is_short: Mask  # the contexts with fewer eligible arms than slots


class Pruner:
    """Uses the cheap bound first, and backs off exponentially when it prunes too little."""

    def __init__(self, solver: Solver, arms: Ints) -> None:
        self._solver, self._arms = solver, arms
        self._rough, self._fine = RoughScreen(solver, arms), FineScreen(solver, arms)
        self._backoff = self._skips_left = 0

    def refresh(self) -> None:
        self._rough.refresh()
        self._fine.refresh()

    def shortlist(
        self, X: Floats, excluded: Cells | Mask, drawn: Cells, count: int, bounds: Bounds | None = None
    ) -> Shortlist:
        """Returns the arms that could fill the slots, with their exact scores. Those in `drawn` are always listed.

        `bounds` gives a copy of a screen's bounds for `X`, if the caller keeps them.
        """
        bounds = bounds or (lambda screen: screen.bounds(X))
        if self._skips_left:
            self._skips_left -= 1
        else:
            contest = self._contest(self._rough, bounds(self._rough), X, excluded, count)
            if np.count_nonzero(contest.rivals) * _PAIR_IN_FINE <= contest.rivals.size:
                self._backoff = 0
                return self._score_rivals(X, contest, drawn)
            self._backoff = self._skips_left = min(2 * self._backoff + 1, _MAX_BACKOFF)
        return self._score_rivals(X, self._contest(self._fine, bounds(self._fine), X, excluded, count), drawn)

    def _contest(self, screen: Screen, bounds: Singles, X: Floats, excluded: Cells | Mask, count: int) -> _Contest:
        bounds, rows = struck(bounds, excluded), np.arange(len(X))
        leaders = np.empty((len(X), count), np.int64)
        for slot in range(count):
            leaders[:, slot] = columns = bounds.argmax(axis=1)
            is_short = bounds[rows, columns] == EXCLUDED
            bounds[rows, columns] = EXCLUDED
        scores = self.score(X, rows.repeat(count), leaders.ravel()).reshape(leaders.shape)
        threshold = tie_threshold(scores.min(axis=1))
        # Written so that a bound of NaN, after an overflow, rules nothing out.
        rivals = bounds < np.nextafter((threshold - screen.slack(X)).astype(np.float32), np.float32(EXCLUDED))[:, None]
        return _Contest(leaders, scores, threshold, np.logical_not(rivals, out=rivals), is_short)

    def _score_rivals(self, X: Floats, contest: _Contest, drawn: Cells) -> Shortlist:
        n, k = contest.rivals.shape
        if len(drawn.rows):
            contest.rivals[drawn] = (contest.leaders[drawn.rows] != drawn.columns[:, None]).all(axis=1)
            contest.threshold[drawn.rows] = -np.inf
        rows, columns = cells_of(contest.rivals)
        unpruned = contest.is_short | (np.bincount(rows, minlength=n) * PAIR_IN_ALL > k)
        if unpruned.any():
            rows, columns = rows[~unpruned[rows]], columns[~unpruned[rows]]
        scores = self.score(X, rows, columns)
        kept = (scores >= contest.threshold[rows]).nonzero()[0]
        count = contest.leaders.shape[1]
        shortlist = Shortlist(*padded(n, Cells(rows[kept], columns[kept]), scores[kept], count), unpruned)
        shortlist.columns[:, :count], shortlist.scores[:, :count] = contest.leaders, contest.scores
        return shortlist

    def score(self, X: Floats, rows: Ints, columns: Ints) -> Floats:
        return score_pairs(X, rows, self._arms[columns], self._solver)


def tie_threshold(scores: Floats) -> Floats:
    """Returns the scores below which an arm can neither pass these nor tie with them."""
    return scores - 2 * TIE * np.abs(scores)


def padded(n: int, cells: Cells, scores: Floats, spare: int = 0) -> tuple[Ints, Floats]:
    """Lists the cells' columns and scores in n rows, after `spare` empty places. Those score EXCLUDED."""
    places = spare + np.arange(len(scores)) - cells.rows.searchsorted(cells.rows)
    shape = n, places.max(initial=spare - 1) + 1
    listed = np.zeros(shape, np.int64), np.full(shape, EXCLUDED, order="F")
    listed[0][cells.rows, places], listed[1][cells.rows, places] = cells.columns, scores
    return listed
