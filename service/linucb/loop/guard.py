"""The dead-feed guard. Without it, a broken click feed would teach that nobody clicks on anything."""

from linucb.loop.model import State
from linucb.loop.rules import Rewards
from linucb.loop.updates import Pause

_EXPECTED_CLICKS = 100
_CTR_BEFORE_THE_FIRST_CLICK = 0.001


class Guard:
    def __init__(self, rewards: Rewards) -> None:
        self._rewards = rewards
        self._suspicion: tuple[int, float] | None = None  # rewards credited by then, and since when

    def check(self, state: State, now_seconds: float) -> Pause | None:
        """A pause, once impressions that should have earned 100 clicks have had a whole window and got none."""
        rewarded = state.impressions - state.dry_impressions
        ctr = state.clicks / rewarded if state.clicks and rewarded else _CTR_BEFORE_THE_FIRST_CLICK
        if state.pause or self._rewards.silence == "ignore" or state.dry_impressions * ctr < _EXPECTED_CLICKS:
            self._suspicion = None
        elif self._suspicion is None or self._suspicion[0] != state.credited:
            self._suspicion = state.credited, now_seconds
        elif now_seconds - self._suspicion[1] >= self._rewards.window_seconds:
            self._suspicion = None
            return Pause("guard", state.credited)
        return None
