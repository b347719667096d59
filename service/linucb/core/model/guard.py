"""Pauses learning when the click feed fails, before the model learns that nobody clicks on anything."""

import math
from collections import deque

from linucb.core.model.click_feed import LOW_SHARE
from linucb.core.model.state import State
from linucb.core.model.updates import Pause
from linucb.settings.rules import Rewards

_EXPECTED_CLICKS = 100
_SAMPLES_A_WINDOW = 50


class Guard:
    def __init__(self, rewards: Rewards) -> None:
        self._rewards = rewards
        self._samples: deque[tuple[float, int]] = deque()  # (time, the model's impressions by then)

    def check(self, state: State, now_seconds: float) -> Pause | None:
        """Returns a pause if the closed impressions were expected to bring at least 100 clicks, but brought few.

        Few means under a fifth of those expected or, under `no_rewards`, no reward at all.
        """
        still_open = state.impressions - self._impressions_a_window_ago(state, now_seconds)
        rewards, feed = self._rewards, state.click_feed
        if state.pause or rewards.silence == "ignore" or rewards.pause_when == "never":
            return None
        if rewards.pause_when == "no_rewards":
            expected = (state.dry_impressions - still_open) * feed.expected_ctr
            return Pause("guard", state.credited) if expected >= _EXPECTED_CLICKS else None
        expected = (feed.shortfall_impressions - still_open) * feed.expected_ctr
        missing = math.ceil(LOW_SHARE * expected - feed.shortfall_clicks)
        if expected < _EXPECTED_CLICKS or missing <= 0:
            return None
        if feed.impressions_since_click * feed.expected_ctr >= _EXPECTED_CLICKS:
            return Pause("guard", state.credited, "click", state.clicks + 1)
        return Pause("guard", state.credited, "recovery", state.clicks + missing)

    def _impressions_a_window_ago(self, state: State, now_seconds: float) -> int:
        samples, window = self._samples, self._rewards.window_seconds
        if not samples or now_seconds - samples[-1][0] >= window / _SAMPLES_A_WINDOW:
            samples.append((now_seconds, state.impressions))
        while len(samples) > 1 and now_seconds - samples[1][0] >= window:
            samples.popleft()
        return samples[0][1] if now_seconds - samples[0][0] >= window else 0
