"""The half of Decide that checks rewards and re-keys them into the journal."""

from collections.abc import Sequence

import numpy as np

from linucb.bandit.arrays import Ints, strings
from linucb.bandit.chance import hashes_of
from linucb.bandit.forgetting import Clock
from linucb.bandit.refusal import Refusal
from linucb.bandit.requests import overlong
from linucb.loop.journal import ROW, Flag
from linucb.loop.journaling import Entries, Record, pack
from linucb.loop.reading import reward_reader
from linucb.loop.rules import Rules


class Forward:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._reader = rules, reward_reader(rules.fields, rules.rewards)
        self._id_field = rules.fields.path_of("event_id", is_reward=True)

    def __call__(self, values: Sequence[bytes | None], times_ms: Ints) -> tuple[list[Record], dict[int, Refusal]]:
        """Journal records for the rewards among `values`, and the refusals by index."""
        rewards, refusals = self._reader.read(values)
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
        rows = np.zeros(len(rewards), ROW)
        rows["key"], rows["time_ms"], rows["value"] = hashes_of(event_ids), times_ms[inputs], amounts
        rows["flags"], rows["slots"] = Flag.REWARD, 1
        rows = rows[allowed]
        entries = Entries(rows, strings(event_ids)[allowed], strings(arms)[allowed], np.empty((len(rows), 0)), {})
        return pack(entries, self._rules, 0, Clock()), refusals
