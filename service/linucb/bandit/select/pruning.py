"""Narrows the catalogue, for each context, to the few arms that could fill its slots, and scores those exactly."""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Singles
from linucb.bandit.model.ridge import Solver
from linucb.bandit.select.bounds import FineScreen, RoughScreen
from linucb.bandit.select.cells import Cells
from linucb.bandit.select.ranking import EXCLUDED, TIE
from linucb.bandit.select.ucb import score_pairs

# Scoring one pair costs about as much as this many in the fine screen, or in a float64 product of all pairs.
_PAIR_IN_FINE, _PAIR_IN_ALL = 16, 4
_LONGEST_REST = 32


class Shortlist(NamedTuple):
    columns: Ints  # (n, at least count), padded with scores of EXCLUDED
    scores: Floats
    unsettled: Mask  # the contexts that the bounds did not narrow, as when many arms tie


class _Contest(NamedTuple):
    leaders: Ints  # the columns with the highest bounds
    scores: Floats
    bar: Floats  # an arm that scores less can neither pass a leader nor tie with one
    rivals: Mask  # (n, k): the others whose bounds reach the bar
    is_short: Mask  # of arms that are not barred

    def admit(self, cells: Cells) -> None:
        """Makes them rivals, unless they lead, and drops the bar of their rows."""
        self.rivals[cells] = (self.leaders[cells.rows] != cells.columns[:, None]).all(axis=1)
        self.bar[cells.rows] = -np.inf


class Shortlists:
    def __init__(self, solver: Solver, arms: Ints) -> None:
        self._solver, self._arms = solver, arms
        self._rough, self._fine = RoughScreen(solver, arms), FineScreen(solver, arms)
        self._rest = self._resting = 0

    def of(self, X: Floats, excluded: Cells, drawn: Cells, count: int) -> Shortlist:
        """`drawn` are on the list whatever they score.

        Tries the rough screen, which rests for ever more batches while it lets too many arms through.
        """
        if self._resting:
            self._resting -= 1
        else:
            contest = self._contest(self._rough, X, excluded, count)
            if np.count_nonzero(contest.rivals) * _PAIR_IN_FINE <= contest.rivals.size:
                self._rest = 0
                return self._settle(X, contest, drawn)
            self._rest = self._resting = min(2 * self._rest + 1, _LONGEST_REST)
        return self._settle(X, self._contest(self._fine, X, excluded, count), drawn)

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
        bar = worst - 2 * TIE * np.abs(worst)
        # Written so that a bound of NaN, after an overflow, rules nothing out.
        rivals = bounds < _rounded_down(bar - screen.slack(X))[:, None]
        return _Contest(leaders, scores, bar, np.logical_not(rivals, out=rivals), is_short)

    def _settle(self, X: Floats, contest: _Contest, drawn: Cells) -> Shortlist:
        n, k = contest.rivals.shape
        if len(drawn.rows):
            contest.admit(drawn)
        rows, columns = np.divmod(contest.rivals.ravel().nonzero()[0], k)
        unsettled = contest.is_short | (np.bincount(rows, minlength=n) * _PAIR_IN_ALL > k)
        if unsettled.any():
            rows, columns = rows[~unsettled[rows]], columns[~unsettled[rows]]
        scores = self._score(X, rows, columns)
        kept = (scores >= contest.bar[rows]).nonzero()[0]
        rows, count = rows[kept], contest.leaders.shape[1]
        places = count + np.arange(len(rows)) - rows.searchsorted(rows)
        shape = n, places.max(initial=count - 1) + 1
        shortlist = Shortlist(np.zeros(shape, np.int64), np.full(shape, EXCLUDED, order="F"), unsettled)
        shortlist.columns[:, :count], shortlist.scores[:, :count] = contest.leaders, contest.scores
        shortlist.columns[rows, places], shortlist.scores[rows, places] = columns[kept], scores[kept]
        return shortlist

    def _score(self, X: Floats, rows: Ints, columns: Ints) -> Floats:
        return score_pairs(X, rows, self._arms[columns], self._solver)


def _rounded_down(values: Floats) -> Singles:
    rounded: Singles = np.nextafter(values.astype(np.float32), np.float32(EXCLUDED))
    return rounded
