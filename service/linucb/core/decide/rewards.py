"""Forwards rewards to the journal, where each lands in the partition of its impression."""

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Strings, strings
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import Clock
from linucb.core.codec.protocol import Codec, Rewards, Values
from linucb.core.journal.packing import Entries, PackedRecord, pack
from linucb.core.journal.records import FALLBACK_WEIGHT, ROW, Flag
from linucb.errors import Refusal
from linucb.settings.rules import Rules


class Forward:
    def __init__(self, rules: Rules, codec: Codec) -> None:
        self._rules, self._codec = rules, codec

    def __call__(
        self, values: Values, times_ms: Ints, topic: str | None = None
    ) -> tuple[list[PackedRecord], dict[int, Refusal]]:
        """Returns journal records for the valid rewards among a topic's records, and the refusals by index."""
        rewards = self._codec.decode_rewards(values, topic)
        return self.records_of(rewards, times_ms[rewards.inputs]), rewards.refusals

    def records_of(self, rewards: Rewards, times_ms: Ints) -> list[PackedRecord]:
        """Returns journal records for decoded rewards. `times_ms` has the timestamp of each."""
        return self._pack(rewards.event_ids, rewards.arms, rewards.amounts, times_ms, rewards.is_fallback)

    def cancel(self, event_ids: list[str], now_ms: int) -> list[PackedRecord]:
        """Returns journal records that cancel impressions that were never shown, as a reward of -1 does."""
        return self._pack(strings(event_ids), np.full(len(event_ids), None), -1, now_ms, False)

    def _pack(
        self, ids: Strings, arms: Strings, amounts: Floats | int, times_ms: Ints | int, is_fallback: Mask | bool
    ) -> list[PackedRecord]:
        rows = np.zeros(len(ids), ROW)
        rows["key"], rows["time_ms"], rows["value"] = hashes_of(ids.tolist()), times_ms, amounts
        rows["flags"], rows["slots"], rows["weight"] = Flag.REWARD.value, 1, is_fallback * FALLBACK_WEIGHT
        return pack(Entries(rows, ids, arms, np.empty((len(rows), 0)), {}), self._rules, 0, Clock())
