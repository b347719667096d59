"""Runs samples through proposed settings with the service's own code, and counts what becomes of them."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from linucb.admin.proposal.columns import Events
from linucb.admin.proposal.event_types import EventType, Source
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.core.model.model import Model, genesis_for
from linucb.events import event_ids_of
from linucb.settings.service import Settings


class Trial:
    """`credited` and `unmatched` count rewards, of which a record may give several. The others count records."""

    def __init__(self, settings: Settings, sources: Sequence[Source], contexts: EventType) -> None:
        self.answered = self.credited = self.skipped = 0
        self.unmatched = 0  # their context is not among the samples
        self.refusals = [refusal for source in sources for refusal in source.unreadable]
        self._settings, self._codec, self._answered_ids = settings, JsonCodec(settings), set[str]()
        asked, rest = self._split(contexts)
        self._answer(asked)
        for source in sources:
            self._credit(source, rest if source is contexts.source else _as_json(source.events))

    def commonest_refusals(self, most: int) -> list[tuple[int, str]]:
        """Returns a count and an example for each kind of refusal. The first word of a message is its field."""
        kinds = [(refusal.code, refusal.message.partition(" ")[0]) for refusal in self.refusals]
        examples = dict(zip(kinds, self.refusals, strict=True))
        return [(count, examples[kind].message) for kind, count in Counter(kinds).most_common(most)]

    def _split(self, contexts: EventType) -> tuple[list[bytes], list[bytes]]:
        """Returns the records of the contexts' source that the service would answer, and the others."""
        samples = contexts.source.events
        values = _as_json(samples)
        if contexts.when or contexts.source.topic:
            asked = set(self._codec.contexts_among(values))
        else:  # a file can mix contexts and rewards that will come on separate topics
            own = set(map(id, contexts.events))
            asked = {index for index, sample in enumerate(samples) if id(sample) in own}
        rest = [value for index, value in enumerate(values) if index not in asked]
        return [values[index] for index in sorted(asked)], rest

    def _answer(self, asked: list[bytes]) -> None:
        """Asks a blank model that has one arm."""
        model = Model.begin(genesis_for(self._settings.features, 1))
        model.arms.set_starting(model.arms.enter(["any arm"]))
        responder, times_ms = Responder(self._settings, self._codec), np.zeros(len(asked), np.int64)
        for decided in responder.decided_portions(lambda: model, asked, times_ms, {}, lambda: 0):
            contexts = decided.portion.contexts
            self._answered_ids.update(event_ids_of(contexts[row] for row in decided.decision.rows.tolist()))
            self.answered += len(decided.answers)
            self.refusals += responder.answers(decided, asked, 0).refusals.values()

    def _credit(self, source: Source, values: list[bytes]) -> None:
        if not self._is_read_for_rewards(source):
            self.skipped += len(values)
            return
        rewards = self._codec.decode_rewards(values, source.topic)
        credited = sum(event_id in self._answered_ids for event_id in rewards.event_ids)
        self.credited += credited
        self.unmatched += len(rewards.event_ids) - credited
        self.skipped += rewards.skipped
        self.refusals += rewards.refusals.values()

    def _is_read_for_rewards(self, source: Source) -> bool:
        """A file stands for the rewards topic, unless it is only there for `contexts.when` to pick from."""
        if self._settings.reward_events(source.topic):
            return True
        return not source.topic and (source.holds_rewards or not self._settings.contexts.when)


def _as_json(events: Events) -> list[bytes]:
    return list(map(msgspec.json.encode, events))
