"""A batch of a log's impressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Strings


@dataclass(frozen=True)
class LogBatch:
    """Impressions in the log's order, as one array for each column. A column that the log lacks is None.

    The mappings are keyed by row, as in `Requests`, except `arm_features`, which is keyed by arm.
    """

    lines: Ints  # counted on through the files of a log that has several
    X: Floats  # the features with which the logged arm was shown
    raw: Strings | None  # the features before encoding; None where the log holds only the encoded ones
    arms: Strings
    rewards: Floats  # never -1: those rows are left out
    probabilities: Floats | None
    slots: Ints | None  # from 0
    seconds: Floats | None  # Unix time
    event_ids: Strings | None
    candidates: Mapping[int, list[str]] = field(default_factory=dict)
    candidate_features: Mapping[int, Floats] = field(default_factory=dict)
    exclude: Mapping[int, list[str]] = field(default_factory=dict)
    arm_features: Mapping[str, Sequence[float]] = field(default_factory=dict)
    groups: Strings | None = None  # "holdout" or "bandit"; None for a row outside an experiment
    eligible: Ints | None = None  # how many arms the slot was drawn from: 0 if it was pinned, and -1 if unknown
    where: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.arms)

    def take(self, rows: Ints) -> "LogBatch":
        parts = dict(vars(self))
        for name, part in parts.items():
            if isinstance(part, np.ndarray):
                parts[name] = part[rows]
            elif part and name != "arm_features":
                parts[name] = {new: part[old] for new, old in enumerate(rows.tolist()) if old in part}
        return LogBatch(**parts)

    def __add__(self, later: "LogBatch") -> "LogBatch":
        parts: dict[str, Any] = {"arm_features": {**self.arm_features, **later.arm_features}}
        for name in vars(self).keys() - parts.keys():
            one, other = getattr(self, name), getattr(later, name)
            if isinstance(one, dict):
                parts[name] = one | {row + len(self): value for row, value in other.items()}
            else:
                parts[name] = None if one is None or other is None else np.concatenate([one, other])
        return LogBatch(**parts)
