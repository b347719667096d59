"""Labels the contexts of an experiment, and answers those of the holdout with their baseline.

Whether a context is in the comparison never depends on its group. So a context that the bandit has no arm for gets its
baseline too, and stays in the bandit's group: refusing it would take it out of one group only.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, strings
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.model.ridge import Solver
from linucb.bandit.requests import Requests, overlong
from linucb.bandit.select.picks import Picks
from linucb.bandit.select.ucb import score_pairs
from linucb.core.experiment.labels import HOLDOUT, LABEL, Labels, groups_of, labels_of, outside_label
from linucb.errors import Refusal
from linucb.events import Context, baseline_page
from linucb.settings.rules import Rules

_NOTHING_TO_SHOW = "no_arms", "unknown_arm"


class Assignment(NamedTuple):
    labels: Labels  # by row
    pages: dict[int, list[str]]  # what each row in the comparison would show without the bandit


class Holdout:
    def __init__(self, rules: Rules, encoder: Encoder) -> None:
        self._experiment, self._fields, self._encoder = rules.experiment, rules.fields, encoder

    def assign(self, contexts: Sequence[Context], requests: Requests, refusals: dict[int, Refusal]) -> Assignment:
        """Puts each context in a group, and adds those with an overlong id to `refusals`."""
        counts = requests.counts.tolist()
        pages = {
            row: page
            for row, context in enumerate(contexts)
            if context.user_id is not None and counts[row] and (page := baseline_page(context))
        }
        rows = list(pages)
        users = [f"{contexts[row].user_id}" for row in rows]
        longest = [max(page, key=len) for page in pages.values()]
        for nth, refusal in (overlong(self._fields.baseline, longest) | overlong(self._fields.user_id, users)).items():
            refusals[rows[nth]] = refusal
            requests.counts[rows[nth]] = 0
        labels = np.full(len(contexts), outside_label(self._experiment), LABEL)
        labels[rows] = labels_of(users, self._experiment)
        return Assignment(labels, pages)

    def served(self, assignment: Assignment, refusals: dict[int, Refusal]) -> dict[int, list[str]]:
        """Returns the pages of the rows that get their baseline, and takes those rows out of `refusals`."""
        is_served = groups_of(assignment.labels) == HOLDOUT
        for row in refusals.keys() & assignment.pages.keys():
            is_served[row] = refusals[row].code in _NOTHING_TO_SHOW
            if is_served[row]:
                del refusals[row]
        return {row: assignment.pages[row] for row in is_served.nonzero()[0].tolist()}

    def picks(
        self, solver: Solver, contexts: Sequence[Context], requests: Requests, pages: dict[int, list[str]]
    ) -> tuple[Picks, Floats]:
        """Returns the pages as picks that were certain, with the model's scores, and the features of each pick."""
        lengths = np.fromiter(map(len, pages.values()), np.int64, len(pages))
        rows, arms = np.array(list(pages)).repeat(lengths), list(chain.from_iterable(pages.values()))
        each = np.arange(len(rows))
        X = self._features(contexts, requests, rows, arms)
        scores = score_pairs(X, each, solver.arms.find(arms), solver)
        slots = each - (lengths.cumsum() - lengths).repeat(lengths)
        none = np.zeros(len(X), np.int64)
        return Picks(rows, slots, strings(arms), scores, np.ones(len(X)), none > 0, columns=none, eligible=none), X

    def _features(self, contexts: Sequence[Context], requests: Requests, rows: Ints, arms: list[str]) -> Floats:
        """Returns an arm's own features where it is a candidate that has them, and otherwise the context's."""
        X, own = requests.X.take(rows, axis=0), requests.candidate_features
        if not own:
            return X
        columns = {row: {arm: nth for nth, arm in enumerate(requests.candidates[row])} for row in own}
        others = []
        for pick, (row, arm) in enumerate(zip(rows.tolist(), arms, strict=True)):
            if arm in columns.get(row, ()):
                X[pick] = own[row][columns[row][arm]]
            elif row in columns:
                others.append(pick)
        if others:
            # Such a context need not have valid features itself. Zeros teach nothing.
            shared, findings = self._encoder([contexts[row].features for row in rows[others].tolist()])
            X[others] = shared
            X[[others[nth] for nth in findings.refusals]] = 0
        return X
