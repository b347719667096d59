"""The `Codec` for JSON. It looks for the fields of an event where the `[fields]` settings say that they are."""

from collections.abc import Callable, Iterable
from functools import cache

import msgspec

from linucb.core.codec.decode import Heading, Reader
from linucb.core.codec.filter import Filter
from linucb.core.codec.protocol import Rewards, Values
from linucb.core.codec.rewards import PlainRewards, TrackedRewards
from linucb.events import Context, Recommendation, Refused
from linucb.settings.rules import Rules


class JsonCodec:
    def __init__(self, rules: Rules) -> None:
        self._rules, paths = rules, rules.fields.model_dump()
        contexts = Reader(Context, paths, {}, rules.unread_fields)
        self.decode_contexts, self.refused_id = contexts.read, contexts.id_in
        self._filter, self._rewards_of = Filter([rules.contexts.when]), cache(self._reader_of_rewards)
        self._headings, self._encoder = Reader(Heading, paths, {}), msgspec.json.Encoder()

    def contexts_among(self, values: Values) -> list[int]:
        return self._filter(values)[0]

    def decode_rewards(self, values: Values, topic: str | None = None) -> Rewards:
        return self._rewards_of(topic)(values)

    def ids_and_deadlines(self, values: Values) -> tuple[list[str | None], list[float | None]]:
        headings, unreadable = self._headings.read(values)
        event_ids: list[str | None] = [f"{each.event_id}" for each in headings]
        deadlines_ms = [each.deadline_ms or None for each in headings]
        for index in unreadable:
            event_ids.insert(index, None)
            deadlines_ms.insert(index, None)
        return event_ids, deadlines_ms

    def encode_answers(self, answers: Iterable[Recommendation | Refused]) -> list[bytes]:
        return self._encoder.encode_lines(answers).split(b"\n")[:-1]

    def _reader_of_rewards(self, topic: str | None) -> Callable[[Values], Rewards]:
        if not (events := self._rules.reward_events(topic)):
            return PlainRewards(self._rules)
        return TrackedRewards(self._rules, events, takes_plain=events == self._rules.reward_events())
