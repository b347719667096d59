"""Validates rewards and forwards them to the journal, where each lands in the partition of its impression."""

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask, Strings, strings
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.requests import overlong
from linucb.core.codec.checks import is_allowed_reward, reward_refusal
from linucb.core.codec.protocol import Codec, Values
from linucb.core.journal.packing import Entries, PackedRecord, pack
from linucb.core.journal.records import FALLBACK_WEIGHT, ROW, Flag
from linucb.errors import Refusal
from linucb.events import event_ids_of
from linucb.settings.rules import Rules


class Forward:
    def __init__(self, rules: Rules, codec: Codec) -> None:
        self._rules, self._codec = rules, codec
        self._id_field = rules.fields.path_of("event_id", is_reward=True)

    def __call__(self, values: Values, times_ms: Ints) -> tuple[list[PackedRecord], dict[int, Refusal]]:
        """Returns journal records for the valid rewards, and a refusal under the index of each other value."""
        rewards, refusals = self._codec.decode_rewards(values)
        inputs = np.delete(np.arange(len(values)), list(refusals))
        amounts = np.array([reward.reward for reward in rewards], np.float64)
        most = self._rules.rewards.max
        allowed = is_allowed_reward(amounts, most)
        for nth in (~allowed).nonzero()[0].tolist():
            refusals[int(inputs[nth])] = reward_refusal(self._rules.fields.reward, rewards[nth].reward, most)

        event_ids = event_ids_of(rewards)
        arms = [None if reward.arm is None else str(reward.arm) for reward in rewards]
        for nth, refusal in overlong(self._id_field, event_ids).items():
            allowed[nth], refusals[int(inputs[nth])] = False, refusal
        kept = strings(event_ids)[allowed], strings(arms)[allowed], amounts[allowed], times_ms[inputs[allowed]]
        is_fallback = np.array([each.fallback is True and each.arm is None for each in rewards], bool) & (amounts == -1)
        return self._pack(*kept, is_fallback[allowed]), refusals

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
