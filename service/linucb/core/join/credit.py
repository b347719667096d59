"""Credits a reward to its impression, whether it comes late or early, and handles duplicate impressions.

Only events that share their id with another open event come here, so most impressions never do.
"""

import numpy as np

from linucb.bandit.arrays import strings
from linucb.core.join.changes import CANCELLED, CHANGE, COUNT, VOID, Changes, Outcome
from linucb.core.join.window import UNUSED, OpenFeatures, OpenImpression, OpenReward, Window

DUPLICATE = 64  # a flag of open impressions; its bit is higher than every journal `Flag`
_NOT_SHOWN = CANCELLED, VOID


class Matching:
    """Applies the crediting rules to newly arrived events, in order, and collects the resulting changes.

    `number` is an event's number in its window. `last_impression` and `last_reward` are the latest earlier events with
    its id. `tail` and `reward_tail` are the oldest events that were open when it arrived, so the result does not depend
    on how the journal is sliced.
    """

    def __init__(self, impressions: Window[OpenImpression], rewards: Window[OpenReward]) -> None:
        self._impressions, self._rewards = impressions, rewards
        self.duplicates: list[int] = []
        self.depends_on: list[int] = []  # positions of closed impressions that a recovery must still see
        self._changed: list[int] = []
        self._rows: list[tuple[int, int, float, float, int, int, int, int]] = []
        self._counts: list[tuple[int, Outcome]] = []

    def reward(self, number: int, last_impression: int, last_reward: int, tail: int, reward_tail: int) -> None:
        """Credits a reward to the open impression of its id. Without one, the reward waits."""
        rewards = self._rewards
        if last_reward >= reward_tail:
            rewards.set(number, "link", number - last_reward)
        if last_impression < tail:
            return
        reward, latest = rewards.event(number), self._impressions.event(last_impression)
        rewards.set(number, "used_by", latest.position)
        original, first = self._original(last_impression, latest, tail)
        outcome = Outcome.UNMATCHED
        if first:
            outcome = self._credit(original, first, rewards.arm(number), reward.effective, reward.position)
        self._counts.append((reward.position, outcome))

    def impression(self, number: int, last_impression: int, last_reward: int, tail: int, reward_tail: int) -> None:
        """Handles the first slot of an answer, which either duplicates an open one or may have rewards waiting."""
        first = self._impressions.event(number)
        if last_impression >= tail:
            self._duplicate(number, first, last_impression, tail)
        elif last_reward >= reward_tail:
            self._credit_early_rewards(number, first, last_reward, reward_tail)

    def changes(self, features: OpenFeatures, width: int) -> list[Changes]:
        if not (self._counts or self._rows):
            return []
        window, changed = self._impressions, self._changed
        X = np.array([features.of(window.event(number)) for number in changed]).reshape(-1, width)
        arms = strings([window.arm(number) for number in changed])
        return [Changes(np.array(self._rows, CHANGE), arms, X, np.array(self._counts, COUNT))]

    def _original(self, number: int, event: OpenImpression, tail: int) -> tuple[int, OpenImpression | None]:
        """Returns the number of the first impression with this id, and that impression unless it has closed."""
        if not event.link:
            return number, event
        original = number - event.link
        return original, self._impressions.event(original) if original >= tail else None

    def _duplicate(self, number: int, repeat: OpenImpression, last_impression: int, tail: int) -> None:
        window = self._impressions
        original, first = self._original(last_impression, window.event(last_impression), tail)
        window.set(number, "link", number - max(original, tail - 1))
        for slot in range(number, number + repeat.slots):
            window.set(slot, "flags", repeat.flags | DUPLICATE)
            self.duplicates.append(slot)
        if not first:
            outcome = Outcome.CONTEXT_LATE
        elif self._arms(original, first) == self._arms(number, repeat):
            outcome = Outcome.CONTEXT_SAME
        else:
            outcome = Outcome.CONTEXT_VOID
            for slot in (answer := range(original, original + first.slots)):
                self._improve(slot, answer, window.event(slot), VOID, repeat.position)
        self._counts.append((repeat.position, outcome))

    def _credit_early_rewards(self, number: int, first: OpenImpression, last_reward: int, reward_tail: int) -> None:
        """Credits the rewards that arrived before their impression, except those that an earlier one has used."""
        rewards, early = self._rewards, []
        while last_reward >= reward_tail:
            reward = rewards.event(last_reward)
            if reward.used_by != UNUSED:
                self.depends_on.append(reward.used_by)
                break
            early.append((reward.effective, last_reward))
            last_reward = last_reward - reward.link if reward.link else reward_tail - 1
        at = first.position + first.slots - 1
        # Highest first, so that each slot changes once however many rewards were waiting.
        for nth, (effective, reward_number) in enumerate(sorted(early, reverse=True)):
            rewards.set(reward_number, "used_by", first.position)
            current = self._impressions.event(number) if nth else first
            self._counts.append((at, self._credit(number, current, rewards.arm(reward_number), effective, at)))

    def _credit(self, original: int, first: OpenImpression, arm: str | None, effective: float, at: int) -> Outcome:
        if first.effective == VOID:
            return Outcome.REWARD_VOID
        window, cancels = self._impressions, effective in _NOT_SHOWN
        if arm is None and first.slots > 1 and not cancels:
            return Outcome.WRONG_ARM
        outcome = Outcome.WRONG_ARM
        for slot in (answer := range(original, original + first.slots)):
            if arm is None or arm == window.arm(slot):
                if self._improve(slot, answer, first if slot == original else window.event(slot), effective, at):
                    outcome = Outcome.CANCELLED if cancels else Outcome.CREDITED
                elif outcome is Outcome.WRONG_ARM:
                    outcome = Outcome.REPEAT
        return outcome

    def _improve(self, number: int, answer: range, event: OpenImpression, effective: float, at: int) -> bool:
        if effective <= event.effective:
            return False
        self._impressions.set(number, "effective", effective)
        self._changed.append(number)
        contexts = (event.effective in _NOT_SHOWN) - (effective in _NOT_SHOWN) if event.label else 0
        if contexts and self._shows_another(number, answer):
            contexts = 0
        row = at, event.position, event.effective, effective, event.tick, event.flags, event.label, contexts
        self._rows.append(row)
        return True

    def _shows_another(self, number: int, answer: range) -> bool:
        """An answer counts as shown while any slot does. Slots are cancelled in order, so the last is tried first."""
        others = (slot for slot in reversed(answer) if slot != number)
        return any(self._impressions.event(slot).effective not in _NOT_SHOWN for slot in others)

    def _arms(self, number: int, first: OpenImpression) -> list[str | None]:
        return [self._impressions.arm(slot) for slot in range(number, number + first.slots)]
