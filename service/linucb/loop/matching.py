"""The rules for events that share an id: crediting rewards, skipping duplicates, voiding contradictions.

Join handles an impression whose id is new, which is nearly every one, without coming here.
"""

import numpy as np

from linucb.bandit.arrays import strings
from linucb.loop.changes import CANCELLED, CHANGE, COUNT, VOID, Changes, Outcome
from linucb.loop.window import Event, Window

# Flags of the window, above those of the journal.
DUPLICATE = 64
WAITING = 128  # a reward that has not met an impression


class Matching:
    """Applies the rules to some newly arrived events, in order, and collects what comes of them.

    Events are named by their numbers in the window. Each is judged by `tail`, where the tail stood when it
    arrived, so the result does not depend on how the journal is cut into slices.
    """

    def __init__(self, window: Window) -> None:
        self._window = window
        self.duplicates: list[int] = []
        self._changed: list[int] = []
        self._rows: list[tuple[int, int, float, float, int, int]] = []
        self._counts: list[tuple[int, Outcome]] = []

    def reward(self, number: int, last_impression: int, last_reward: int, tail: int) -> None:
        window = self._window
        reward = window.event(number)
        if last_reward >= tail:
            window.set(number, "link", number - last_reward)
        if last_impression < tail:
            window.set(number, "flags", reward.flags | WAITING)
            return
        original, first = self._original(last_impression, tail)
        outcome = Outcome.UNMATCHED
        if first:
            outcome = self._credit(original, first, window.arm(number), reward.standing, reward.position)
        self._counts.append((reward.position, outcome))

    def impression(self, number: int, last_impression: int, last_reward: int, tail: int) -> None:
        """`number` is the first slot of an answer."""
        first = self._window.event(number)
        if last_impression >= tail:
            self._duplicate(number, first, last_impression, tail)
        elif last_reward >= tail:
            self._credit_early_rewards(number, first, last_reward, tail)

    @property
    def has_output(self) -> bool:
        return bool(self._counts or self._rows)

    def changes(self, width: int) -> Changes:
        window, changed = self._window, self._changed
        X = np.array([window.features(number) for number in changed]).reshape(-1, width)
        arms = strings([window.arm(number) for number in changed])
        return Changes(np.array(self._rows, CHANGE), arms, X, np.array(self._counts, COUNT))

    def _original(self, impression: int, tail: int) -> tuple[int, Event | None]:
        """The impression that was learned for this id, and its first slot unless that has closed."""
        event = self._window.event(impression)
        if not event.link:
            return impression, event
        original = impression - event.link
        return original, self._window.event(original) if original >= tail else None

    def _duplicate(self, number: int, repeat: Event, last_impression: int, tail: int) -> None:
        window = self._window
        original, first = self._original(last_impression, tail)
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
            for slot in range(original, original + first.slots):
                self._raise(slot, window.event(slot), VOID, repeat.position)
        self._counts.append((repeat.position, outcome))

    def _credit_early_rewards(self, number: int, first: Event, last_reward: int, tail: int) -> None:
        window, early = self._window, []
        while last_reward >= tail:
            reward = window.event(last_reward)
            early.append((reward.standing, last_reward, reward.flags))
            last_reward = last_reward - reward.link if reward.link else tail - 1
        at = first.position + first.slots - 1
        # Highest first, so that each slot changes once however many rewards were waiting.
        for nth, (standing, reward_number, flags) in enumerate(sorted(early, reverse=True)):
            outcome = self._credit(
                number, window.event(number) if nth else first, window.arm(reward_number), standing, at
            )
            if flags & WAITING:
                window.set(reward_number, "flags", flags & ~WAITING)
                self._counts.append((at, outcome))

    def _credit(self, original: int, first: Event, arm: str | None, standing: float, at: int) -> Outcome:
        if first.standing == VOID:
            return Outcome.REWARD_VOID
        window = self._window
        if arm is None and first.slots > 1 and standing != CANCELLED:
            return Outcome.WRONG_ARM
        outcome = Outcome.WRONG_ARM
        for slot in range(original, original + first.slots):
            if arm is None or arm == window.arm(slot):
                if self._raise(slot, first if slot == original else window.event(slot), standing, at):
                    outcome = Outcome.CANCELLED if standing == CANCELLED else Outcome.CREDITED
                elif outcome is Outcome.WRONG_ARM:
                    outcome = Outcome.REPEAT
        return outcome

    def _raise(self, number: int, event: Event, standing: float, at: int) -> bool:
        if standing <= event.standing:
            return False
        self._window.set(number, "standing", standing)
        self._changed.append(number)
        self._rows.append((at, event.position, event.standing, standing, event.tick, event.flags))
        return True

    def _arms(self, number: int, first: Event) -> list[str | None]:
        return [self._window.arm(slot) for slot in range(number, number + first.slots)]
