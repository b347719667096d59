"""Kills a gateway, a replica and the broker while callers ask and click."""

import http.client
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.support.deployment import Deployment, X
from tests.support.gateway import start_gateway
from tests.support.waiting import until


class Load:
    """Callers that each ask with a baseline, and click on whatever they are given."""

    def __init__(self):
        self.stopping, self.killed = threading.Event(), set()
        self.answers, self.acknowledged = [], []

    def call(self, gateway):
        while not self.stopping.wait(0.02):
            try:
                status, answer, _ = gateway.post("/v1/recommend", {"features": X, "baseline": ["usual"]})
                assert status == 200, answer
                self.answers.append(answer)
                status = gateway.post("/v1/rewards", {"event_id": answer["event_id"], "reward": 1}).status
                assert status in (202, 503)
            except (OSError, http.client.HTTPException):
                assert gateway in self.killed
                return
            if status == 202:
                self.acknowledged.append(answer)

    def wait_for(self, count, *, fallback):
        start = len(self.answers)
        until(lambda: sum(("fallback" in each) == fallback for each in self.answers[start:]) >= count, seconds=120)


@pytest.mark.timeout(400)
def test_no_acknowledged_reward_is_lost_and_no_request_with_a_baseline_fails(own_broker, tmp_path):
    load = Load()
    with ExitStack() as stack:
        service = stack.enter_context(closing(Deployment(own_broker.address, tmp_path)))
        doomed_replica = service.start()
        service.launch()
        doomed, living = (stack.enter_context(start_gateway(service, timeout_ms=500)) for _ in range(2))
        pool = stack.enter_context(ThreadPoolExecutor(8))
        stack.callback(load.stopping.set)
        callers = [pool.submit(load.call, gateway) for gateway in [doomed, living] * 4]

        load.wait_for(100, fallback=False)
        load.killed.add(doomed)
        doomed.kill()
        doomed_replica.kill()
        load.wait_for(50, fallback=False)
        own_broker.stop()
        assert living.post("/v1/recommend", {"features": X, "baseline": ["usual"]}).body["fallback"]
        assert living.get("/readyz")[0] == 200
        own_broker.start()
        own_broker.wait_until_ready()
        load.wait_for(100, fallback=False)
        load.stopping.set()
        for caller in callers:
            caller.result()

        rewards = [json.loads(message.value()) for message in service.read("rewards")]
        clicked = {reward["event_id"] for reward in rewards if reward["reward"] == 1}
        assert {answer["event_id"] for answer in load.acknowledged} <= clicked

        # Each click on the bandit's answer is learned once, unless a crash made two answers differ. None on a
        # fallback is, except where the gateway was killed before it could cancel the event.
        written = service.answers()
        cancelled = {reward["event_id"] for reward in rewards if reward["reward"] == -1}
        arms = {key: {json.loads(each.value()).get("arm") for each in messages} for key, messages in written.items()}
        possible = clicked - cancelled
        certain = Counter(len(arms[each["event_id"]]) == 1 for each in load.acknowledged if "fallback" not in each)

        def clicks():
            return sum(arm["clicks"] for arm in service.model()["arms"].values())

        until(lambda: clicks() + service.metric("repeated_contexts_total", outcome="void") >= certain[True], 120)
        assert clicks() <= len(possible)
