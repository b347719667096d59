"""Refuses an edit that the service would dead-letter, so that its sender hears of it.

The engine checks features while it encodes them, with NumPy. A test holds these checks equal to those.
"""

import math
from typing import Any

import msgspec

from linucb.core.codec.checks import check_id
from linucb.errors import Refusal, quoted
from linucb.events import Arm
from linucb.limits import MAX_ARM_FEATURE_BYTES, MAX_LIST_ITEMS, max_arm_features
from linucb.settings.features import NOT_AVAILABLE, Boolean, Number, Plain, Vector, label_of
from linucb.settings.layout import ABSENT, Layout, at_path
from linucb.settings.rules import Rules


def check_arm(arm: Arm, rules: Rules) -> None:
    """Raises Refusal. It cannot tell whether the catalogue is full."""
    check_id("arm", arm.arm)
    if isinstance(arm.starts_at, int) and isinstance(arm.ends_at, int) and arm.ends_at <= arm.starts_at:
        raise Refusal("invalid_field", "ends_at must be later than starts_at")
    if not arm.features:
        return
    layout, width = rules.arm_features.layout, rules.features.width
    if isinstance(arm.features, dict):
        if layout:
            _check_named(arm.features, layout)
        if len(msgspec.msgpack.encode(_as_stored(arm.features))) > MAX_ARM_FEATURE_BYTES:
            raise Refusal("too_large", f"features takes more than the limit of {MAX_ARM_FEATURE_BYTES:,} bytes")
    elif layout:
        raise Refusal("invalid_field", "features is a list; expected an object, as arm_features.named is set")
    elif (count := len(arm.features)) > (most := max_arm_features(width)):
        raise Refusal("too_large", f"features has {count} values; the limit is {most} with {width} context columns")


def _check_named(features: dict[str, Any], layout: Layout) -> None:
    if layout.keys.isdisjoint(features):
        message = f"features has {quoted(list(features))}, and none of the declared {quoted(list(layout.plain))}"
        raise Refusal("unknown_features", message)
    for name, feature in layout.plain.items():
        value = at_path(features, name)
        if value is not ABSENT and value is not None and (expected := _expected(feature, value)):
            raise Refusal("invalid_field", f"features.{name} is {quoted(value)}; expected {expected}")


def _expected(feature: Plain, value: Any) -> str | None:
    """Returns what the value should have been, or None if it is good."""
    if isinstance(feature, Number | Boolean) and isinstance(value, str) and value.lower() in {"", *NOT_AVAILABLE}:
        return None
    if isinstance(feature, Number):
        return None if _is_number(value) else "a number"
    if isinstance(feature, Boolean):
        return None if (label_of(value) or "").lower() in ("true", "false", "1", "0") else "true or false"
    if isinstance(feature, Vector):
        fits = isinstance(value, list) and len(value) == feature.size and all(map(_is_number, value))
        return None if fits else f"a list of {feature.size} numbers"
    if feature.type == "category":
        return None if label_of(value) is not None else "one category"
    items = value if isinstance(value, list) else [value]
    fits = len(items) <= MAX_LIST_ITEMS and all(item is None or label_of(item) is not None for item in items)
    return None if fits else f"a list of at most {MAX_LIST_ITEMS} categories"


def _is_number(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except (TypeError, ValueError, OverflowError):
        return False


def _as_stored(value: Any) -> Any:
    """Returns a value that takes no more room than the catalogue gives this one. A vector has a byte a number."""
    if isinstance(value, dict):
        return {key: _as_stored(item) for key, item in value.items()}
    if isinstance(value, list):
        return bytes(len(value)) if all(map(_is_number, value)) else list(map(_as_stored, value))
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise Refusal("invalid_field", f"features holds {quoted(value)}; an integer must fit in 64 bits")
    return value
