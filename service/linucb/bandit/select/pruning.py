"""Narrows the catalogue, for each context, to the few arms that could fill its slots, and scores those exactly."""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Cells, Floats, Ints, Mask
from linucb.bandit.model.ridge import Solver
from linucb.bandit.select.bounds import FineScreen, RoughScreen
from linucb.bandit.select.ranking import EXCLUDED, TIE
from linucb.bandit.select.ucb import score_pairs

# Scoring one pair costs about as much as this many in the fine screen, or in a float64 product of all pairs.
_PAIR_IN_FINE, _PAIR_IN_ALL = 16, 4
_MAX_BACKOFF = 32  # batches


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

    def shortlist(self, X: Floats, excluded: Cells, drawn: Cells, count: int) -> Shortlist:
        """Returns the arms that could fill the slots, with their exact scores. Those in `drawn` are always listed."""
        if self._skips_left:
            self._skips_left -= 1
        else:
            contest = self._contest(self._rough, X, excluded, count)
            if np.count_nonzero(contest.rivals) * _PAIR_IN_FINE <= contest.rivals.size:
                self._backoff = 0
                return self._score_rivals(X, contest, drawn)
            self._backoff = self._skips_left = min(2 * self._backoff + 1, _MAX_BACKOFF)
        return self._score_rivals(X, self._contest(self._fine, X, excluded, count), drawn)

    def _contest(self, screen: RoughScreen | FineScreen, X: Floats, excluded: Cells, count: int) -> _Contest:
        bounds, rows = screen.bounds(X), np.arange(len(X))
        bounds[excluded] = EXCLUDED
        leaders = np.empty((len(X), count), np.int64)
        for slot in range(count):
            leaders[:, slot] = columns = bounds.argmax(axis=1)
            is_short = bounds[rows, columns] == EXCLUDED
            bounds[rows, columns] = EXCLUDED
        scores = self._score(X, rows.repeat(count), leaders.ravel()).reshape(leaders.shape)
        worst = scores.min(axis=1)
        threshold = worst - 2 * TIE * np.abs(worst)
        # Written so that a bound of NaN, after an overflow, rules nothing out.
        rivals = bounds < np.nextafter((threshold - screen.slack(X)).astype(np.float32), np.float32(EXCLUDED))[:, None]
        return _Contest(leaders, scores, threshold, np.logical_not(rivals, out=rivals), is_short)

    def _score_rivals(self, X: Floats, contest: _Contest, drawn: Cells) -> Shortlist:
        n, k = contest.rivals.shape
        if len(drawn.rows):
            contest.rivals[drawn] = (contest.leaders[drawn.rows] != drawn.columns[:, None]).all(axis=1)
            contest.threshold[drawn.rows] = -np.inf
        rows, columns = np.divmod(contest.rivals.ravel().nonzero()[0], k)
        unpruned = contest.is_short | (np.bincount(rows, minlength=n) * _PAIR_IN_ALL > k)
        if unpruned.any():
            rows, columns = rows[~unpruned[rows]], columns[~unpruned[rows]]
        scores = self._score(X, rows, columns)
        kept = (scores >= contest.threshold[rows]).nonzero()[0]
        rows, count = rows[kept], contest.leaders.shape[1]
        places = count + np.arange(len(rows)) - rows.searchsorted(rows)
        shape = n, places.max(initial=count - 1) + 1
        shortlist = Shortlist(np.zeros(shape, np.int64), np.full(shape, EXCLUDED, order="F"), unpruned)
        shortlist.columns[:, :count], shortlist.scores[:, :count] = contest.leaders, contest.scores
        shortlist.columns[rows, places], shortlist.scores[rows, places] = columns[kept], scores[kept]
        return shortlist

    def _score(self, X: Floats, rows: Ints, columns: Ints) -> Floats:
        return score_pairs(X, rows, self._arms[columns], self._solver)
