"""The `Codec` for JSON. It looks for the fields of an event where the `[fields]` settings say that they are."""

from collections.abc import Iterable

import msgspec

from linucb.core.codec.decode import Heading, Reader
from linucb.core.codec.protocol import Values
from linucb.events import Context, Recommendation, Refused, Reward
from linucb.settings.rules import Rules


class JsonCodec:
    def __init__(self, rules: Rules) -> None:
        paths, default = rules.fields.model_dump(), rules.rewards.default
        reward_paths = {name: rules.fields.path_of(name, is_reward=True) for name in Reward.__struct_fields__}
        contexts = Reader(Context, paths, {}, rules.unread_fields)
        self.decode_contexts, self.refused_id = contexts.read, contexts.id_in
        self.decode_rewards = Reader(Reward, reward_paths, {} if default is None else {"reward": default}).read
        self._headings, self._encoder = Reader(Heading, paths, {}), msgspec.json.Encoder()

    def ids_and_deadlines(self, values: Values) -> tuple[list[str | None], list[float | None]]:
        headings, unreadable = self._headings.read(values)
        event_ids: list[str | None] = [f"{each.event_id}" for each in headings]
        deadlines_ms = [each.deadline_ms for each in headings]
        for index in unreadable:
            event_ids.insert(index, None)
            deadlines_ms.insert(index, None)
        return event_ids, deadlines_ms

    def encode_answers(self, answers: Iterable[Recommendation | Refused]) -> list[bytes]:
        return self._encoder.encode_lines(answers).split(b"\n")[:-1]
