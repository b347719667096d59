"""Takes the updates topic into the model, without keeping a caller waiting.

Light records are applied in place. A thread applies heavy ones to a copy, which becomes the model, and another thread
then prepares an engine for it. Until that is done, answers come from the model before. Heavy records do not wait for
the engine, so under a steady stream of them each solution covers many.
"""

from collections.abc import Iterator
from functools import partial

from linucb.core.decide.responder import Responder
from linucb.core.model.load import is_heavy
from linucb.kafka.changelog import Changelog
from linucb.replica.scheduler import idle, on_thread
from linucb.settings.policy import Policy

_REST_SECONDS = 1


class UpdatesTask:
    """Moves the changelog's `model` and its `served` model on. The scheduler runs `apply` and `solve` side by side."""

    def __init__(self, policy: Policy, changelog: Changelog, responder: Responder) -> None:
        self._policy, self._changelog, self.has_engine = policy, changelog, False
        self._engines, self._admission = responder.decide.engines, responder.admission

    def apply(self) -> Iterator[bool]:
        """The scheduled task that applies records. Light ones wait while a thread may be reading the model."""
        changelog = self._changelog
        while True:
            if not (records := changelog.fetch()):
                yield False
            elif is_heavy(changelog.model, self._policy, records):
                changelog.advance_to(*(yield from on_thread(changelog.applied_to_copy)))
                yield True
            elif self.has_engine and changelog.model is changelog.served and changelog.apply():
                self._engines.keep_up_with(changelog.model)
                yield True
            else:
                yield False

    def solve(self) -> Iterator[bool]:
        """The scheduled task that prepares an engine for the latest model, and then serves that model."""
        changelog = self._changelog
        while True:
            model = changelog.model
            self._engines.adopt((yield from on_thread(partial(self._engines.prepared, model))))
            changelog.served, self.has_engine = model, True
            if self._admission.is_shedding:  # the answers need the processor more than a newer model
                yield from idle(_REST_SECONDS)
            while changelog.model is model:
                yield False
