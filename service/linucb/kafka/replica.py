"""One replica: wires the parts together, and runs the loop.

One thread does all that touches the model, in turns: a batch of contexts and rewards, and, while the broker
writes that batch, slices of the other tasks. Threads would pass Python's lock around at the callers' expense.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np
from threadpoolctl import threadpool_limits

from linucb.bandit.arms import is_active
from linucb.kafka.chores import measure_lags, repeating
from linucb.kafka.cluster import Cluster
from linucb.kafka.dead_letters import DeadLetters
from linucb.kafka.deciding import Deciding
from linucb.kafka.following import Follower
from linucb.kafka.journal_writer import set_clock
from linucb.kafka.keeping import Keeping
from linucb.kafka.learning import Learning
from linucb.kafka.marking import Marker
from linucb.kafka.routing import Router
from linucb.kafka.sending import Sender
from linucb.kafka.snapshotting import Snapshotting
from linucb.kafka.starting import declare_arms, founded
from linucb.kafka.topics import prepare
from linucb.settings import Settings
from linucb.telemetry.http import serving
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics
from linucb.telemetry.pulse import Pulse

# How long the loop waits for a context before it looks at its other inputs: soon after work, and when idle.
_ACTIVE_WAIT_SECONDS, _IDLE_WAIT_SECONDS = 0.003, 0.2
_IDLE_AFTER_SECONDS = 1
_SURVEY_SECONDS = 5


class Tasks:
    """Generators that take turns. Each yields after a slice of work: True if it has more to do at once."""

    def __init__(self, *tasks: Iterator[bool]) -> None:
        self._tasks = tasks
        self.is_busy = False
        self.last_busy = 0.0

    def run(self, seconds: float) -> None:
        """Gives each a turn, and more turns while any is busy and there is time."""
        deadline = time.monotonic() + seconds
        while True:
            self.is_busy = sum(map(next, self._tasks)) > 0
            if not self.is_busy:
                return
            self.last_busy = time.monotonic()
            if self.last_busy >= deadline:
                return


def serve(settings: Settings, pulse: Pulse) -> None:
    """Runs until `pulse` is stopped. After an error nothing more is committed, so the batch is done again."""
    metrics = Metrics()
    with serving(settings.http, metrics.registry, pulse), threadpool_limits(1), ExitStack() as parts:
        cluster = Cluster(settings, pulse)
        prepare(cluster)
        set_clock(cluster)
        follower = parts.enter_context(closing(Follower(cluster, founded(cluster))))
        declare_arms(settings, follower)
        _expose(follower, metrics)
        outputs = Sender(cluster, with_receipts=False)
        dead_letters, router = (
            DeadLetters(cluster.topic("dead-letters"), outputs, metrics),
            Router(cluster, outputs, metrics),
        )
        keeping = parts.enter_context(closing(Keeping(cluster, follower, dead_letters)))
        learning = parts.enter_context(closing(Learning(cluster, follower, metrics)))
        snapshotting, marker = Snapshotting(cluster, follower, keeping, metrics), Marker(cluster, learning)
        tasks = Tasks(
            iter(follower.poll, None), learning.folding(), learning.writing(), keeping.keeping(), snapshotting.copying()
        )

        def survey() -> None:
            router.refresh()
            measure_lags(cluster, follower, metrics)

        parts.enter_context(repeating(marker.mark, marker.period_seconds, pulse))
        parts.enter_context(repeating(snapshotting.tend, settings.snapshots.interval_seconds, pulse))
        parts.enter_context(repeating(survey, _SURVEY_SECONDS, pulse))
        _await_catalogue(keeping, tasks, pulse)
        deciding = parts.enter_context(closing(Deciding(cluster, follower, router, dead_letters, metrics)))
        parts.callback(pulse.stop)
        log.info("ready", name=settings.name, version=follower.model.version)
        _loop(deciding, tasks, pulse)
    if pulse.error:
        raise pulse.error
    log.info("stopped")


def _await_catalogue(keeping: Keeping, tasks: Tasks, pulse: Pulse) -> None:
    while not keeping.has_catalogue and not pulse.stopping.is_set():
        pulse.beat()
        tasks.run(0)
        # Not `stopping.wait`: it takes a lock, which a signal handler on this thread would wait for for ever.
        time.sleep(0 if tasks.is_busy else _ACTIVE_WAIT_SECONDS)


def _loop(deciding: Deciding, tasks: Tasks, pulse: Pulse) -> None:
    # A batch makes many objects and no cycles, and the collector would walk them again and again.
    gc.freeze()
    gc.set_threshold(200_000)
    pulse.is_ready = True
    last_input = 0.0
    while not pulse.stopping.is_set():
        pulse.beat()
        is_idle = time.monotonic() - max(last_input, tasks.last_busy) > _IDLE_AFTER_SECONDS
        contexts, rewards = deciding.take(
            0 if tasks.is_busy else _IDLE_WAIT_SECONDS if is_idle else _ACTIVE_WAIT_SECONDS
        )
        if contexts or rewards:
            last_input = time.monotonic()
        # The other tasks get as much time as the batch took, so that neither answering nor learning starves.
        deciding.handle(contexts, rewards, tasks.run)


def _expose(follower: Follower, metrics: Metrics) -> None:
    metrics.ctr.set_function(lambda: follower.model.ctr)
    metrics.model_version.set_function(lambda: follower.model.version)
    metrics.learning_paused.set_function(lambda: follower.model.state.pause is not None)
    metrics.journal_gaps.set_function(lambda: follower.model.state.gaps)
    metrics.arms.set_function(lambda: int(np.count_nonzero(is_active(follower.model.arms.status))))
