"""Admission control, which cuts a batch of contexts into portions that can be answered in time.

An overloaded replica must not work on answers that nobody waits for any more. So each portion takes a small part of the
callers' time limit, and a context that would miss its deadline is shed. While contexts are being shed, only their ids
and deadlines are decoded at first, which is several times cheaper.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, portions, strings
from linucb.core.codec.protocol import Codec, Values
from linucb.core.decide.batching import PORTION_BYTES, PORTION_NUMBERS, loads_of
from linucb.errors import Refusal
from linucb.events import Context, event_ids_of
from linucb.settings.rules import Rules

_SHORTEST_PORTION_MS, _LONGEST_PORTION_MS = 10.0, 200.0
_PORTIONS_IN_A_TIME_LIMIT, _PORTIONS_WHILE_SHEDDING = 4, 3
_FEWEST_CONTEXTS, _UNMEASURED_CONTEXTS = 32, 2000
# An answer arrives about this many portion times after its portion starts: one to decide, one for the other tasks,
# and the rest for delivery.
_PORTIONS_UNTIL_DELIVERY = 3.5


class Shed(NamedTuple):
    """Contexts that are refused as `expired`, all for the same reason. An id is None if it cannot be read."""

    inputs: Ints
    event_ids: Sequence[str | None]
    refusal: Refusal


class Portion(NamedTuple):
    """Contexts to decide together, and the records that were refused or shed. An input is an index into the batch."""

    contexts: list[Context]
    inputs: Ints
    times_ms: Ints
    deadlines_ms: Floats  # NaN where a context has none
    refusals: dict[int, Refusal]  # by input
    shed: list[Shed]


class Admission:
    """Decodes contexts and sheds the late ones. It sizes each portion by how long the last ones took."""

    def __init__(self, rules: Rules, codec: Codec) -> None:
        self._codec, self._rewards = codec, rules.rewards
        self._widths = rules.features.width, rules.features.unreduced.width
        self._costs_ms = deque([0.0], maxlen=3)  # of one context, in the latest portions
        self._portion_ms, self.is_shedding = _LONGEST_PORTION_MS, False

    def observe(self, portion: Portion, milliseconds: int) -> None:
        """Notes how long a portion took to decide, which sets the size of the next ones."""
        if not portion.contexts:
            return
        self._costs_ms.append(milliseconds / len(portion.contexts))
        limits_ms = portion.deadlines_ms - portion.times_ms
        limits_ms = np.sort(limits_ms[limits_ms > 0])
        count = _PORTIONS_WHILE_SHEDDING if self.is_shedding else _PORTIONS_IN_A_TIME_LIMIT
        allowed_ms = limits_ms[len(limits_ms) // 2] / count if len(limits_ms) else np.inf
        self._portion_ms = min(max(allowed_ms, _SHORTEST_PORTION_MS), _LONGEST_PORTION_MS)

    def portions(
        self, values: Values, times_ms: Ints, refused: Mapping[int, Refusal], now: Callable[[], int]
    ) -> Iterator[Portion]:
        """Yields the portions; decide each before taking the next. `refused` holds inputs that are already refused."""
        waiting, refusals = np.arange(len(values)), dict(refused)
        if refused:
            waiting = np.delete(waiting, list(refused))
        lengths = np.array([len(value) if value else 0 for value in values], np.int64)
        event_ids, deadlines_ms = None, np.full(len(values), np.nan)
        while len(waiting) or refusals:
            most, lead_ms = self._pace(len(waiting))
            shed: list[Shed] = []
            if event_ids is None and (self.is_shedding or times_ms.min() < now() - self._rewards.window_ms):
                event_ids = np.full(len(values), None)
                event_ids[waiting], deadlines_ms[waiting] = self._codec.ids_and_deadlines(_among(values, waiting))
                # Not all can be answered, so those with the most time left go first. They allow larger portions.
                waiting = waiting[(-deadlines_ms[waiting]).argsort(kind="stable")]
            if event_ids is not None:
                for late, refusal in self._late(times_ms[waiting], deadlines_ms[waiting], now(), lead_ms):
                    shed.append(Shed(waiting[late], event_ids[waiting[late]].tolist(), refusal))
                    waiting = waiting[~late]
            run = next(portions(lengths[waiting[:most]], PORTION_BYTES))
            contexts, loads, inputs = self._decode(values, np.sort(waiting[run]), refusals)
            waiting = waiting[run.stop :]
            deadlines_ms[inputs] = [context.deadline_ms or None for context in contexts]
            if event_ids is None:
                for late, refusal in self._late(times_ms[inputs], deadlines_ms[inputs], now(), lead_ms):
                    shed.append(Shed(inputs[late], event_ids_of(strings(contexts)[late]), refusal))
                    contexts, loads, inputs = strings(contexts)[~late].tolist(), loads[~late], inputs[~late]
            self.is_shedding = bool(shed)
            for part in portions(loads, PORTION_NUMBERS):
                some = inputs[part]
                yield Portion(contexts[part], some, times_ms[some], deadlines_ms[some], refusals, shed)
                refusals, shed = {}, []

    def _pace(self, waiting: int) -> tuple[int, float]:
        """Returns how many contexts the next portion may hold, and how many milliseconds its answers will take."""
        cost_ms = median(self._costs_ms)
        most = max(int(self._portion_ms / cost_ms), _FEWEST_CONTEXTS) if cost_ms else _UNMEASURED_CONTEXTS
        return most, _PORTIONS_UNTIL_DELIVERY * min(cost_ms * min(most, waiting), self._portion_ms)

    def _late(
        self, times_ms: Ints, deadlines_ms: Floats, now_ms: int, lead_ms: float
    ) -> Iterator[tuple[Mask, Refusal]]:
        """Yields a mask of the contexts that are too old, then a mask of those among the rest that are due too soon."""
        if (old := times_ms < now_ms - self._rewards.window_ms).any():
            yield old, Refusal("expired", f"the context is older than the window of {self._rewards.window_seconds:g} s")
        # The lead time is capped at half a context's time limit, so a new context is always tried and a high cost
        # estimate can fall again.
        latest_start_ms = deadlines_ms - ((deadlines_ms - times_ms) / 2).clip(0, lead_ms)
        if (near := latest_start_ms[~old] < now_ms).any():
            cause = f"the Unix time is {now_ms} ms, and an answer would take {lead_ms:.0f} ms more"
            yield near, Refusal("expired", f"deadline_ms cannot be met: {cause}")

    def _decode(self, values: Values, inputs: Ints, refusals: dict[int, Refusal]) -> tuple[list[Context], Ints, Ints]:
        """Returns the valid contexts with their loads and inputs, and adds the others to `refusals`."""
        contexts, unreadable = self._codec.decode_contexts(_among(values, inputs))
        if unreadable:
            refusals.update({int(inputs[nth]): refusal for nth, refusal in unreadable.items()})
            inputs = np.delete(inputs, list(unreadable))
        loads, heavy = loads_of(contexts, *self._widths)
        if heavy:
            refusals.update({int(inputs[nth]): refusal for nth, refusal in heavy.items()})
            contexts = [context for nth, context in enumerate(contexts) if nth not in heavy]
            loads, inputs = np.delete(loads, list(heavy)), np.delete(inputs, list(heavy))
        return contexts, loads, inputs


def _among(values: Values, inputs: Ints) -> Values:
    if len(inputs) and inputs[-1] - inputs[0] == len(inputs) - 1:
        return values[inputs[0] : inputs[-1] + 1]
    return list(map(values.__getitem__, inputs.tolist()))
