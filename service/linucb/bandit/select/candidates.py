"""Ranks contexts against their own candidates, at a cost that does not depend on the size of the catalogue."""

from functools import reduce
from itertools import chain
from operator import iadd

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, count_by_row, strings
from linucb.bandit.model.arms import UNKNOWN, Status
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import NO_PICKS, Picks, countdown, picks_of
from linucb.bandit.select.ranking import EXCLUDED, random_rows, rank, struck
from linucb.bandit.select.rulebook import Rulebook
from linucb.bandit.select.slots import Scored, arrange
from linucb.bandit.select.ucb import score_pairs
from linucb.errors import Refusal, quoted


def pick_candidates(
    solver: Solver,
    requests: Requests,
    rows: Ints,
    count: int,
    rules: Rulebook | None,
    unknown: dict[int, Refusal] | None,
) -> Picks:
    """Ranks `rows`. If `unknown` is given, it receives a refusal for each row that names an unlisted arm."""
    lists = [requests.candidates[row] for row in rows.tolist()]
    ids = reduce(iadd, lists, list[str]())
    if not ids:
        return NO_PICKS
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    arms = solver.arms.find(ids)
    allowed = _allowed(requests, rows, solver.arms.status_of(ids, arms), ids, lengths, unknown)
    flat = score_pairs(*_features_by_pair(requests, rows, lengths), arms, solver)

    present = np.arange(lengths.max()) < lengths[:, None]
    scores, hashes = np.full(present.shape, EXCLUDED), np.zeros(present.shape, np.uint64)
    scores[present], hashes[present] = np.where(allowed, flat, EXCLUDED), solver.arms.hashes_of(ids, arms)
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
    pairs = np.minimum((lengths.cumsum() - lengths)[:, None] + ranking.columns, len(ids) - 1)
    chosen = strings(list(map(ids.__getitem__, pairs.ravel().tolist()))).reshape(pairs.shape)
    return picks_of(rows, ranking, chosen, choices, random, epsilon, is_pinned)


def _allowed(
    requests: Requests, rows: Ints, status: Ints, ids: list[str], lengths: Ints, unknown: dict[int, Refusal] | None
) -> Mask:
    allowed: Mask = status < Status.PAUSED.value
    if requests.exclude:
        tests = (
            map(set(requests.exclude.get(row, ())).__contains__, requests.candidates[row]) for row in rows.tolist()
        )
        allowed &= ~np.fromiter(chain.from_iterable(tests), bool, len(ids))
    if unknown is not None:
        owners = rows.repeat(lengths)
        unlisted = (allowed & (status == Status.UNLISTED.value)).nonzero()[0]
        refused, first = np.unique(owners[unlisted], return_index=True)
        for row, pair in zip(refused.tolist(), unlisted[first].tolist(), strict=True):
            cause = 'which is not in the catalogue, and unknown_arms is "refuse"'
            unknown[row] = Refusal("unknown_arm", f"candidates has {quoted(ids[pair])}, {cause}")
        allowed &= ~np.isin(owners, refused)
    return allowed


def _features_by_pair(requests: Requests, rows: Ints, lengths: Ints) -> tuple[Floats, Ints]:
    """Returns a matrix of features, and its row for each candidate of `rows`."""
    if not requests.candidate_features:
        return requests.X, rows.repeat(lengths)
    own = requests.candidate_features
    parts = [
        own[row] if row in own else requests.X[row : row + 1].repeat(length, axis=0)
        for row, length in zip(rows.tolist(), lengths.tolist(), strict=True)
    ]
    return np.concatenate(parts), np.arange(lengths.sum())
