"""The rules for single events that the service, its clients and the gateway all apply. It does not load NumPy."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from linucb.errors import Refusal
from linucb.events import Id, Reward
from linucb.limits import MAX_ID_LENGTH, MAX_NESTING

Event = TypeVar("Event")


def is_allowed_reward(amount: Any, most: float) -> Any:
    """Takes one number, or an array of them for which it returns a mask."""
    return ((amount >= 0) & (amount <= most)) | (amount == -1)


def reward_refusal(field: str, reward: float | None, most: float) -> Refusal:
    """The refusal of a reward that is not allowed."""
    value = "null" if reward is None else reward
    return Refusal("out_of_range", f"{field} is {value}; expected -1, or 0 to rewards.max ({most:g})")


def decoding_refusal(error: Exception, paths: Mapping[str, str]) -> Refusal:
    """Explains an error of msgspec. `paths` says under which names the sender keeps the fields."""
    if isinstance(error, Refusal):
        return error.with_traceback(None)
    if isinstance(error, RecursionError):
        return Refusal("too_large", f"the record is nested over {MAX_NESTING} deep")
    if not isinstance(error, msgspec.ValidationError):
        return Refusal("invalid_json", f"the record is not UTF-8 JSON: {error}"[:300])
    cause, _, place = str(error).partition(" - at `$")
    place = place.removeprefix(".")
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", cause):
        place, cause = f"{place.rstrip('`')}.{missing[1]}".lstrip("."), "is missing"
    name, rest = re.match(r"(\w*)([^`]*)", place).groups()  # type: ignore[union-attr]
    field = f"{paths.get(name, name)}{rest}" or "the record"
    message = f"{field} {cause}" if missing else f"{field}: {cause[0].lower()}{cause[1:]}"
    return Refusal("out_of_range" if "out of range" in cause else "invalid_field", message[:300])


def to_event(fields: Mapping[str, Any], kind: type[Event]) -> Event:
    """Builds an event from its plain field names. Raises Refusal."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise decoding_refusal(error, {}) from None


def check_id(field: str, value: object) -> None:
    """Raises Refusal unless `value` is an id. The type `Id` alone cannot bound the length of an integer."""
    try:
        length = len(str(msgspec.convert(value, Id)))
    except msgspec.ValidationError as error:
        raise Refusal("invalid_field", f"{field}: {error}") from None
    if length > MAX_ID_LENGTH:
        raise Refusal("invalid_field", f"{field} has {length:,} characters; the limit is {MAX_ID_LENGTH}")


def check_reward(reward: Reward, most: float) -> None:
    """Raises the Refusal with which the service would dead-letter the reward."""
    check_id("event_id", reward.event_id)
    if reward.reward is None or not is_allowed_reward(reward.reward, most):
        raise reward_refusal("reward", reward.reward, most)
