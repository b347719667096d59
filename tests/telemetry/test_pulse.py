from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from linucb.failures import Failure
from linucb.telemetry import pulse as module


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_chore_that_still_beats_does_not_hide_a_stuck_loop(clock):
    pulse = module.Pulse()
    clock.now = module.STUCK_AFTER_SECONDS
    with ThreadPoolExecutor() as chores:
        chores.submit(pulse.beat).result()
    assert not pulse.is_live

    pulse.beat()
    assert pulse.is_live


def test_a_stop_gives_up_on_kafka_within_thirty_seconds_however_often_it_is_repeated(clock):
    pulse = module.Pulse()
    pulse.stop()
    clock.now = 15
    pulse.beat()
    pulse.stop()

    clock.now = 29
    with pytest.raises(Failure, match="answered again"):
        pulse.beat()
