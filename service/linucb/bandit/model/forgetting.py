"""The clock by which sums decay.

It counts ticks, each a fixed fraction of a half-life, and every impression keeps the tick at which it was
made. A correction therefore has exactly its impression's weight, even if the half-life has changed since.
"""

import math
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats

TICKS_PER_HALF_LIFE = 64
DECAY_PER_TICK: float = 0.5 ** (1 / TICKS_PER_HALF_LIFE)


class Clock(NamedTuple):
    tick: int = 0
    since_seconds: float = -math.inf  # the Unix time at which this tick began, once the clock has been read

    def at(self, now_seconds: float, half_life_seconds: float | None) -> "Clock":
        if half_life_seconds is None or self.since_seconds == -math.inf:
            return Clock(self.tick, now_seconds)
        tick_seconds = half_life_seconds / TICKS_PER_HALF_LIFE
        ticks = max(0, int((now_seconds - self.since_seconds) / tick_seconds))
        return Clock(self.tick + ticks, self.since_seconds + ticks * tick_seconds)

    def ticks_since(self, times_seconds: Floats, half_life_seconds: float) -> Floats:
        """Returns how many ticks have begun since each of some past times."""
        return np.ceil((self.since_seconds - times_seconds) * TICKS_PER_HALF_LIFE / half_life_seconds).clip(0)
