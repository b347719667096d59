"""Fits the prior, on a thread, and writes it to the updates topic."""

import math
import time
from collections.abc import Iterator

from numpy.linalg import LinAlgError

from linucb.bandit.model.prior_fit import fit_prior, is_fit_due
from linucb.core.model.updates import Update, prior_update
from linucb.kafka.changelog import Changelog
from linucb.replica.catalogue import CatalogueTask
from linucb.replica.scheduler import idle, on_thread
from linucb.settings.policy import Policy
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

_CHECK_SECONDS, _LEAST_REST_SECONDS, _REST_AFTER_FAILURE_SECONDS = 0.05, 0.25, 5
_REST_PER_WORK = 10
# How long the other replicas leave a first fit, or a later one, to the keeper. It may have a numeric `l2`.
_FIRST_PATIENCE_SECONDS, _PATIENCE_SECONDS = 1, 30


class PriorTask:
    """Keeps the model's prior up to date. With a numeric `l2` it fits nothing."""

    def __init__(self, policy: Policy, changelog: Changelog, catalogue: CatalogueTask, metrics: Metrics) -> None:
        self._policy, self._changelog, self._catalogue, self._metrics = policy, changelog, catalogue, metrics

    def run(self) -> Iterator[bool]:
        """The scheduled task: fits whenever it is this replica's turn, and then rests in proportion to the work."""
        while True:
            yield from self._await_turn()
            try:
                update, seconds = yield from on_thread(self._fit)
            except LinAlgError as error:
                self._metrics.background_failures.labels("fit").inc()
                log.warning("a background task failed, and will be tried again", task="fit", detail=str(error))
                yield from idle(_REST_AFTER_FAILURE_SECONDS)
            else:
                yield from self._changelog.append_and_yield(update)
                log.debug("fitted a prior", version=update.fitted_at, seconds=round(seconds, 3))
                yield from idle(max(_REST_PER_WORK * seconds, _LEAST_REST_SECONDS))

    def _await_turn(self) -> Iterator[bool]:
        """Yields until a fit is due on the keeper, or has been due for too long on another replica."""
        due_since, prior = math.inf, None
        while True:
            yield from idle(_CHECK_SECONDS)
            latest, now = self._changelog.model.arms.prior, time.monotonic()
            if latest is not prior or not is_fit_due(self._changelog.model.arms, self._policy):
                due_since, prior = math.inf, latest
                continue
            due_since = min(due_since, now)
            patience = _PATIENCE_SECONDS if prior else _FIRST_PATIENCE_SECONDS
            # While a whole new table is being solved, memory has no room for a fit's copy.
            has_room = self._changelog.model.arms.lineage is self._changelog.served.arms.lineage
            if has_room and (self._catalogue.is_leader or now >= due_since + patience):
                return

    def _fit(self) -> tuple[Update, float]:
        """Returns the update that brings the next prior, and the processor time that its thread has taken."""
        version, arms = self._changelog.read(lambda model: (model.version, model.arms.copy()))
        return prior_update(fit_prior(arms, self._policy), version), time.thread_time()
