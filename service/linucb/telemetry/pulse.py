"""The life of a replica: whether its loop turns, whether it is ready, and whether it should stop."""

import faulthandler
import math
import threading
import time

from linucb.failures import Failure

STUCK_AFTER_SECONDS = 30
_GRACE_SECONDS, _EXIT_SECONDS = 20, 25  # less than the 30 that Kubernetes allows after SIGTERM


class Pulse:
    def __init__(self) -> None:
        self.is_ready = False
        self.stopping = threading.Event()
        self.error: BaseException | None = None
        self._loop_thread = threading.get_ident()
        self._last_beat, self._give_up_at = time.monotonic(), math.inf

    @property
    def is_live(self) -> bool:
        return time.monotonic() - self._last_beat < STUCK_AFTER_SECONDS

    def beat(self) -> None:
        """Called on every turn of the loop, and while it waits for Kafka: an outage is not a stuck loop."""
        now = time.monotonic()
        if threading.get_ident() == self._loop_thread:
            self._last_beat = now
        if now > self._give_up_at:
            raise Failure("stopped before Kafka had acknowledged the last batch; it will be answered again")

    def enforce_stop(self, seconds: float = _EXIT_SECONDS) -> None:
        """Ends the process, with status 1 and its stacks, if it outlives `stop` by that long.

        librdkafka can deadlock in closing a consumer that is in mid-rebalance. This timer needs no Python to run.
        """

        def arm() -> None:
            self.stopping.wait()
            faulthandler.dump_traceback_later(seconds, exit=True)

        threading.Thread(target=arm, name="exit", daemon=True).start()

    def stop(self, error: BaseException | None = None) -> None:
        """Safe in a signal handler and from any thread."""
        self.error = self.error or error
        self._give_up_at = min(self._give_up_at, time.monotonic() + _GRACE_SECONDS)
        self.stopping.set()
