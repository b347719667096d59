"""Answers a batch of requests from a table of arms. It learns nothing.

An answer depends on the sums, the policy and the request alone, never on what else is in the batch.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy

import numpy as np

from linucb.bandit.arrays import Ints
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests
from linucb.bandit.select.candidates import pick_candidates
from linucb.bandit.select.catalogue import Catalogue
from linucb.bandit.select.filters import refusals_of
from linucb.bandit.select.picks import Picks, in_order
from linucb.bandit.select.rulebook import Rulebook
from linucb.errors import Refusal
from linucb.settings.policy import Policy


class Engine:
    """Chooses arms under one policy. It follows the table as others change it."""

    def __init__(
        self, arms: Arms, policy: Policy, *, refuse_unknown: bool = False, at_most: Mapping[str, int] | None = None
    ) -> None:
        self.arms, self.policy, self._refuse_unknown = arms, policy, refuse_unknown
        self.at_most = at_most or {}
        self.solver = Solver(arms, policy)
        self.solver.refresh()
        self._catalogue, self.rules = Catalogue(self.solver), Rulebook(self.solver, self.at_most)

    def prepare(self) -> None:
        """Does now all that the next answer would do first, so that answers change nothing until the table changes."""
        self._refresh()
        self._catalogue.prepare()
        _ = self.rules.labels

    def copy_for(self, arms: Arms) -> "Engine":
        """Copies a prepared engine for a later table of the same lineage, in which it solves only what has changed."""
        catalogue, priors = self._catalogue, (self.arms.prior, self.solver.prior)
        shared = self.policy, *priors, catalogue.ids, catalogue.column_of, self.rules.labels
        return deepcopy(self, {id(each): each for each in shared} | {id(self.arms): arms})

    def recommend(self, requests: Requests, *, ignore_rules: bool = False) -> tuple[Picks, dict[int, Refusal]]:
        """Returns picks for the rows with a count above 0, and a refusal for each of them that gets none."""
        self._refresh()
        rules, refusals = None if ignore_rules else self.rules, dict[int, Refusal]()
        if requests.where and (faults := refusals_of(requests.where, self.rules.labels.codes)):
            refusals = {row: refusal for row, refusal in faults.items() if requests.counts[row]}
            requests = requests.without(faults)
        unknown = refusals if self._refuse_unknown else None
        parts = [
            pick_candidates(self._catalogue, requests, rows, count, rules, unknown)
            if has_candidates
            else self._catalogue.pick(requests, rows, count, rules)
            for rows, count, has_candidates in _groups(requests)
        ]
        picks = in_order(parts)
        if len(picks.rows) - np.count_nonzero(picks.slots) < len(requests.counts):
            for row in np.setdiff1d(requests.counts.nonzero()[0], picks.rows).tolist():
                refusals.setdefault(row, _no_arms(row in requests.candidates, self.rules.obstacles(requests, row)))
        return picks, refusals

    def _refresh(self) -> None:
        self.solver.refresh()
        if self._catalogue.revision != self.arms.catalogue_revision:
            self._catalogue, self.rules = Catalogue(self.solver), Rulebook(self.solver, self.at_most)


def _groups(requests: Requests) -> Iterator[tuple[Ints, int, bool]]:
    """Yields the groups of rows that are ranked together, as (rows, count, whether they have candidates)."""
    counts = requests.counts
    if requests.candidates:
        by_shape: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        wanted = counts.tolist()
        for row, candidates in requests.candidates.items():
            # Lists are padded to the longest of their group, so a group spans no more than a factor of two.
            by_shape[wanted[row], len(candidates).bit_length()].append(row)
        yield from ((np.sort(rows), count, True) for (count, _), rows in by_shape.items() if count)
        counts = counts.copy()
        counts[list(requests.candidates)] = 0
    for count in np.bincount(counts).nonzero()[0].tolist():
        if count:
            yield (counts == count).nonzero()[0], count, False


def _no_arms(had_candidates: bool, obstacles: list[str]) -> Refusal:
    if had_candidates:
        *causes, last = "excluded", "paused", "retired", *obstacles
        return Refusal("no_arms", f"candidates is empty, or all of them are {', '.join(causes)} or {last}")
    causes = ["excluded", *obstacles]
    return Refusal(
        "no_arms", f"the catalogue has no active arm that is not {' or '.join(causes)}; add arms or send candidates"
    )
