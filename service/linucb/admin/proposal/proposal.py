"""The settings that `linucb init` proposes, with its doubts about them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from linucb.limits import MAX_MAGNITUDE


@dataclass
class Proposal:
    tables: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))  # as in the TOML file
    left_out: dict[str, str] = field(default_factory=dict)  # why a field is no feature, by path
    doubts: list[str] = field(default_factory=list)

    def allow_rewards_like(self, amounts: list[float]) -> None:
        """Raises `rewards.max` to twice the largest of these amounts, if any is above 1."""
        if (largest := max(amounts, default=0)) > 1:
            rewards = self.tables["rewards"]
            rewards["max"] = max(rewards.get("max", 1), min(2 * largest, MAX_MAGNITUDE))
