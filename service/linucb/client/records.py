"""Encodes the events that a client sends, in the shape that `[fields]` gives them, and decodes its answers."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict

from linucb.core.codec.encode import shaped, shaped_context, shaped_reward
from linucb.errors import Refusal
from linucb.events import Recommendation, Refused, Reward
from linucb.settings.rules import Fields, Rules


def _to_builtin(value: object) -> object:
    """Converts what msgspec does not encode by itself: arrays, series and their scalars, and other mappings."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "to_list"):
        return value.to_list()
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent as JSON")


encode = msgspec.json.Encoder(enc_hook=_to_builtin).encode
_decode_recommendation = msgspec.json.Decoder(Recommendation).decode
_decode_refused = msgspec.json.Decoder(Refused).decode


class EventEncoder:
    """Takes events by their plain field names."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._is_plain = rules.fields.model_dump() == Fields().model_dump() and not rules.contexts.when

    def context(self, values: Mapping[str, Any]) -> bytes:
        """Raises Refusal if the features leave no place for a field that `[fields]` puts inside them."""
        if self._is_plain:
            return encode(values)
        try:
            event = shaped_context(values, self._rules)
        except (TypeError, ValueError):
            raise Refusal("invalid_field", "features must be an object that fits the paths under [fields]") from None
        return encode(event)

    def reward(self, reward: Reward) -> bytes:
        values = {name: value for name, value in asdict(reward).items() if value is not None or name == "reward"}
        if reward.fallback is not True:  # any other value means nothing, and may be too large or too deep to send
            values.pop("fallback", None)
        return encode(values if self._is_plain else shaped_reward(values, self._rules))

    def with_deadline(self, context: bytes, deadline_ms: int) -> bytes:
        """Edits an encoded context. Encoding it afresh would pick up changes that the caller has made since."""
        at_root = self._rules.fields.model_copy(update={"features": "."})
        values = {"features": msgspec.json.decode(context), "deadline_ms": deadline_ms}
        return encode(shaped(values, at_root, is_reward=False))


def decode_answer(value: bytes) -> tuple[str, Recommendation | Refusal] | None:
    """The event id and the answer in a record, or None for anything else that was written to the topic."""
    try:
        answer = _decode_recommendation(value)
        return answer.event_id, answer
    except (ValueError, RecursionError):
        try:
            refused = _decode_refused(value)
        except (ValueError, RecursionError):
            return None
    return refused.event_id, Refusal(refused.error.code, refused.error.message)
