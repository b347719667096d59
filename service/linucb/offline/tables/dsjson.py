"""DSJSON, the log of Vowpal Wabbit's decision service and of Azure Personalizer.

A line holds one decision. `c` is the context, and `c._multi` the actions. `a` ranks them, counting from 1, with the
one that was shown first. A cost is a reward with its sign turned.
"""

import re
from typing import Any

from linucb.errors import quoted
from linucb.offline.tables.records import Record, json_record

DSJSON_KEY = re.compile(r'"(_label_cost|_outcomes)"\s*:')


def dsjson_row(line: str) -> Record | None:
    """Returns a line's fields under the names of an exported log. Raises ValueError."""
    match event := json_record(line):
        case {"_outcomes": _}:
            raise ValueError("this is DSJSON with several slots, and only decisions of one slot are read")
        case {"_label_cost": int(cost) | float(cost)} if cost > 0:
            raise ValueError(f"_label_cost is {cost}, which is a negative reward; shift the costs to 0 and below")
        case {"_label_cost": int(cost) | float(cost), "a": [first, *others], "c": {"_multi": list(actions)} as context}:
            row = {
                "event_id": event.get("EventId"),
                "time_ms": event.get("Timestamp"),
                "arm": _arm(actions, event.get("_label_Action", first)),
                "reward": -1 if event.get("_skipLearn") else abs(cost),
                "probability": event.get("_label_probability"),
                "candidates": [_arm(actions, number) for number in (first, *others)],
                "features": {name: _merged(value) for name, value in context.items() if not name.startswith("_")},
            }
            return {name: value for name, value in row.items() if value is not None}
        case {"RewardValue": _}:
            return None  # a reward that was joined to no decision
    raise ValueError("expected a DSJSON decision, with _label_cost, a and c._multi")


def _arm(actions: list[Any], number: Any) -> Any:
    if type(number) is not int or not 1 <= number <= len(actions):
        raise ValueError(f"action {quoted(number)} is not among the {len(actions)} of c._multi")
    match actions[number - 1]:
        case {"_tag": arm} | {"i": {"id": arm}}:
            return arm
    return number


def _merged(value: Any) -> Any:
    """Personalizer keeps a context as a list of objects. As one object, its features have paths without an index."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return {name: inner for item in value for name, inner in item.items()}
    return value
