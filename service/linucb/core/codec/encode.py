"""Builds the events that clients and commands send, with each field where the `[fields]` settings put it."""

from collections.abc import Mapping
from typing import Any

from linucb.settings.features import label_of
from linucb.settings.layout import at_path
from linucb.settings.rules import Fields, Rules


def shaped_context(values: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
    """Returns a context that has the service's shape, and that `contexts.when` does not skip."""
    event = shaped(values, rules.fields, is_reward=False)
    for path, labels in rules.contexts.when.items():
        if label_of(at_path(event, path)) not in labels:
            _put(event, path, labels[0])
    return event


def shaped_reward(values: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
    """Returns a reward for the rewards topic. Beside reward events, the service understands the plain form."""
    return dict(values) if rules.rewards.events else shaped(values, rules.fields, is_reward=True)


def shaped(values: Mapping[str, Any], fields: Fields, *, is_reward: bool) -> dict[str, Any]:
    """Returns a JSON object that has each value at the path of its field."""
    event: dict[str, Any] = {}
    paths = {name: fields.path_of(name, is_reward=is_reward) for name in values}
    # Outer paths first, since one field may lie inside another, as an id among the features.
    for name, path in sorted(paths.items(), key=lambda item: -1 if item[1] == "." else item[1].count(".")):
        if path == ".":
            event.update(values[name])
        else:
            _put(event, path, values[name])
    return event


def _put(event: dict[str, Any], path: str, value: Any) -> None:
    """Sets a value, and copies the objects on the way, which may be the caller's. An index is written as a key."""
    *outer, last = path.split(".")
    for key in outer:
        event[key] = dict(event.get(key, {}))
        event = event[key]
    event[last] = value
