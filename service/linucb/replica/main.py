"""One replica: wires the parts together, and runs the loop.

One thread does all that touches the model, in turns: a batch of contexts and rewards, and, while the broker
writes that batch, slices of the other tasks. Threads would pass Python's lock around at the callers' expense.
"""

import gc
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np
from confluent_kafka import KafkaException
from pydantic import SecretStr
from threadpoolctl import threadpool_limits

from linucb.bandit.model.arms import is_active
from linucb.errors import Failure
from linucb.kafka.bootstrap import declare_arms, load_or_create
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import LONGER_SESSION_TIMEOUTS_MS
from linucb.kafka.consumer import SessionTimeoutRefused
from linucb.kafka.producer import discard_unsent
from linucb.kafka.snapshot_store import SnapshotStore
from linucb.kafka.topics.checks import prepare
from linucb.replica.background import measure_lags, repeating
from linucb.replica.catalogue import CatalogueTask
from linucb.replica.decide.dead_letters import DeadLetters
from linucb.replica.decide.journal_writer import set_clock
from linucb.replica.decide.outputs import Outputs
from linucb.replica.decide.replies import Router
from linucb.replica.decide.task import DecideTask
from linucb.replica.join import JoinTask
from linucb.replica.scheduler import Scheduler
from linucb.replica.snapshots import SnapshotTask, ensure_restorable
from linucb.replica.topic_watch import TopicWatch
from linucb.replica.watermarks import Marker
from linucb.settings.service import Settings
from linucb.telemetry.health import UNREADY_AFTER_SECONDS, Health
from linucb.telemetry.http import serving
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

# How long the loop waits for a context before it looks at its other inputs: soon after work, and when idle.
_ACTIVE_WAIT_SECONDS, _IDLE_WAIT_SECONDS = 0.003, 0.2
_IDLE_AFTER_SECONDS = 1
_SURVEY_SECONDS = 5
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.25, 8
_HEALTHY_SECONDS = 30  # a run that lasts this long resets the backoff
_PROBATION_SECONDS = 3  # a restarted replica is unready for this long, so that a fault that recurs never looks mended
_SESSION_TIMEOUT = "session.timeout.ms"
_UNANSWERED = "Kafka has long left requests for offsets unanswered; `linucb check` names the cause"
_WAITING = "a batch has long been waiting for Kafka; `linucb check` names the cause"


class UpdatesLost(Failure):
    """The updates topic was made anew, so the model's versions no longer mean anything."""


def serve(settings: Settings, health: Health) -> None:
    """Runs until `health` is stopped. Raises for a fault in the first start, or for one that cannot pass."""
    metrics = Metrics()
    metrics.working.set_function(lambda: not health.why_unready)
    with serving(settings.http, metrics.registry, health), threadpool_limits(1):
        Replica(settings, health, metrics).serve()
    log.info("stopped")


class Replica:
    """After a fault it closes its parts and starts new ones, with new clients and the model that it has in memory.

    The batch that was under way is not committed, and so is done again.
    """

    def __init__(self, settings: Settings, health: Health, metrics: Metrics) -> None:
        self._settings, self._health, self._metrics = settings, health, metrics
        self._session_timeouts = iter(() if _SESSION_TIMEOUT in settings.kafka else LONGER_SESSION_TIMEOUTS_MS)
        self._cluster = cluster = Cluster(settings, health.new_run("starting"))
        prepare(cluster)
        set_clock(cluster)
        self._topics = TopicWatch(cluster)
        self._changelog = Changelog(cluster, load_or_create(cluster))
        declare_arms(settings, self._changelog)
        self._expose()

    def serve(self) -> None:
        try:
            self._run_until_stopped()
        finally:
            if self._health.stopping.is_set():
                self._leave_snapshot()

    def _run_until_stopped(self) -> None:
        backoff, fault = 0.0, ""
        while True:
            started, is_running = time.monotonic(), False
            try:
                if fault:
                    self._reconnect(fault)
                is_running = True
                return self._run(_PROBATION_SECONDS if fault else 0)
            except (Failure, KafkaException) as error:
                if isinstance(error, UpdatesLost) or (is_running and self._health.stopping.is_set()):
                    raise
                fault = self._abandon_run(error)
            is_repeat = time.monotonic() - started < _HEALTHY_SECONDS
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS) if backoff and is_repeat else _FIRST_BACKOFF_SECONDS
            log.error("a fault; starting again", detail=fault, seconds=backoff)
            if not _sleep(self._health, backoff):
                return None

    def _abandon_run(self, error: Failure | KafkaException) -> str:
        """Returns the fault in words."""
        self._cluster.health.stop(error)
        self._metrics.restarts.inc()
        self._metrics.forget_lags()
        discard_unsent(self._cluster)
        if isinstance(error, SessionTimeoutRefused) and (longer := next(self._session_timeouts, None)):
            kafka = self._settings.kafka | {_SESSION_TIMEOUT: SecretStr(str(longer))}
            self._settings = self._settings.model_copy(update={"kafka": kafka})
            return f"the broker refuses the session timeout; trying {longer} ms"
        return str(error)

    def _connect(self, health: Health) -> Cluster:
        cluster = Cluster(self._settings, health)
        cluster.clock = self._cluster.clock
        return cluster

    def _reconnect(self, fault: str) -> None:
        _collect_garbage()
        self._cluster = cluster = self._connect(self._health.new_run(fault))
        while missing := self._topics.create_missing(cluster):
            if not _sleep(cluster.health, 0.5):
                raise Failure(f"stopped while topic {cluster.topic(missing[0])} was missing")
        prepare(cluster)
        model = self._changelog.model
        if self._topics.is_made_anew(cluster, "updates"):
            SnapshotStore(cluster).write(model.to_file(self._settings.policy), "periodic", model.version)
            raise UpdatesLost(
                f"topic {cluster.topic('updates')} was made anew. The model is saved as a snapshot: run "
                f"`linucb model export --version {model.version}`, and import the file under a new name."
            )
        if self._topics.is_made_anew(cluster, "snapshots"):
            ensure_restorable(cluster, model)
        self._topics.remember(cluster)
        self._changelog = Changelog(cluster, model)

    def _leave_snapshot(self) -> None:
        """On the way out, this may be the last copy of the model."""
        try:
            self._health.beat()
            cluster = self._connect(Health())
            if not self._topics.is_made_anew(cluster, "updates"):
                ensure_restorable(cluster, self._changelog.model)
        except (Failure, KafkaException) as error:
            log.warning("could not make sure that a snapshot exists", detail=str(error))

    def _run(self, probation_seconds: float) -> None:
        """Runs the parts until the run's pulse stops, and raises the error that stopped it."""
        health = self._cluster.health
        with closing(self._changelog), ExitStack() as parts:
            try:
                _loop(*self._start(parts), health, probation_seconds, self._announce)
            except Exception as error:
                health.stop(error)
                if not isinstance(error, Failure | KafkaException):
                    raise
        if health.error:
            raise health.error
        self._changelog.flush()

    def _start(self, parts: ExitStack) -> tuple[DecideTask, Scheduler]:
        cluster, changelog, metrics = self._cluster, self._changelog, self._metrics
        health, outputs = cluster.health, Outputs(cluster, metrics)
        dead_letters = DeadLetters(cluster.topic("dead-letters"), outputs, metrics)

        def watch() -> None:
            self._topics.check(cluster)

        parts.enter_context(repeating("topics", watch, _SURVEY_SECONDS, health, metrics))
        router = Router(cluster, outputs, metrics)
        keeping = parts.enter_context(closing(CatalogueTask(cluster, changelog, dead_letters)))
        learning = parts.enter_context(closing(JoinTask(cluster, changelog, metrics)))
        snapshotting, marker = SnapshotTask(cluster, changelog, keeping, metrics), Marker(cluster, learning)
        tasks = Scheduler(
            iter(changelog.poll, None),
            learning.folding(),
            learning.writing(),
            keeping.keeping(),
            snapshotting.copying(),
        )

        def survey() -> None:
            cluster.admin.poll(0)
            try:
                measure_lags(cluster, changelog, metrics)
                router.refresh()
            except KafkaException:
                metrics.forget_lags()
                raise
            health.set_unready("survey", _UNANSWERED, UNREADY_AFTER_SECONDS)
            outputs.drop_stalled()

        health.set_unready("survey", _UNANSWERED, UNREADY_AFTER_SECONDS)
        for task, chore, seconds in (
            ("mark", marker.mark, marker.period_seconds),
            ("snapshot", snapshotting.snapshot_if_due, cluster.settings.snapshots.interval_seconds),
            ("survey", survey, _SURVEY_SECONDS),
        ):
            parts.enter_context(repeating(task, chore, seconds, health, metrics))
        _await_catalogue(keeping, tasks, health)
        deciding = parts.enter_context(closing(DecideTask(cluster, changelog, router, dead_letters, metrics)))
        return deciding, tasks

    def _announce(self) -> None:
        log.info("ready", name=self._settings.name, version=self._changelog.model.version)

    def _expose(self) -> None:
        metrics = self._metrics
        metrics.ctr.set_function(lambda: self._changelog.model.ctr)
        metrics.expected_ctr.set_function(lambda: self._changelog.model.expected_ctr)
        metrics.model_version.set_function(lambda: self._changelog.model.version)
        metrics.learning_paused.set_function(lambda: self._changelog.model.state.pause is not None)
        metrics.journal_gaps.set_function(lambda: self._changelog.model.state.gaps)
        metrics.arms.set_function(lambda: int(np.count_nonzero(is_active(self._changelog.model.arms.status))))
        metrics.clock_skew.set_function(lambda: self._cluster.clock.skew_ms / 1000)


def _collect_garbage() -> None:
    """Frees the parts of earlier runs, with their clients' threads and connections. They are held by cycles."""
    gc.unfreeze()
    gc.collect()


def _sleep(health: Health, seconds: float) -> bool:
    """Returns False, at once, if the pulse is stopped."""
    deadline = time.monotonic() + seconds
    while not health.stopping.is_set() and time.monotonic() < deadline:
        health.beat()
        time.sleep(0.05)
    return not health.stopping.is_set()


def _await_catalogue(keeping: CatalogueTask, tasks: Scheduler, health: Health) -> None:
    while not keeping.has_catalogue and not health.stopping.is_set():
        health.beat()
        tasks.run(0)
        # Not `stopping.wait`: it takes a lock, which a signal handler on this thread would wait for for ever.
        time.sleep(0 if tasks.is_busy else _ACTIVE_WAIT_SECONDS)


def _loop(
    deciding: DecideTask, tasks: Scheduler, health: Health, probation_seconds: float, on_ready: Callable[[], None]
) -> None:
    _collect_garbage()
    # A batch makes many objects and no cycles, and the collector would walk them again and again.
    gc.freeze()
    gc.set_threshold(200_000)
    ready_at = time.monotonic() + probation_seconds
    last_input, was_ready = 0.0, False
    while not health.stopping.is_set():
        health.beat()
        if time.monotonic() >= ready_at:
            health.set_unready("start", _WAITING, UNREADY_AFTER_SECONDS)
        if not was_ready and (was_ready := not health.why_unready):
            on_ready()
        is_idle = time.monotonic() - max(last_input, tasks.last_busy) > _IDLE_AFTER_SECONDS
        contexts, rewards = deciding.take(
            0 if tasks.is_busy else _IDLE_WAIT_SECONDS if is_idle else _ACTIVE_WAIT_SECONDS
        )
        if contexts or rewards:
            last_input = time.monotonic()
        # The other tasks get as much time as the batch took, so that neither answering nor learning starves.
        deciding.handle(contexts, rewards, tasks.run)
