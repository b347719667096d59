"""The line format of the Yahoo! click logs: `time arm click |user 1:0.5 ... |arm 1:0.5 ... |arm ...`.

The arms after the user are the pool, from which the logged arm was drawn uniformly. That is R6A. In R6B a user is the
indices of the flags that are set, as in `|user 1 4 9`, and arms have no features.
"""

import re
from functools import lru_cache
from typing import Any

from linucb.errors import quoted
from linucb.limits import MAX_DIMENSION

_R6A_FEATURES, _R6B_FEATURES = 6, 136
YAHOO_LINE = re.compile(r"(\d+) (\S+) (\S+) \|user([^|]*)\|?(.*)")


def yahoo_row(line: str) -> dict[str, Any]:
    """Returns a line's fields under the names of an exported log. Raises ValueError."""
    if not (match := YAHOO_LINE.match(line.strip())):
        raise ValueError(f"the line is {quoted(line)}; expected time, arm, click and |user")
    seconds, arm, click, user, rest = match.groups()
    pool, is_r6a = _pool(rest), ":" in user or ":" in rest
    pairs = user.split() if is_r6a else [f"{index}:1" for index in user.split()]
    return {
        "time_ms": int(seconds) * 1000,
        "arm": arm,
        "reward": click,
        "probability": 1 / len(pool),
        "features": _vector("user", pairs, _R6A_FEATURES if is_r6a else _R6B_FEATURES),
        "candidates": list(pool),
        "arm_features": pool if is_r6a else None,
    }


@lru_cache(maxsize=64)  # the pool changes a few times an hour
def _pool(text: str) -> dict[str, list[float]]:
    if not (parts := [part.split() for part in text.split("|") if part.strip()]):
        raise ValueError("no arms follow the user")
    return {arm: _vector(arm, pairs, _R6A_FEATURES) for arm, *pairs in parts}


def _vector(owner: str, pairs: list[str], size: int) -> list[float]:
    vector = [0.0] * size
    for pair in pairs:
        index, _, value = pair.partition(":")
        try:
            place = range(1, MAX_DIMENSION + 1).index(int(index))
            vector += [0.0] * (place + 1 - len(vector))
            vector[place] = float(value)
        except ValueError:
            raise ValueError(f"{quoted(owner)} has {quoted(pair)}; expected index:number, from 1") from None
    return vector
