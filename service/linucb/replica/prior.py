"""Fits the prior and writes it to the updates topic, and prepares Decide for each prior that it reads there.

Both are slow in a large model, so threads do them while the loop goes on answering.
"""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from numpy.linalg import LinAlgError

from linucb.bandit.engine import Engine
from linucb.bandit.model.prior_fit import fit_prior, is_fit_due
from linucb.core.decide.contexts import Decide
from linucb.core.model.updates import ModelRecord, prior_update
from linucb.kafka.changelog import Changelog
from linucb.replica.catalogue import CatalogueTask
from linucb.replica.scheduler import idle
from linucb.settings.policy import Policy
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

Result = TypeVar("Result")

_CHECK_SECONDS, _LEAST_REST_SECONDS, _REST_AFTER_FAILURE_SECONDS = 0.05, 0.25, 5
_REST_PER_WORK = 10
# How long the other replicas leave a first fit, or a later one, to the keeper. It may have a numeric `l2`.
_FIRST_PATIENCE_SECONDS, _PATIENCE_SECONDS = 1, 30


class PriorTask:
    """Keeps the model's prior up to date. With a numeric `l2` it neither fits nor holds back an update."""

    def __init__(self, policy: Policy, changelog: Changelog, catalogue: CatalogueTask, metrics: Metrics) -> None:
        self._policy, self._changelog, self._catalogue, self._metrics = policy, changelog, catalogue, metrics
        self.decide: Decide | None = None  # set once the replica answers
        self._solving: Future[Engine] | None = None
        self._work_seconds = 0.0  # the threads' processor time since the latest fit began

    def is_ready_for(self, record: ModelRecord | None) -> bool:
        """Returns whether the model may take its next record. A prior waits until every arm is solved under it."""
        model = self._changelog.model
        if not self.decide or self._policy.l2 != "auto" or not (prior := model.prior_in(record)):
            return True
        self._solving = self._solving or self._start(partial(self.decide.engines.prepared, model, prior))
        if not self._solving.done():
            return False
        self.decide.engines.adopt(self._solving.result(), model)
        self._solving = None
        return True

    def run(self) -> Iterator[bool]:
        """The scheduled task: fits whenever it is this replica's turn, and then rests in proportion to the work."""
        while True:
            yield from self._await_turn()
            self._work_seconds = 0
            try:
                yield from self._fit()
            except LinAlgError as error:
                self._metrics.background_failures.labels("fit").inc()
                log.warning("a background task failed, and will be tried again", task="fit", detail=str(error))
                yield from idle(_REST_AFTER_FAILURE_SECONDS)
            yield from idle(max(_REST_PER_WORK * self._work_seconds, _LEAST_REST_SECONDS))

    def _await_turn(self) -> Iterator[bool]:
        """Yields until a fit is due on the keeper, or has been due for too long on another replica."""
        due_since, prior = math.inf, None
        while True:
            yield from idle(_CHECK_SECONDS)
            arms, now = self._changelog.model.arms, time.monotonic()
            if arms.prior is not prior or not is_fit_due(arms, self._policy):
                due_since, prior = math.inf, arms.prior
                continue
            due_since = min(due_since, now)
            patience = _PATIENCE_SECONDS if prior else _FIRST_PATIENCE_SECONDS
            if not self._solving and (self._catalogue.is_leader or now >= due_since + patience):
                return

    def _fit(self) -> Iterator[bool]:
        draft = yield from self._on_thread(self._changelog.model.arms.draft)
        version, arms = self._changelog.model.version, self._changelog.model.arms.copy(draft)
        prior = yield from self._on_thread(partial(fit_prior, arms, self._policy))
        del draft, arms  # so that they are not in memory beside the copy that `is_ready_for` makes
        yield from self._changelog.append_and_yield(prior_update(prior, version))
        log.debug("fitted a prior", version=version, seconds=round(self._work_seconds, 3))

    def _on_thread(self, work: Callable[[], Result]) -> Generator[bool, None, Result]:
        future = self._start(work)
        yield True  # wakes an idle loop, which would be slow to see the result
        while not future.done():
            yield False
        return future.result()

    def _start(self, work: Callable[[], Result]) -> Future[Result]:
        """Runs `work` on a daemon thread. An executor's would hold up the exit until a long fit had ended."""
        future = Future[Result]()

        def run() -> None:
            try:
                result = work()
                self._work_seconds += time.thread_time()
                future.set_result(result)
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, name="prior", daemon=True).start()
        return future
