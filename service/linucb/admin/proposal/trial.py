"""Runs samples through proposed settings with the service's own code, and counts what becomes of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import orjson

from linucb.admin.proposal.event_types import EventType, Source
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.core.model.model import Model, genesis_for
from linucb.errors import Refusal
from linucb.events import event_ids_of
from linucb.settings.service import Settings


@dataclass
class Trial:
    """`credited` and `unmatched` count rewards, of which a record may give several. The others count records."""

    answered: int = 0
    credited: int = 0
    unmatched: int = 0  # their context is not among the samples
    skipped: int = 0
    refusals: list[Refusal] = field(default_factory=list)

    def commonest_refusals(self, most: int) -> list[tuple[int, str]]:
        """Returns a count and an example for each kind of refusal. The first word of a message is its field."""
        kinds = [(refusal.code, refusal.message.partition(" ")[0]) for refusal in self.refusals]
        examples = dict(zip(kinds, self.refusals, strict=True))
        return [(count, examples[kind].message) for kind, count in Counter(kinds).most_common(most)]


def try_out(settings: Settings, types: Sequence[EventType], contexts: EventType) -> Trial:
    """Each source is read as the service would read its topic. Without a filter, only a file's contexts are asked."""
    trial, codec, answered = Trial(), JsonCodec(settings), set[str]()
    sources = {id(each.source): each.source for each in (contexts, *types)}.values()
    for source in sources:
        is_sorted_by_hand = source is contexts.source and not (source.topic or contexts.when)
        values = _records(contexts if is_sorted_by_hand else source)
        asked = codec.contexts_among(values) if source is contexts.source else []
        answered |= _answer(settings, codec, [values[index] for index in asked], trial)
        if is_sorted_by_hand:
            values = [
                value for each in types if each.source is source and each is not contexts for value in _records(each)
            ]
            asked = []
        if source.topic and not settings.reward_events(source.topic):
            trial.skipped += len(values) - len(asked)
            continue
        others = np.delete(np.arange(len(values)), asked).tolist()
        rewards = codec.decode_rewards([values[index] for index in others], source.topic)
        credited = sum(event_id in answered for event_id in rewards.event_ids)
        trial.credited += credited
        trial.unmatched += len(rewards.event_ids) - credited
        trial.skipped += rewards.skipped
        trial.refusals += rewards.refusals.values()
    return trial


def _records(samples: Source | EventType) -> list[bytes]:
    return [orjson.dumps(event) for event in samples.events]


def _answer(settings: Settings, codec: JsonCodec, values: list[bytes], trial: Trial) -> set[str]:
    """Returns the ids of the contexts that get a recommendation from a blank model with one arm."""
    model, responder = Model.begin(genesis_for(settings.features, 1)), Responder(settings, codec)
    model.arms.set_starting(model.arms.enter(["any arm"]))
    answered = set[str]()
    for decided in responder.decided_portions(lambda: model, values, np.zeros(len(values), np.int64), {}, lambda: 0):
        answered.update(event_ids_of(decided.portion.contexts[row] for row in decided.decision.rows.tolist()))
        trial.answered += len(decided.answers)
        trial.refusals += responder.answers(decided, values, 0).refusals.values()
    return answered
