"""A replica's liveness, readiness and shutdown."""

import faulthandler
import math
import threading
import time

from linucb.errors import Failure

STUCK_AFTER_SECONDS = 30
UNREADY_AFTER_SECONDS = 30  # longer than an ordinary rebalance or change of leader
_GRACE_SECONDS, _EXIT_SECONDS = 20, 25  # less than the 30 that Kubernetes allows after SIGTERM


class Health:
    """The state behind the probes. The process has one, and each run has a child. A fault stops only the child."""

    def __init__(self, parent: "Health | None" = None) -> None:
        self.stopping = threading.Event()
        self.error: BaseException | None = None
        self.was_asked_to_stop = False  # True if the first `stop` came without an error
        self._parent = parent
        self._run: Health | None = None
        self._faults: dict[str, tuple[float, str]] = {}  # by part: from when it counts, and its description
        self._loop_thread = threading.get_ident()
        self._last_beat, self._give_up_at = time.monotonic(), math.inf

    @property
    def is_live(self) -> bool:
        return time.monotonic() - self._last_beat < STUCK_AFTER_SECONDS

    @property
    def why_unready(self) -> str | None:
        if self.stopping.is_set():
            return str(self.error or "stopping")
        if self._run:
            return self._run.why_unready
        if not self._parent:
            return "starting"
        now = time.monotonic()
        return "; ".join(cause for since, cause in list(self._faults.values()) if since <= now) or None

    def new_run(self, cause: str) -> "Health":
        """Returns the Health of the next run, which is unready for this cause until its part "start" is ready."""
        run = Health(self)
        run.set_unready("start", cause)
        self._run = run
        if self.stopping.is_set():
            run.stop()
        return run

    def set_unready(self, part: str, cause: str, after_seconds: float = 0) -> None:
        """Marks a part unready after a delay. Each call restarts the delay, so repeated calls act as a watchdog."""
        self._faults[part] = time.monotonic() + after_seconds, cause

    def set_ready(self, part: str) -> None:
        self._faults.pop(part, None)

    def beat(self) -> None:
        """Records a heartbeat. The loop calls it on every turn and while it waits for Kafka, so an outage is no hang.

        Raises the error that was passed to `stop`, or Failure once an ordinary stop has taken too long.
        """
        now = time.monotonic()
        if threading.get_ident() == self._loop_thread:
            (self._parent or self)._last_beat = now
        if self.error:
            raise self.error
        if now > self._give_up_at:
            raise Failure("stopped before Kafka had acknowledged the last batch; it will be answered again")

    def sleep(self, seconds: float) -> bool:
        """Sleeps without looking stuck. Returns False as soon as `stop` is called."""
        deadline = time.monotonic() + seconds
        # Not `stopping.wait`: it takes a lock, which a signal handler on this thread would wait for for ever.
        while not self.stopping.is_set():
            self.beat()
            if (left := deadline - time.monotonic()) <= 0:
                return True
            time.sleep(min(left, 0.05))
        return False

    def enforce_stop(self, seconds: float = _EXIT_SECONDS) -> None:
        """Ends the process, with status 1 and its stacks, if it outlives `stop` by that long.

        librdkafka can deadlock in closing a consumer that is in mid-rebalance. This timer needs no Python to run.
        """

        def arm() -> None:
            self.stopping.wait()
            faulthandler.dump_traceback_later(seconds, exit=True)

        threading.Thread(target=arm, name="exit", daemon=True).start()

    def stop(self, error: BaseException | None = None) -> None:
        """Begins the shutdown and keeps the first error. It is safe in a signal handler and from any thread."""
        self.error = self.error or error
        self._give_up_at = min(self._give_up_at, time.monotonic() + _GRACE_SECONDS)
        if not self.stopping.is_set():
            self.was_asked_to_stop = error is None
            self.stopping.set()
        if self._run:
            self._run.stop(error)
