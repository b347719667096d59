"""Turns context records into answer records, and checks the deadlines once more before the answers leave."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Ints, strings
from linucb.core.codec.protocol import Codec, Values
from linucb.core.decide.admission import Admission, Portion, Shed
from linucb.core.decide.contexts import Decide, Decision
from linucb.core.model.model import Model
from linucb.errors import Refusal
from linucb.events import Reason, Refused, event_ids_of
from linucb.settings.rules import Rules


class DecidedPortion(NamedTuple):
    """A portion whose answers may be sent once the journal has `decision.records`."""

    portion: Portion
    decision: Decision
    answers: list[bytes]  # one for each of `decision.rows`


class Answers(NamedTuple):
    """What to send and to count for one portion. An input is an index into the batch."""

    recommended: tuple[list[int], list[bytes]]  # inputs, in order, and their answers
    refused: tuple[list[int], list[bytes]]  # the same for the refusals and the shed contexts
    times_ms: Ints  # the timestamps of the contexts that got a recommendation
    stale: int  # how many of those are too old to be shown, so that the model does not learn from them
    unseen: list[str]  # the ids of impressions that were journaled in time but answered late, to be cancelled
    refusals: dict[int, Refusal]  # by input; the bad ones, for the dead letters
    shed: list[Shed]


class Responder:
    """Answers contexts. Take the `decided_portions` one by one, journal the records, then send the `answers`."""

    def __init__(self, rules: Rules, codec: Codec) -> None:
        self._rules, self.codec = rules, codec
        self.admission, self.decide = Admission(rules, codec), Decide(rules)

    def decided_portions(
        self,
        model: Callable[[], Model],
        values: Values,
        times_ms: Ints,
        refused: Mapping[int, Refusal],
        now: Callable[[], int],
    ) -> Iterator[DecidedPortion]:
        """Decides a batch lazily, each portion with the current model. `refused` holds inputs already refused."""
        for portion in self.admission.portions(values, times_ms, refused, now):
            started_ms = now()
            decision = self.decide(model(), portion.contexts, portion.times_ms, portion.deadlines_ms, started_ms)
            answers = self.codec.encode_answers(decision.recommendations)
            self.admission.observe(portion, now() - started_ms)
            yield DecidedPortion(portion, decision, answers)

    def answers(self, decided: DecidedPortion, values: Values, now_ms: int) -> Answers:
        """Returns a portion's answers, and refuses as `expired` those that became late while the journal was written.

        `now_ms` must not be earlier than the journal's timestamps, because Join judges a context's age by those.
        """
        portion, decision, answers = decided
        rows, shed = decision.rows, portion.shed
        times_ms, deadlines_ms = portion.times_ms[rows], portion.deadlines_ms[rows]
        is_late = (deadlines_ms < now_ms) | (times_ms < now_ms - self._rules.rewards.window_ms)
        is_stale = np.isnan(deadlines_ms) & (times_ms < now_ms - self._rules.contexts.max_age_ms)
        unseen = rows[(is_late | is_stale) & ~decision.is_stale[rows]].tolist()
        if is_late.any():
            refusal = Refusal("expired", f"the answer was ready too late, at the Unix time {now_ms} ms")
            late = rows[is_late]
            shed = [*shed, Shed(portion.inputs[late], event_ids_of(strings(portion.contexts)[late]), refusal)]
            in_time = ~is_late
            rows, times_ms, is_stale = rows[in_time], times_ms[in_time], is_stale[in_time]
            answers = list(compress(answers, in_time.tolist()))

        refusals = portion.refusals | {int(portion.inputs[row]): each for row, each in decision.refusals.items()}
        refused = {
            index: Refused(event_id, Reason(refusal.code, refusal.message))
            for index, refusal in refusals.items()
            if (event_id := self.codec.refused_id(values[index])) is not None
        }
        for inputs, event_ids, refusal in shed:
            reason = Reason(refusal.code, refusal.message)
            pairs = zip(inputs.tolist(), event_ids, strict=True)
            refused.update({index: Refused(event_id, reason) for index, event_id in pairs if event_id is not None})
        in_order = sorted(refused)
        return Answers(
            (portion.inputs[rows].tolist(), answers),
            (in_order, self.codec.encode_answers(map(refused.__getitem__, in_order))),
            times_ms,
            int(np.count_nonzero(is_stale)),
            event_ids_of(portion.contexts[row] for row in unseen),
            refusals,
            shed,
        )
