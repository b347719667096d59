"""Ranks contexts against their own candidates, at a cost that does not depend on the size of the catalogue."""

from functools import reduce
from operator import iadd

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, strings
from linucb.bandit.model.arms import Status
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.picks import NO_PICKS, Picks, picks_of
from linucb.bandit.select.ranking import EXCLUDED, random_rows, rank
from linucb.bandit.select.ucb import score_pairs
from linucb.errors import Refusal, quoted


def pick_candidates(
    solver: Solver, requests: Requests, rows: Ints, count: int, unknown: dict[int, Refusal] | None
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
    eligible = np.count_nonzero(scores > EXCLUDED, axis=1)
    seeds, epsilon = requests.seeds[rows], solver.policy.epsilon
    random = random_rows(seeds, epsilon)
    ranking = rank(scores, hashes, seeds, random, min(count, present.shape[1]))
    pairs = ((lengths.cumsum() - lengths)[:, None] + ranking.columns).clip(max=len(ids) - 1)
    chosen = strings([ids[pair] for pair in pairs.ravel().tolist()]).reshape(pairs.shape)
    return picks_of(rows, ranking, chosen, eligible, random, epsilon)


def _allowed(
    requests: Requests, rows: Ints, status: Ints, ids: list[str], lengths: Ints, unknown: dict[int, Refusal] | None
) -> Mask:
    allowed: Mask = status < Status.PAUSED.value
    if requests.exclude:
        excluded = {row: set(requests.exclude.get(row, ())) for row in rows.tolist()}
        allowed &= [arm not in excluded for row, excluded in excluded.items() for arm in requests.candidates[row]]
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
