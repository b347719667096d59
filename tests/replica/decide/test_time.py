"""Stale contexts, missed deadlines and wrong clocks, on a real broker."""

import time

import pytest

from linucb.kafka.clock import BrokerClock
from tests.faults.watching import learned, throughout
from tests.support.deployment import X
from tests.support.waiting import now_ms, until

_WRONG_CLOCK = """
import pathlib, time
_time, _time_ns = time.time, time.time_ns
_ahead = lambda: float(pathlib.Path(__file__).with_name("ahead").read_text() or 0)
time.time = lambda: _time() + _ahead()
time.time_ns = lambda: _time_ns() + int(_ahead() * 1e9)
"""


def with_clock_ahead(folder, seconds):
    (folder / "sitecustomize.py").write_text(_WRONG_CLOCK)
    (folder / "ahead").write_text(str(seconds))
    return {"PYTHONPATH": str(folder)}


def test_the_clock_moves_only_as_far_as_a_stamp_proves():
    clock, sent_at = BrokerClock(), time.monotonic()
    clock.observe(now_ms() - 5000, sent_at - 10)
    assert clock.skew_ms == pytest.approx(0, abs=500)
    clock.observe(now_ms() - 60_000, sent_at)
    assert clock.skew_ms == pytest.approx(60_000, abs=500)


def test_stale_and_expired_contexts_are_counted_and_teach_nothing(deploy):
    service = deploy(topics={"partitions": 1})
    replica = service.start()
    service.send("contexts", {"event_id": "stale", "features": X}, timestamp=now_ms() - 300_000)
    assert "arm" in service.answer("stale")
    assert service.ask(deadline_ms=now_ms() - 1)["error"]["code"] == "expired"
    service.train()

    learned(service, impressions=1, clicks=1)
    assert (replica.metric("stale_contexts_total"), replica.metric("impressions_total")) == (1, 1)
    assert (replica.metric("dead_letters_total", reason="expired"), service.read("dead-letters")) == (1, [])

    assert replica.stop() == 0
    service.start(contexts={"keep_expired": True})
    service.ask(deadline_ms=1)
    assert len(until(lambda: service.read("dead-letters"))) == 1


def test_a_clock_that_is_far_ahead_closes_no_window_early_and_forgets_nothing(deploy, tmp_path):
    service = deploy(rewards={"window_seconds": 60}, policy={"half_life_seconds": 10**6})
    replica = service.start(with_clock_ahead(tmp_path, 100))
    service.train("a")
    (tmp_path / "ahead").write_text(str(365 * 86_400))
    answer = service.ask(candidates=["b"], deadline_ms=now_ms() + 50_000)
    until(lambda: replica.metric("pending_impressions") == 2)
    throughout(7, lambda: replica.metric("pending_impressions") == 2)  # marks are written every 6 s
    service.reward(answer)

    arms = learned(service, impressions=2, clicks=2)
    assert arms["a"]["theta"][0] == pytest.approx(0.5)


def test_an_answer_that_kafka_refuses_teaches_nothing(deploy):
    name = f"replies-{now_ms()}"
    service = deploy(topics={"replies": [f"{name}.compacted"]}, name=name)
    service.create("compacted", 1, {"cleanup.policy": "compact"})
    service.create("dead-letters", 1, {"cleanup.policy": "compact"})
    replica = service.start()
    service.send("contexts", {"event_id": "lost", "features": X}, headers={"kafka_replyTopic": f"{name}.compacted"})
    service.send("contexts", b"{")
    until(lambda: replica.metric("rewards_total", outcome="cancelled") and replica.metric("refused_outputs_total") == 2)
    service.train()
    learned(service, impressions=1, clicks=1)
