"""Builds the events that clients and commands send, with each field where the `[fields]` settings put it."""

from collections.abc import Mapping
from typing import Any

from linucb.settings.rules import Fields


def shaped(values: Mapping[str, Any], fields: Fields, *, is_reward: bool) -> dict[str, Any]:
    """Returns a JSON object that has each value at the path of its field."""
    event: dict[str, Any] = {}
    paths = {name: fields.path_of(name, is_reward=is_reward) for name in values}
    # Outer paths first, since one field may lie inside another, as an id among the features.
    for name, path in sorted(paths.items(), key=lambda item: -1 if item[1] == "." else item[1].count(".")):
        if path == ".":
            event.update(values[name])
            continue
        *outer, last = path.split(".")
        place = event
        for key in outer:
            place[key] = dict(place.get(key, {}))
            place = place[key]
        place[last] = values[name]
    return event
