import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from linucb.errors import Failure
from linucb.telemetry import health as module


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_chore_that_still_beats_does_not_hide_a_stuck_loop(clock):
    health = module.Health()
    clock.now = module.STUCK_AFTER_SECONDS
    with ThreadPoolExecutor() as threads:
        threads.submit(health.beat).result()
    assert not health.is_live

    health.beat()
    assert health.is_live


def test_a_stop_gives_up_on_kafka_within_thirty_seconds_however_often_it_is_repeated(clock):
    health = module.Health()
    health.stop()
    clock.now = 15
    health.beat()
    health.stop()

    clock.now = 29
    with pytest.raises(Failure, match="answered again"):
        health.beat()


def test_a_process_that_hangs_in_c_after_its_stop_is_ended():
    program = """
import ctypes, threading, time
from linucb.telemetry.health import Health
health = Health()
health.enforce_stop(0.2)
time.sleep(0.5)
print("alive until stopped", flush=True)
(arming,) = (each for each in threading.enumerate() if each.name == "exit")
health.stop()
arming.join()
ctypes.PyDLL(None).pause()  # keeps Python's lock
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30)

    assert (ended.returncode, ended.stdout) == (1, "alive until stopped\n")
