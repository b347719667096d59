"""Decide: from a batch of contexts to journal records and answers. It keeps no state of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import length_hint

import msgspec
import numpy as np

from linucb.bandit.arrays import Ints, strings
from linucb.bandit.chance import hashes_of
from linucb.bandit.engine import Engine
from linucb.bandit.explaining import Explanation, explain
from linucb.bandit.features import Findings, Oddity
from linucb.bandit.picks import Picks, features_of
from linucb.bandit.refusal import Refusal
from linucb.bandit.requests import Requests, encode_requests, overlong
from linucb.loop.events import Context, Reason, Recommendation, Refused, Slot
from linucb.loop.journal import MAX_RECORD_BYTES, ROW, Flag
from linucb.loop.journaling import Entries, Record, offers_of, pack
from linucb.loop.model import Model
from linucb.loop.portions import PORTION_BYTES, PORTION_NUMBERS, loads_of, portions
from linucb.loop.reading import context_reader
from linucb.loop.rules import Rules

_ENCODER = msgspec.json.Encoder()
_SCORE_DECIMALS = 12  # the last bits depend on the size of the batch


@dataclass
class Decision:
    """What to do about one batch: write `records`, report each one's stamp, and only then send the answers."""

    records: list[Record]
    refusals: dict[int, Refusal]  # by input
    oddities: Counter[tuple[str, Oddity]]
    _inputs: Ints  # by request
    _event_ids: list[str]  # by request
    _picks: Picks
    _journaled: Ints  # the input of each row that was packed
    _times_ms: Ints  # of those rows
    _rankings: list[int]  # the requests that asked for more than one arm
    _explanations: dict[int, list[Explanation]]
    _model_version: int
    _window_ms: int

    def stamped(self, record: Record, stamp_ms: int) -> None:
        """Refuses what Join will skip: impressions that reached the journal over a window after their context."""
        for row in record.members[self._times_ms[record.members] < stamp_ms - self._window_ms].tolist():
            refusal = Refusal("expired", "the context was older than the window when it was journaled")
            self.refusals[int(self._journaled[row])] = refusal

    def recommendations(self) -> tuple[list[int], list[bytes]]:
        """Inputs and their answers. An input that `stamped` refuses gets that refusal instead."""
        picks, scores = self._picks, self._picks.scores.round(_SCORE_DECIMALS)
        first = (picks.slots == 0).nonzero()[0] if self._rankings else slice(None)
        rows, event_ids = picks.rows[first], self._event_ids
        if len(rows) < len(event_ids):
            event_ids = strings(event_ids)[rows].tolist()
        # Read through memory views, each number and each answer is freed before the next is made.
        columns = picks.arms[first].tolist(), scores[first].data, picks.probabilities[first].data
        answers: Iterable[Recommendation] = map(
            Recommendation, event_ids, *columns, repeat(self._model_version), picks.random[first].data
        )
        if self._rankings or self._explanations:
            answers = self._elaborate(dict(zip(rows.tolist(), answers, strict=True)), picks._replace(scores=scores))
        return self._inputs[rows].tolist(), _ENCODER.encode_lines(answers).split(b"\n")[:-1]

    def _elaborate(self, answers: Mapping[int, Recommendation], picks: Picks) -> Iterable[Recommendation]:
        slots = list(map(Slot, picks.arms.tolist(), picks.scores.tolist(), picks.probabilities.tolist()))
        starts, ends = (picks.rows.searchsorted(self._rankings, side).tolist() for side in ("left", "right"))
        for row, start, end in zip(self._rankings, starts, ends, strict=True):
            if row in answers:
                answers[row].ranking = slots[start:end]
        for row in self._explanations.keys() & answers.keys():
            answers[row].explanation = self._explanations[row]
        return answers.values()


class Decide:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._reader = rules, context_reader(rules.fields, rules.features)
        self._widths = rules.features.width, rules.features.unreduced.width
        self._engine: Engine | None = None

    def engine(self, model: Model) -> Engine:
        if self._engine is None or self._engine.arms is not model.arms:
            self._engine = Engine(model.arms, self._rules.policy, refuse_unknown=self._rules.unknown_arms == "refuse")
        return self._engine

    def in_portions(
        self,
        model: Model,
        values: Sequence[bytes | None],
        times_ms: Ints,
        now_ms: int,
        refused: Mapping[int, Refusal],
    ) -> Iterator[Decision]:
        """One decision, or several for a heavy batch. Memory is bounded if each is dealt with before the next.

        `refused` holds the inputs that the caller has already found fault with.
        """
        lengths = np.fromiter(map(length_hint, values), np.int64, len(values))
        for run in portions(lengths, PORTION_BYTES):
            contexts, loads, inputs, refusals = self._admit(values, run, times_ms, now_ms, refused)
            for part in portions(loads, PORTION_NUMBERS):
                yield self._decide(model, contexts[part], inputs[part], times_ms, now_ms, refusals)
                refusals = {}

    def _decide(
        self,
        model: Model,
        contexts: list[Context],
        inputs: Ints,
        times_ms: Ints,
        now_ms: int,
        refusals: dict[int, Refusal],
    ) -> Decision:
        event_ids = [f"{context.event_id}" for context in contexts]
        requests, findings, rankings, to_explain = self._requests(contexts, event_ids, now_ms)
        engine = self.engine(model)
        picks, unanswerable = engine.recommend(requests)
        findings.refusals.update(unanswerable)
        journaled = inputs[picks.rows]
        entries = self._entries(model, requests, picks, event_ids, times_ms[journaled])
        clock = model.arms.clock.at(now_ms / 1000, self._rules.policy.half_life_seconds)
        picks, records = _fitting(picks, pack(entries, self._rules, model.version, clock), findings.refusals)
        refusals.update({int(inputs[row]): refusal for row, refusal in findings.refusals.items()})
        to_explain = [row for row in to_explain if row not in findings.refusals]
        return Decision(
            records,
            refusals,
            findings.oddities,
            inputs,
            event_ids,
            picks,
            journaled,
            entries.rows["time_ms"],
            rankings,
            explain(engine, requests, to_explain) if to_explain else {},
            model.version,
            self._rules.rewards.window_ms,
        )

    def answer_to_refused(self, value: bytes | None, refusal: Refusal) -> bytes | None:
        event_id = self._reader.id_in(value)
        return None if event_id is None else _ENCODER.encode(Refused(event_id, Reason(refusal.code, refusal.message)))

    def _admit(
        self, values: Sequence[bytes | None], run: slice, times_ms: Ints, now_ms: int, refused: Mapping[int, Refusal]
    ) -> tuple[list[Context], Ints, Ints, dict[int, Refusal]]:
        """The contexts of `run` that are readable, recent and not too heavy, with the load and input of each."""
        window, inputs = self._rules.rewards, np.arange(run.start, run.stop)
        refusals = {index: refusal for index, refusal in refused.items() if run.start <= index < run.stop}
        for index in inputs[times_ms[run] < now_ms - window.window_ms].tolist():
            age = f"{(now_ms - times_ms[index]) / 1000:.1f} s old"
            refusals[index] = Refusal("expired", f"the context is {age}; the window is {window.window_seconds:g} s")
        if refusals:
            inputs = np.setdiff1d(inputs, list(refusals))
        contexts, unreadable = self._reader.read([values[at] for at in inputs.tolist()] if refusals else values[run])
        if unreadable:
            refusals.update({int(inputs[nth]): refusal for nth, refusal in unreadable.items()})
            inputs = np.delete(inputs, list(unreadable))
        loads, heavy = loads_of(contexts, *self._widths)
        if heavy:
            refusals.update({int(inputs[nth]): refusal for nth, refusal in heavy.items()})
            contexts = [context for nth, context in enumerate(contexts) if nth not in heavy]
            loads, inputs = np.delete(loads, list(heavy)), np.delete(inputs, list(heavy))
        return contexts, loads, inputs, refusals

    def _requests(
        self, contexts: list[Context], event_ids: list[str], now_ms: int
    ) -> tuple[Requests, Findings, list[int], list[int]]:
        """Also the rows that ask for a ranking, and those that ask for an explanation."""
        optional = [
            (row, c)
            for row, c in enumerate(contexts)
            if c.candidates is not None or c.deadline_ms is not None or c.exclude or c.count or c.explain
        ]
        rankings = {row: context.count for row, context in optional if context.count and context.count > 1}
        counts = np.ones(len(contexts), np.int64)
        if rankings:
            counts[list(rankings)] = list(rankings.values())
        requests, findings = encode_requests(
            self._rules.features,
            [context.features for context in contexts],
            hashes_of(event_ids),
            counts,
            {row: context.candidates for row, context in optional if context.candidates is not None},
            {row: context.exclude for row, context in optional if context.exclude},
        )
        findings.refusals.update(overlong(self._rules.fields.event_id, event_ids))
        for row, context in optional:
            if context.deadline_ms is not None and not context.deadline_ms >= now_ms:
                message = f"deadline_ms is {context.deadline_ms:.0f}, and the Unix time is {now_ms} ms"
                findings.refusals.setdefault(row, Refusal("expired", message))
        if findings.refusals:
            counts[list(findings.refusals)] = 0
        return requests, findings, list(rankings), [row for row, context in optional if context.explain]

    def _entries(self, model: Model, requests: Requests, picks: Picks, event_ids: list[str], times_ms: Ints) -> Entries:
        rows = np.empty(len(picks.rows), ROW)
        rows["key"], rows["time_ms"] = requests.seeds[picks.rows], times_ms
        rows["value"], rows["weight"] = picks.probabilities, self._rules.policy.weights_of(picks.slots)
        rows["slot"], rows["slots"] = picks.slots, np.bincount(picks.rows)[picks.rows]
        ignores_silence = self._rules.rewards.silence == "ignore"
        shared = Flag.IGNORE_SILENCE * ignores_silence | Flag.PAUSED * bool(model.state.pause)
        rows["flags"] = picks.random * Flag.RANDOM.value | shared
        offers = {}
        if by_request := offers_of(requests):
            firsts = (picks.slots == 0).nonzero()[0]
            pairs = zip(firsts.tolist(), picks.rows[firsts].tolist(), strict=True)
            offers = {pick: by_request[row] for pick, row in pairs if row in by_request}
        return Entries(rows, strings(event_ids)[picks.rows], picks.arms, features_of(picks, requests), offers)


def _fitting(picks: Picks, records: list[Record], refusals: dict[int, Refusal]) -> tuple[Picks, list[Record]]:
    """Leaves out the events that are too large to journal, and refuses them into `refusals`."""
    too_large = {
        int(picks.rows[each.members[0]]): size for each in records if (size := len(each.value)) > MAX_RECORD_BYTES
    }
    if not too_large:
        return picks, records
    for row, size in too_large.items():
        cause = f"{size:,} bytes to journal; the limit is {MAX_RECORD_BYTES:,}"
        refusals[row] = Refusal("too_large", f"candidates, exclude and count take {cause}")
    fitting = [record for record in records if len(record.value) <= MAX_RECORD_BYTES]
    return picks.select(~np.isin(picks.rows, list(too_large))), fitting
