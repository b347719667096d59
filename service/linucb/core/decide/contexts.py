"""Chooses arms for decoded contexts, and makes their recommendations and journal records."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Table, strings
from linucb.bandit.engine import Engine
from linucb.bandit.explain import explain
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.features.named import Anomaly, Findings
from linucb.bandit.hashing import hashes_of
from linucb.bandit.learner import position_weights
from linucb.bandit.requests import Requests, encode_requests, overlong
from linucb.bandit.select.picks import Picks, features_of, in_order
from linucb.core.decide.engines import Engines
from linucb.core.decide.holdout import Holdout
from linucb.core.experiment.labels import Labels, group_names
from linucb.core.journal.packing import Entries, PackedRecord, offers_of, pack
from linucb.core.journal.records import MAX_BATCH_BYTES, ROW, Flag
from linucb.core.model.model import Model
from linucb.errors import Refusal
from linucb.events import Context, Explanation, Recommendation, Slot, event_ids_of
from linucb.settings.rules import Rules

_SCORE_DECIMALS = 12  # scores are rounded, because their last bits vary with the size of the batch
_STALE = Flag.STALE | Flag.PAUSED


class Decision(NamedTuple):
    """The result for some contexts. The journal must have `records` before the recommendations are sent."""

    records: list[PackedRecord]
    rows: Ints  # the contexts that have a recommendation
    recommendations: Iterable[Recommendation]  # one for each of `rows`; it can be read once
    refusals: dict[int, Refusal]  # by row
    is_stale: Mask  # by row
    anomalies: Counter[tuple[str, Anomaly]]
    outliers: int


class Decide:
    """Runs the engine on contexts. It never changes the model."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self.engines = rules, Engines(rules)
        self._encoder = Encoder(rules.features)
        self._holdout = None if rules.experiment.holdout is None else Holdout(rules, self._encoder)

    def __call__(
        self, model: Model, contexts: list[Context], times_ms: Ints, deadlines_ms: Floats, now_ms: int
    ) -> Decision:
        """Decides the contexts. `times_ms` holds their Kafka timestamps, and `deadlines_ms` their deadlines or NaN."""
        rules, engine = self._rules, self.engines.of(model)
        event_ids = event_ids_of(contexts)
        requests, findings, rankings, to_explain = self._requests(contexts, event_ids)
        where = {row: context.where for row, context in enumerate(contexts) if context.where}
        requests = replace(requests, where=where, times_ms=times_ms)
        picks, X, labels = self._pick(engine, contexts, requests, findings.refusals)

        is_stale = np.isnan(deadlines_ms) & (times_ms < now_ms - rules.contexts.max_age_ms)
        journaled = self._rows(model, requests, picks, times_ms, is_stale)
        offers, by_pick = offers_of(requests, picks), None if labels is None else labels[picks.rows]
        entries = Entries(journaled, strings(event_ids)[picks.rows], picks.arms, X, offers, picks.eligible, by_pick)
        if (scales := self.engines.outliers.scales(entries.X)) is not None:
            entries.rows["weight"] *= scales
        clock = model.arms.clock.at(now_ms / 1000, rules.policy.half_life_seconds)
        picks, records = _fitting(picks, pack(entries, rules, model.version, clock), findings.refusals)

        to_explain = [row for row in to_explain if row not in findings.refusals]
        explanations = explain(engine, requests, to_explain) if to_explain else {}
        rows, answers = _recommendations(picks, event_ids, model.version, rankings, explanations, labels)
        outliers = 0 if scales is None else int(np.count_nonzero(scales < 1))
        return Decision(records, rows, answers, findings.refusals, is_stale, findings.anomalies, outliers)

    def _requests(
        self, contexts: list[Context], event_ids: list[str]
    ) -> tuple[Requests, Findings, list[int], list[int]]:
        """Encodes the contexts for the engine. The two lists are the rows that want a ranking and an explanation."""
        optional = [
            (row, c) for row, c in enumerate(contexts) if c.candidates is not None or c.exclude or c.count or c.explain
        ]
        rankings = {row: context.count for row, context in optional if context.count and context.count > 1}
        counts = np.ones(len(contexts), np.int64)
        if rankings:
            counts[list(rankings)] = list(rankings.values())
        requests, findings = encode_requests(
            self._encoder,
            [context.features for context in contexts],
            hashes_of(event_ids),
            counts,
            {row: context.candidates for row, context in optional if context.candidates is not None},
            {row: context.exclude for row, context in optional if context.exclude},
        )
        findings.refusals.update(overlong(self._rules.fields.event_id, event_ids))
        if findings.refusals:
            counts[list(findings.refusals)] = 0
        return requests, findings, list(rankings), [row for row, context in optional if context.explain]

    def _pick(
        self, engine: Engine, contexts: list[Context], requests: Requests, refusals: dict[int, Refusal]
    ) -> tuple[Picks, Floats, Labels | None]:
        """Returns the picks, their features and, in an experiment, each row's label. It adds to `refusals`.

        The engine answers the holdout too, so that both groups are checked alike and a shadow run bears the full load.
        """
        assignment = self._holdout and self._holdout.assign(contexts, requests, refusals)
        picks, unanswerable = engine.recommend(requests)
        refusals.update(unanswerable)
        X = features_of(picks, requests)
        if self._holdout and assignment and (pages := self._holdout.served(assignment, refusals)):
            kept = ~np.isin(picks.rows, list(pages))
            baselines, their_X = self._holdout.picks(engine.solver, contexts, requests, pages)
            order = np.concatenate([picks.rows[kept], baselines.rows]).argsort(kind="stable")
            picks, X = in_order([picks.select(kept), baselines]), np.concatenate([X[kept], their_X])[order]
        return picks, X, assignment.labels if assignment else None

    def _rows(self, model: Model, requests: Requests, picks: Picks, times_ms: Ints, is_stale: Mask) -> Table:
        rows = np.empty(len(picks.rows), ROW)
        rows["key"], rows["time_ms"] = requests.seeds[picks.rows], times_ms[picks.rows]
        rows["value"], rows["weight"] = picks.probabilities, position_weights(self._rules.policy, picks.slots)
        rows["slot"], rows["slots"] = picks.slots, np.bincount(picks.rows)[picks.rows]
        ignores_silence = self._rules.rewards.silence == "ignore"
        shared = Flag.IGNORE_SILENCE * ignores_silence | Flag.PAUSED * bool(model.state.pause)
        rows["flags"] = picks.random * Flag.RANDOM.value | is_stale[picks.rows] * _STALE | shared
        return rows


def _fitting(
    picks: Picks, records: list[PackedRecord], refusals: dict[int, Refusal]
) -> tuple[Picks, list[PackedRecord]]:
    """Drops the events that are too large to journal, and adds them to `refusals`."""
    too_large = {
        int(picks.rows[each.first_row]): size for each in records if (size := len(each.value)) > MAX_BATCH_BYTES
    }
    if not too_large:
        return picks, records
    for row, size in too_large.items():
        cause = f"{size:,} bytes to journal; the limit is {MAX_BATCH_BYTES:,}"
        refusals[row] = Refusal("too_large", f"candidates, exclude and count take {cause}")
    fitting = [record for record in records if len(record.value) <= MAX_BATCH_BYTES]
    return picks.select(~np.isin(picks.rows, list(too_large))), fitting


def _recommendations(
    picks: Picks,
    event_ids: list[str],
    version: int,
    rankings: list[int],
    explanations: Mapping[int, list[Explanation]],
    labels: Labels | None,
) -> tuple[Ints, Iterable[Recommendation]]:
    """Returns the rows that have picks, and their recommendations. `rankings` lists those that want several arms."""
    scores = picks.scores.round(_SCORE_DECIMALS)
    first = (picks.slots == 0).nonzero()[0] if rankings else slice(None)
    rows = picks.rows[first]
    if len(rows) < len(event_ids):
        event_ids = strings(event_ids)[rows].tolist()
    # Memory views and a lazy map let each answer be encoded and freed before the next is made.
    columns = picks.arms[first].tolist(), scores[first].data, picks.probabilities[first].data
    grouping = () if labels is None else (repeat(None), repeat(None), group_names(labels[rows]).tolist())
    answers = map(Recommendation, event_ids, *columns, repeat(version), picks.random[first].data, *grouping)
    if not rankings and not explanations:
        return rows, answers
    by_row = dict(zip(rows.tolist(), answers, strict=True))
    slots = list(map(Slot, picks.arms.tolist(), scores.tolist(), picks.probabilities.tolist()))
    starts, ends = (picks.rows.searchsorted(rankings, side).tolist() for side in ("left", "right"))
    for row, start, end in zip(rankings, starts, ends, strict=True):
        if row in by_row:
            by_row[row].ranking = slots[start:end]
    for row in explanations.keys() & by_row.keys():
        by_row[row].explanation = explanations[row]
    return rows, by_row.values()
