"""With this folder on PYTHONPATH, a replica stops in mid-batch while the file TEST_GATE exists. See `Gate`."""

import os
import time
from pathlib import Path

from linucb.replica.decide.task import DecideTask
from linucb.telemetry import health

_gate, _handle = Path(os.environ["TEST_GATE"]), DecideTask.handle


def _handle_once_open(self, contexts, *rest):
    while contexts and _gate.exists():
        _gate.with_suffix(".reached").touch()
        time.sleep(0.02)
    return _handle(self, contexts, *rest)


DecideTask.handle = _handle_once_open
health.STUCK_AFTER_SECONDS = float(os.environ["TEST_STUCK_AFTER_SECONDS"])
