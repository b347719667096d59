"""Changes to a replica that only tests may make. Each is a folder whose sitecustomize.py Python runs at start."""

import os
import uuid
from pathlib import Path

from tests.support.deployment import X
from tests.support.waiting import until

STUCK_AFTER_SECONDS = 3


def patched_with(name):
    """The environment for such a replica."""
    folders = [Path(__file__).with_name(name), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(map(str, filter(None, folders)))}


def skewed_by(seconds):
    """The environment for a replica whose wall clock is that far ahead."""
    return patched_with("skewed") | {"TEST_SKEW_SECONDS": str(seconds)}


class Gate:
    """Holds a replica that was started with `env` between taking a context and journaling it."""

    def __init__(self, service):
        self._service, self._file = service, service.folder / uuid.uuid4().hex
        settings = {"TEST_GATE": str(self._file), "TEST_STUCK_AFTER_SECONDS": str(STUCK_AFTER_SECONDS)}
        self.env = patched_with("gated") | settings

    def hold(self, event_id, **options):
        self._file.touch()
        self._service.send("contexts", {"event_id": event_id, "features": X, "candidates": ["a"]}, **options)
        until(self._file.with_suffix(".reached").exists)

    def release(self):
        self._file.unlink()
