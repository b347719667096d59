"""Several replicas on a real broker, under traffic that is keyed, late, early and repeated."""

import numpy as np
import orjson
import pytest

from tests.faults.watching import at_rest
from tests.support.oracle import PlainLinUCB, differences, effective_reward, joined, recomputed
from tests.support.waiting import until

EVENTS, ROUND = 100_000, 5000
ARMS = [f"arm-{number}" for number in range(10)]
OUTCOMES = ("credited", "repeat", "unmatched", "wrong_arm", "cancelled")


class Traffic:
    """Each round's late rewards go out with the next round."""

    def __init__(self, service):
        self.service, self.random = service, np.random.default_rng(7)
        self.features, self.rewards, self.late = {}, {}, []

    def round(self):
        service, draw = self.service, self.random
        for event_id, reward in self.late:
            self._reward(event_id, reward)
        self.late = []
        for x, kind in zip(draw.random((ROUND, 6)).tolist(), draw.random(ROUND), strict=True):
            event_id = f"e{len(self.features)}"
            self.features[event_id], self.rewards[event_id] = x, []
            if kind < 0.03:
                self._reward(event_id, 1)
            context = orjson.dumps({"event_id": event_id, "features": x})
            service.producer.produce(service.topic("contexts"), context, f"user-{draw.integers(500)}")
            if 0.02 < kind < 0.15:
                self._reward(event_id, draw.choice([1, 1, 0, -1, 0.5]).item())
            if 0.1 < kind < 0.2:
                self.late.append((event_id, draw.choice([1, -1]).item()))
        service.producer.flush()

    def finish(self):
        for event_id, reward in self.late:
            self._reward(event_id, reward)
        self.service.producer.flush()
        until(lambda: len(self.service.answers()) == len(self.features))

    def _reward(self, event_id, reward):
        self.rewards[event_id].append(reward)
        self.service.producer.produce(
            self.service.topic("rewards"), orjson.dumps({"event_id": event_id, "reward": reward})
        )


@pytest.fixture
def service(deploy):
    service = deploy(arms=ARMS, journal={"partitions": 12}, snapshots={"interval_seconds": 1, "keep": 2})
    service.create("contexts", 6)
    service.create("rewards", 3)
    for replica in [service.launch() for _ in range(3)]:
        replica.ready()

    def shares_the_work(replica):
        topics = {entry["topic"] for entry in replica.logs("took partitions")}
        return topics >= {service.topic(role) for role in ("contexts", "rewards", "journal")}

    until(lambda: all(map(shares_the_work, service.replicas)))
    return service


def test_three_replicas_learn_exactly_what_the_caller_saw(service):
    traffic = Traffic(service)
    for _ in range(EVENTS // ROUND):
        traffic.round()
    traffic.finish()

    plain = PlainLinUCB(6)
    for event_id, (answer,) in service.answers().items():
        if (reward := effective_reward(traffic.rewards[event_id]) or 0) != -1:
            plain.learn(orjson.loads(answer.value())["arm"], traffic.features[event_id], reward)
    rewards_sent = sum(map(len, traffic.rewards.values()))
    until(lambda: sum(service.metric("rewards_total", outcome=outcome) for outcome in OUTCOMES) >= rewards_sent)
    until(lambda: service.metric("impressions_total") >= EVENTS)

    assert differences(service.model()["arms"], plain) == []
    assert service.metric("recommendations_total") == service.metric("impressions_total") == EVENTS
    assert service.metric("rewards_total") == rewards_sent
    assert service.metric("clicks_total") == sum(plain.clicks.values())
    assert all(replica.metric("recommendations_total") > 0 for replica in service.replicas)


def test_a_killed_replica_and_a_new_one_lose_nothing(service):
    traffic = Traffic(service)
    for number in range(EVENTS // ROUND):
        traffic.round()
        if number == EVENTS // ROUND // 2:
            until(lambda: len(service.answers()) > len(traffic.features) - ROUND)
            service.replicas[0].kill()
            service.launch()
    traffic.finish()

    at_rest(service)

    joins, rewards_sent = joined(service.read("journal"), 6), sum(map(len, traffic.rewards.values()))
    assert sum(len(event.rewards) for join in joins for event in join.originals) >= rewards_sent
    plain = recomputed(joins, 6)
    service.replicas[-1].ready()
    service.model_when(lambda arms: not differences(arms, plain))
    assert sorted(event.id for join in joins for event in join.originals) == sorted(traffic.features)
    answers = service.answers()
    for join in joins:
        for event_id, arm, _, reward in join.lessons():
            assert {orjson.loads(answer.value())["arm"] for answer in answers[event_id]} == {arm}
            assert reward == (effective_reward(traffic.rewards[event_id]) or 0)
