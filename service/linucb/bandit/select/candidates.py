"""Ranks contexts against their own candidates, at a cost that a large catalogue does not raise."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import repeat
from operator import iadd
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, count_by_row, strings
from linucb.bandit.model.arms import UNKNOWN, Arms, Status
from linucb.bandit.requests import Requests
from linucb.bandit.select.catalogue import Catalogue
from linucb.bandit.select.picks import NO_PICKS, Picks, countdown, picks_of
from linucb.bandit.select.ranking import EXCLUDED, random_rows, rank, struck
from linucb.bandit.select.rulebook import Rulebook
from linucb.bandit.select.slots import Scored, arrange
from linucb.errors import Refusal, quoted


class _Pairs(NamedTuple):
    """The arms that some contexts name. `places` says for each which of the contexts it belongs to."""

    places: Ints
    ids: list[str]
    arms: Ints  # in the table, or UNKNOWN

    def among(self, others: "_Pairs", table_size: int) -> Mask:
        """Returns which of these pairs are also in `others`."""
        ours, theirs = (each.places * (table_size + 1) + each.arms for each in (self, others))
        found = np.isin(ours, theirs)
        # The arms that the table lacks all have one number, so only their ids tell them apart.
        if doubtful := (found & (self.arms == UNKNOWN)).nonzero()[0].tolist():
            named = set(zip(others.places.tolist(), others.ids, strict=True))
            found[doubtful] = [(self.places.item(pair), self.ids[pair]) in named for pair in doubtful]
        return found


def pick_candidates(
    catalogue: Catalogue,
    requests: Requests,
    rows: Ints,
    count: int,
    rules: Rulebook | None,
    unknown: dict[int, Refusal] | None,
) -> Picks:
    """Ranks `rows`. If `unknown` is given, it receives a refusal for each row that names an unlisted arm."""
    ids, lengths = _flattened(map(requests.candidates.__getitem__, rows.tolist()))
    if not ids:
        return NO_PICKS
    solver, table = catalogue.solver, catalogue.solver.arms
    pairs = _Pairs(np.arange(len(rows)).repeat(lengths), ids, arms := table.find(ids))
    allowed = _allowed(table, requests, rows, pairs, unknown)
    flat = catalogue.score_pairs(*_features_by_pair(requests, rows, pairs.places, lengths), arms)

    present = np.arange(lengths.max()) < lengths[:, None]
    scores, hashes = np.full(present.shape, EXCLUDED), np.zeros(present.shape, np.uint64)
    scores[present], hashes[present] = np.where(allowed, flat, EXCLUDED), table.hashes_of(ids, arms)
    seeds, epsilon, slots = requests.seeds[rows], solver.policy.epsilon, min(count, present.shape[1])
    random = random_rows(seeds, epsilon)
    if rules and (rules.filters(requests) or rules.arranges(count)):
        offered = np.full(present.shape, UNKNOWN)
        offered[present] = arms
        if (barred := rules.barred(requests, rows, offered)) is not None:
            struck(scores, barred)
    if rules and rules.arranges(count):
        chooser, asked = Scored(scores, hashes, random), requests.asked[rows]
        ranking, choices, is_pinned = arrange(rules, chooser, offered, scores > EXCLUDED, seeds, asked, slots)
    else:
        choices, is_pinned = countdown(count_by_row(scores > EXCLUDED), slots), None
        ranking = rank(scores, hashes, seeds, random, slots)
    best = np.minimum((lengths.cumsum() - lengths)[:, None] + ranking.columns, len(ids) - 1)
    chosen = strings(list(map(ids.__getitem__, best.ravel().tolist()))).reshape(best.shape)
    return picks_of(rows, ranking, chosen, choices, random, epsilon, is_pinned)


def _flattened(lists: Iterable[Sequence[str]]) -> tuple[list[str], Ints]:
    """Returns the ids of all lists, and the length of each list."""
    lists = list(lists)
    return reduce(iadd, lists, list[str]()), np.fromiter(map(len, lists), np.int64, len(lists))


def _allowed(table: Arms, requests: Requests, rows: Ints, pairs: _Pairs, unknown: dict[int, Refusal] | None) -> Mask:
    status = table.status_of(pairs.ids, pairs.arms)
    allowed: Mask = status < Status.PAUSED.value
    if requests.exclude:
        ids, lengths = _flattened(map(requests.exclude.get, rows.tolist(), repeat(())))
        allowed &= ~pairs.among(_Pairs(np.arange(len(rows)).repeat(lengths), ids, table.find(ids)), len(table))
    if unknown is not None:
        unlisted = (allowed & (status == Status.UNLISTED.value)).nonzero()[0]
        refused, first = np.unique(pairs.places[unlisted], return_index=True)
        for row, pair in zip(rows[refused].tolist(), unlisted[first].tolist(), strict=True):
            cause = 'which is not in the catalogue, and unknown_arms is "refuse"'
            unknown[row] = Refusal("unknown_arm", f"candidates has {quoted(pairs.ids[pair])}, {cause}")
        allowed &= ~np.isin(pairs.places, refused)
    return allowed


def _features_by_pair(requests: Requests, rows: Ints, places: Ints, lengths: Ints) -> tuple[Floats, Ints]:
    """Returns a matrix of features, and its row for each candidate of `rows`."""
    if not requests.candidate_features:
        return requests.X[rows], places
    own = requests.candidate_features
    parts = [
        own[row] if row in own else requests.X[row : row + 1].repeat(length, axis=0)
        for row, length in zip(rows.tolist(), lengths.tolist(), strict=True)
    ]
    return np.concatenate(parts), np.arange(lengths.sum())
