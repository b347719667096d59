"""The broker's time, which a replica uses so that a wrong local clock cannot close windows or decay the model."""

import time


class BrokerClock:
    """Starts at the local time, runs on the monotonic clock, and is corrected by the broker's timestamps."""

    def __init__(self) -> None:
        self._offset_ms = (time.time() - time.monotonic()) * 1000

    def now_ms(self) -> int:
        return int(time.monotonic() * 1000 + self._offset_ms)

    @property
    def skew_ms(self) -> float:
        """How far the local clock is ahead of the broker's."""
        return time.time() * 1000 - self.now_ms()

    def observe(self, timestamp_ms: int, sent_at: float) -> None:
        """Corrects the clock by the broker's timestamp on a record. `sent_at` is the monotonic time of its sending.

        The broker stamped it between then and now, so the clock moves only as far as it must to agree with that.
        """
        earliest, latest = timestamp_ms - time.monotonic() * 1000, timestamp_ms + 1 - sent_at * 1000
        self._offset_ms = min(max(self._offset_ms, earliest), latest)
