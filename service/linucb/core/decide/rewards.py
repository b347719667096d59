"""The half of Decide that checks rewards and re-keys them into the journal."""

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Strings, strings
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.requests import overlong
from linucb.core.codec.protocol import Codec, Values
from linucb.core.journal.packing import Entries, PackedRecord, pack
from linucb.core.journal.records import ROW, Flag
from linucb.errors import Refusal
from linucb.settings.rules import Rules


class Forward:
    def __init__(self, rules: Rules, codec: Codec) -> None:
        self._rules, self._codec = rules, codec
        self._id_field = rules.fields.path_of("event_id", is_reward=True)

    def __call__(self, values: Values, times_ms: Ints) -> tuple[list[PackedRecord], dict[int, Refusal]]:
        """Journal records for the rewards among `values`, and the refusals by index."""
        rewards, refusals = self._codec.decode_rewards(values)
        inputs = np.delete(np.arange(len(values)), list(refusals))
        amounts = np.array([reward.reward for reward in rewards], np.float64)
        most = self._rules.rewards.max
        allowed = ((amounts >= 0) & (amounts <= most)) | (amounts == -1)
        for nth in (~allowed).nonzero()[0].tolist():
            value = "null" if rewards[nth].reward is None else rewards[nth].reward
            message = f"{self._rules.fields.reward} is {value}; expected -1, or 0 to rewards.max ({most:g})"
            refusals[int(inputs[nth])] = Refusal("out_of_range", message)

        event_ids = [str(reward.event_id) for reward in rewards]
        arms = [None if reward.arm is None else str(reward.arm) for reward in rewards]
        for nth, refusal in overlong(self._id_field, event_ids).items():
            allowed[nth], refusals[int(inputs[nth])] = False, refusal
        kept = strings(event_ids)[allowed], strings(arms)[allowed], amounts[allowed], times_ms[inputs[allowed]]
        return self._pack(*kept), refusals

    def cancel(self, event_ids: list[str], now_ms: int) -> list[PackedRecord]:
        """Journal records that take back impressions whose answers no reader saw, as a reward of -1 does."""
        return self._pack(strings(event_ids), np.full(len(event_ids), None), -1, now_ms)

    def _pack(
        self, event_ids: Strings, arms: Strings, amounts: Floats | int, times_ms: Ints | int
    ) -> list[PackedRecord]:
        rows = np.zeros(len(event_ids), ROW)
        rows["key"], rows["time_ms"], rows["value"] = hashes_of(event_ids.tolist()), times_ms, amounts
        rows["flags"], rows["slots"] = Flag.REWARD, 1
        return pack(Entries(rows, event_ids, arms, np.empty((len(rows), 0)), {}), self._rules, 0, Clock())
