"""One replica: wires its parts together, runs its loop, and restarts the parts after a fault.

One thread decides a batch and, while the broker writes that batch, runs slices of the other tasks. Other threads
compete with it for Python's global lock, so they get only the work that would keep a caller waiting.
"""

import gc
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from confluent_kafka import KafkaException
from pydantic import SecretStr
from threadpoolctl import threadpool_limits

from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.errors import Failure
from linucb.kafka.bootstrap import declare_arms, load_or_create
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.config import LONGER_SESSION_TIMEOUTS_MS
from linucb.kafka.consumer import SessionTimeoutRefused
from linucb.kafka.producer import ReliableProducer, discard_unsent
from linucb.kafka.snapshot_store import SnapshotStore
from linucb.kafka.topics.checks import prepare
from linucb.replica.background import measure_lags, repeating
from linucb.replica.catalogue import CatalogueTask
from linucb.replica.decide.delay import Delay, answer_writer, open_registry
from linucb.replica.decide.inputs import InputConsumer
from linucb.replica.decide.journal_writer import set_clock
from linucb.replica.decide.outputs import Outputs
from linucb.replica.decide.replies import Router
from linucb.replica.decide.task import DecideTask
from linucb.replica.join import JoinTask
from linucb.replica.prior import PriorTask
from linucb.replica.scheduler import ACTIVE_WAIT_SECONDS, Scheduler
from linucb.replica.snapshots import SnapshotTask, ensure_restorable
from linucb.replica.topic_watch import TopicWatch
from linucb.replica.updates import UpdatesTask
from linucb.replica.watermarks import write_marks
from linucb.settings.service import Settings
from linucb.telemetry.health import UNREADY_AFTER_SECONDS, Health
from linucb.telemetry.http import serving
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

_SURVEY_SECONDS = 5
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.25, 8
_HEALTHY_SECONDS = 30  # a run that lasts this long resets the backoff
_PROBATION_SECONDS = 3  # a restarted replica stays unready this long, so a recurring fault never shows as ready
_SWITCH_SECONDS = 0.0001  # the loop gives up the global lock often in a batch, and may wait this long for it each time
_SESSION_TIMEOUT = "session.timeout.ms"
_UNANSWERED = "Kafka has long left requests for offsets unanswered; `linucb check` names the cause"
_WAITING = "a batch has long been waiting for Kafka; `linucb check` names the cause"


class UpdatesLost(Failure):
    """The updates topic was made anew, so the model's versions no longer mean anything."""


def serve(settings: Settings, health: Health) -> None:
    """Runs until `health` is stopped. Raises for a fault in the first start, or for one that cannot pass."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    metrics = Metrics()
    metrics.working.set_function(lambda: not health.why_unready)
    with serving(settings.http, metrics.registry, health), threadpool_limits(1):
        try:
            replica = Replica(settings, health, metrics)
        except KafkaException as error:
            raise Failure(f"the start failed: {error.args[0].str()}; `linucb check` names the cause") from None
        try:
            replica.run_until_stopped()
        finally:
            if health.stopping.is_set():
                replica.leave_snapshot()
    log.info("stopped")


class Replica:
    """Runs the service, and restarts it after a fault. Each start, until its fault or stop, is called a run.

    A failed run commits nothing more. The next run has new Kafka clients, and keeps the model that is in memory.
    """

    def __init__(self, settings: Settings, health: Health, metrics: Metrics) -> None:
        self._settings, self._health, self._metrics = settings, health, metrics
        self._registry = open_registry(settings)
        self._session_timeouts = iter(() if _SESSION_TIMEOUT in settings.kafka else LONGER_SESSION_TIMEOUTS_MS)
        self._cluster = cluster = Cluster(settings, health.new_run("starting"))
        prepare(cluster)
        set_clock(cluster)
        self._topics = TopicWatch(cluster)
        self._changelog = Changelog(cluster, load_or_create(cluster))
        declare_arms(settings, self._changelog)
        metrics.follow(lambda: self._changelog.served)
        metrics.clock_skew.set_function(lambda: self._cluster.clock.skew_ms / 1000)

    def run_until_stopped(self) -> None:
        backoff, fault = 0.0, ""
        while True:
            started, is_running = time.monotonic(), False
            try:
                if fault:
                    self._reconnect(fault)
                is_running = True
                return self._run(_PROBATION_SECONDS if fault else 0)
            except (Failure, KafkaException) as error:
                # A fault counts against the exit status only if it came after the request to stop.
                if isinstance(error, UpdatesLost) or (is_running and self._cluster.health.was_asked_to_stop):
                    raise
                fault = self._abandon_run(error)
            is_repeat = time.monotonic() - started < _HEALTHY_SECONDS
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS) if backoff and is_repeat else _FIRST_BACKOFF_SECONDS
            log.error("a fault; starting again", detail=fault, seconds=backoff)
            if not self._health.sleep(backoff):
                return None

    def _abandon_run(self, error: Failure | KafkaException) -> str:
        """Discards the failed run's writes, and returns the fault in words."""
        self._cluster.health.stop(error)
        self._metrics.restarts.inc()
        self._metrics.forget_lags()
        discard_unsent(self._cluster)
        if isinstance(error, SessionTimeoutRefused) and (longer := next(self._session_timeouts, None)):
            kafka = self._settings.kafka | {_SESSION_TIMEOUT: SecretStr(str(longer))}
            self._settings = self._settings.model_copy(update={"kafka": kafka})
            return f"the broker refuses the session timeout; trying {longer} ms"
        return str(error)

    def _reconnect(self, fault: str) -> None:
        _collect_garbage()
        self._cluster = cluster = Cluster(self._settings, self._health.new_run(fault), self._cluster.clock)
        while missing := self._topics.create_missing(cluster):
            if not cluster.health.sleep(0.5):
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

    def leave_snapshot(self) -> None:
        """Writes a snapshot at shutdown if this process may hold the last copy of the model."""
        try:
            self._health.beat()
            cluster = Cluster(self._settings, Health(), self._cluster.clock)
            if not self._topics.is_made_anew(cluster, "updates"):
                ensure_restorable(cluster, self._changelog.model)
        except (Failure, KafkaException) as error:
            log.warning("could not make sure that a snapshot exists", detail=str(error))

    def _run(self, probation_seconds: float) -> None:
        """Runs the parts until the run is stopped, and raises the error that stopped it, if any."""
        health = self._cluster.health
        with closing(self._changelog), ExitStack() as parts:
            try:
                self._loop(*self._start(parts), probation_seconds)
            except Exception as error:
                health.stop(error)
                if not isinstance(error, Failure | KafkaException):
                    raise
        if health.error:
            raise health.error
        self._changelog.flush()

    def _start(self, parts: ExitStack) -> tuple[DecideTask, Scheduler]:
        """Builds the tasks and starts the threads. It takes no input until it has the catalogue and an engine."""
        cluster, changelog, metrics = self._cluster, self._changelog, self._metrics
        health, outputs = cluster.health, Outputs(cluster, metrics)

        def repeat(task: str, work: Callable[[], float | None], period_seconds: float) -> None:
            parts.enter_context(repeating(task, work, period_seconds, health, metrics))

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

        repeat("topics", lambda: self._topics.check(cluster), _SURVEY_SECONDS)
        router = Router(cluster, outputs, metrics, answer_writer(self._registry, cluster))
        catalogue = CatalogueTask(cluster, changelog, outputs)
        parts.callback(catalogue.consumer.close)
        join = JoinTask(cluster, changelog, metrics)
        parts.callback(join.consumer.close)
        snapshots = SnapshotTask(cluster, changelog, catalogue, metrics)
        prior = PriorTask(cluster.settings.policy, changelog, catalogue, metrics)
        responder = Responder(cluster.settings, JsonCodec(cluster.settings))
        updates = UpdatesTask(cluster.settings.policy, changelog, responder)
        others = join.read(), join.write(), catalogue.run(), prior.run()
        health.set_unready("survey", _UNANSWERED, UNREADY_AFTER_SECONDS)
        marks = ReliableProducer(cluster)
        repeat("mark", lambda: write_marks(cluster, marks, join.closable), cluster.settings.rewards.window_seconds / 10)
        repeat("snapshot", snapshots.snapshot_if_due, cluster.settings.snapshots.interval_seconds)
        repeat("survey", survey, _SURVEY_SECONDS)
        _run_until(lambda: catalogue.has_catalogue, Scheduler(iter(changelog.poll, None), *others), health)
        tasks = Scheduler(updates.apply(), updates.solve(), *others)
        _run_until(lambda: updates.has_engine, tasks, health)
        inputs: list[InputConsumer] = []
        # Leaving a group can take a whole session. The contexts' consumer is made last, so that it leaves first.
        for role in reversed(cluster.settings.inputs):
            delay = Delay(self._registry, role, health, metrics)
            inputs.insert(0, parts.enter_context(closing(InputConsumer(cluster, role, outputs, changelog, delay))))
        return DecideTask(cluster, changelog, responder, inputs, router, metrics), tasks

    def _loop(self, decide: DecideTask, tasks: Scheduler, probation_seconds: float) -> None:
        _collect_garbage()
        # A batch makes many objects and no cycles, and the collector would walk them again and again.
        gc.freeze()
        gc.set_threshold(1_000_000)
        health, ready_at, was_ready = self._cluster.health, time.monotonic() + probation_seconds, False
        while not health.stopping.is_set():
            health.beat()
            if time.monotonic() >= ready_at:
                health.set_unready("start", _WAITING, UNREADY_AFTER_SECONDS)
            if not was_ready and (was_ready := not health.why_unready):
                log.info("ready", name=self._settings.name, version=self._changelog.served.version)
            contexts, rewards = decide.consume(tasks.wait_seconds)
            if contexts or rewards:
                tasks.last_busy = time.monotonic()
            # The other tasks get as much time as the batch took, so that neither answering nor learning starves.
            decide.handle(contexts, rewards, tasks.run)


def _run_until(is_done: Callable[[], bool], tasks: Scheduler, health: Health) -> None:
    while not is_done() and health.sleep(0 if tasks.is_busy else ACTIVE_WAIT_SECONDS):
        tasks.run(0)


def _collect_garbage() -> None:
    """Frees the parts of earlier runs, with their clients' threads and connections. They are held by cycles."""
    gc.unfreeze()
    gc.collect()
