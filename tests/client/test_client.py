import asyncio
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest

from linucb import AsyncClient, Client, Refusal
from linucb.errors import Misuse
from tests.support.broker import free_port
from tests.support.deployment import Deployment, X
from tests.support.waiting import until

PATIENT = {"timeout": 60}
FIELDS = {
    "event_id": "request.id",
    "deadline_ms": "request.until",
    "features": "user",
    "reward_event_id": "for",
    "reward": "payload.clicked",
}
EXPIRED = {"event_id": "e", "error": {"code": "expired", "message": "late"}}


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    """Its events have a shape of their own, and its topics different partition counts."""
    features = {"named": {"age": {"type": "number", "min": 0, "max": 100}}}
    with closing(Deployment(broker, tmp_path_factory.mktemp("client"), fields=FIELDS, features=features)) as service:
        service.create("contexts", 5)
        service.start()
        yield service


@pytest.fixture
def unserved(deploy):
    """Topics without a service, so that the test gives the answers."""
    deployment = deploy()
    for role in ("contexts", "rewards", "recommendations"):
        deployment.create(role, 3)
    return deployment


def events(deployment, role):
    return [json.loads(message.value()) for message in deployment.read(role)]


def reply_partition(context):
    return int.from_bytes(dict(context.headers())["kafka_replyPartition"])


def answered(deployment, client, *answers):
    """What `recommend` makes of these records."""
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(client.recommend, X, event_id="e", **PATIENT)
        (context,) = until(lambda: deployment.read("contexts"))
        for answer in answers:
            deployment.send("recommendations", answer, partition=reply_partition(context))
        return asked.result()


def recommendation(arm, event_id="e"):
    return {"event_id": event_id, "arm": arm, "score": 1, "probability": 1, "model_version": 0}


def test_beside_answers_in_another_format_it_asks_for_its_own_on_a_json_topic(unserved):
    unserved.create("json", 1)
    registry, topic = {"url": "http://127.0.0.1:1"}, unserved.topic("json")
    avro = {"schema_registry": registry, "topics": {"replies": [topic]}}
    with pytest.raises(Misuse, match=r"answers\.json_topics"):
        Client(unserved.config(**avro, answers={"format": "avro"}))
    config = unserved.config(**avro, answers={"format": "avro", "json_topics": [topic]})
    with Client(config) as client, ThreadPoolExecutor() as pool:
        asked = pool.submit(client.recommend, X, event_id="e", **PATIENT)
        (context,) = until(lambda: unserved.read("contexts"))
        unserved.send("json", recommendation("a"))
        assert (asked.result().arm, dict(context.headers())["kafka_replyTopic"]) == ("a", topic.encode())


def test_a_click_on_a_ranking_is_learned_through_mapped_fields(service):
    with Client(service.config()) as client:
        options = {"candidates": ["r1", "r2", 3], "exclude": {"r1"}, "count": 3, "explain": True}
        answer = client.recommend({"age": Decimal("31.5")}, **options, **PATIENT)
        client.reward(answer.event_id, np.float32(1), arm=3)
    assert {slot.arm for slot in answer.ranking} == {reason.arm for reason in answer.explanation} == {"r2", "3"}
    arms = service.model_when(lambda arms: arms.get("3", {}).get("clicks"))["arms"]
    assert (arms["r2"]["impressions"], arms["r2"]["clicks"]) == (1, 0)


def test_threads_that_share_a_client_each_get_their_own_answer_from_one_partition(service):
    arms = [f"t{number}" for number in range(300)]
    with Client(service.settings) as client, ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda arm: client.recommend({}, candidates=[arm], **PATIENT), arms))
        assert not client._connection._requests
    assert [answer.arm for answer in answers] == arms
    written = service.answers()
    assert len({written[answer.event_id][0].partition() for answer in answers}) == 1


def test_tasks_each_get_their_own_answer_and_a_client_outlives_its_event_loop(service):
    client, arms = AsyncClient(service.config()), [f"k{number}" for number in range(300)]

    async def ask_all():
        return await asyncio.gather(*(client.recommend({}, candidates=[arm], **PATIENT) for arm in arms))

    async def click():
        async with client:
            await client.reward((await client.recommend({}, candidates=["k0"], **PATIENT)).event_id)

    assert [answer.arm for answer in asyncio.run(ask_all())] == arms
    asyncio.run(click())
    assert service.model_when(lambda arms: arms.get("k0", {}).get("clicks"))["arms"]["k0"]["impressions"] == 2


FORKING = """
import os, sys
from linucb import Client

client = Client(sys.argv[1])
client.recommend({}, candidates=["before"], timeout=60)
child = os.fork()
answer = client.recommend({}, candidates=["parent" if child else "child"], timeout=60)
client.reward(answer.event_id)
if child:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_client_used_before_a_fork_works_on_both_sides_and_sends_its_rewards_at_exit(service):
    subprocess.run([sys.executable, "-c", FORKING, service.config()], check=True, timeout=90)
    service.model_when(lambda arms: all(arms.get(arm, {}).get("clicks") == 1 for arm in ("parent", "child")))


def test_both_clients_edit_arms_and_wait_for_their_rewards(service):
    async def edit():
        async with AsyncClient(service.config()) as client:
            await client.set_arm("edited", "paused", **PATIENT)
            await client.send_rewards([{"event_id": "acknowledged", "reward": 0}], **PATIENT)
            assert {"for": "acknowledged", "payload": {"clicked": 0}} in events(service, "rewards")

    with Client(service.config()) as client:
        client.set_arm("edited", features=np.array([0.5, 2]), **PATIENT)
        with pytest.raises(Refusal, match="status"):
            client.set_arm("edited", "gone")
        with pytest.raises(Refusal, match=r"rewards\.max"):
            client.send_rewards([{"event_id": "unsent", "reward": 1}, {"event_id": "unsent", "reward": 2}])
    asyncio.run(edit())
    arms = service.model_when(lambda arms: arms.get("edited", {}).get("status") == "paused")["arms"]
    assert arms["edited"]["features"] == [0.5, 2]
    assert "unsent" not in [event["for"] for event in events(service, "rewards")]


def test_clients_that_start_on_one_reply_partition_part_and_their_contexts_reach_every_partition(deploy, monkeypatch):
    deployment = deploy(topics={"partitions": 4})
    deployment.start()
    first_choices = [0, 0]
    choose = SimpleNamespace(randrange=lambda *span: first_choices.pop() if first_choices else random.randrange(*span))
    monkeypatch.setattr("linucb.client.replies._random", choose)
    monkeypatch.setattr("linucb.client.replies._TOLERATED_PER_SECOND", 0)

    async def ask(busy, quiet):
        """Returns the partitions on which each was answered. No answer may be missed during a move."""
        asked = [client.recommend(X, **PATIENT) for client in [quiet] + [busy] * 20]
        answers, written = await asyncio.gather(*asked), deployment.answers()
        return [written[answer.event_id][0].partition() for answer in answers[:2]]

    async def run():
        async with AsyncClient(deployment.settings) as busy, AsyncClient(deployment.settings) as quiet:
            assert await ask(busy, quiet) == [0, 0]
            while (partitions := await ask(busy, quiet))[0] == partitions[1]:
                pass
            while len({context.partition() for context in deployment.read("contexts")}) < 4:
                await ask(busy, quiet)
            while quiet._connection._replies._previous is not None:
                await ask(busy, quiet)

    asyncio.run(asyncio.wait_for(run(), 90))


def test_a_refusal_is_raised_with_its_code_and_cancels_nothing(service):
    with Client(service.config()) as client, pytest.raises(Refusal) as refused:
        client.recommend({}, event_id="refused", candidates=[], **PATIENT)
    assert refused.value.code == "no_arms"
    assert "refused" not in [event["for"] for event in events(service, "rewards")]


def test_the_first_answer_stands_whatever_else_is_on_the_topic(unserved):
    noise = [b"\xff\xfe", None, [], {"event_id": "e"}, recommendation("theirs", "other")]
    with Client(unserved.config()) as client:
        assert answered(unserved, client, *noise, recommendation("first"), recommendation("second")).arm == "first"
    assert events(unserved, "rewards") == []


def test_a_refusal_as_expired_is_raised_and_sends_minus_one_if_the_clocks_agree(unserved):
    with Client(unserved.config()) as client, pytest.raises(Refusal, match="late"):
        answered(unserved, client, EXPIRED)
    assert events(unserved, "rewards") == [{"event_id": "e", "reward": -1}]
    assert len(events(unserved, "contexts")) == 1


def shift_clock(monkeypatch, seconds):
    """Shifts this process's wall clock. The replicas and the broker keep the true time."""
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9 + seconds)


@pytest.mark.parametrize(("skew", "timeout"), [(-2, 1.9), (-3600, 60), (2, 60), (1800, 60)])
def test_a_client_with_a_wrong_clock_is_answered_from_the_first_call_and_its_click_counts(
    service, monkeypatch, skew, timeout
):
    shift_clock(monkeypatch, skew)
    arm = f"skewed{skew}"

    def first_call():
        """Tried again with a new client if the machine stalls for the whole timeout."""
        with Client(service.settings) as client, suppress(TimeoutError):
            answer = client.recommend({"age": 30}, candidates=[arm], timeout=timeout)
            client.reward(answer.event_id)
            return answer

    assert until(first_call).arm == arm
    assert service.model_when(lambda arms: arms.get(arm, {}).get("clicks"))["arms"][arm]["impressions"] == 1


def test_all_calls_in_flight_are_sent_again_when_the_clock_is_behind_and_later_calls_only_once(service, monkeypatch):
    shift_clock(monkeypatch, -3600)
    arms = [f"flight{number}" for number in range(50)]

    async def ask_all():
        async with AsyncClient(service.settings) as client:
            answers = await asyncio.gather(*(client.recommend({}, candidates=[arm], **PATIENT) for arm in arms))
            return answers, await client.recommend({}, **PATIENT)

    answers, later = asyncio.run(ask_all())
    assert [answer.arm for answer in answers] == arms
    assert len(service.answers()[later.event_id]) == 1


def test_a_context_is_sent_again_unchanged_with_the_time_that_is_left(unserved, monkeypatch):
    shift_clock(monkeypatch, -3600)
    features, started_ms = list(X), time.time_ns() // 10**6
    with Client(unserved.config()) as client, ThreadPoolExecutor() as pool:
        asked = pool.submit(client.recommend, features, event_id="e", **PATIENT)
        (first,) = until(lambda: unserved.read("contexts"))
        features[0], sent_by_ms = 9, time.time_ns() // 10**6
        unserved.send("recommendations", EXPIRED, partition=reply_partition(first))
        (second,) = until(lambda: sorted(unserved.read("contexts"), key=lambda each: each.timestamp())[1:])
        unserved.send("recommendations", recommendation("a"), partition=reply_partition(first))
        assert asked.result().arm == "a"
    context = json.loads(second.value())
    assert started_ms < context.pop("deadline_ms") <= sent_by_ms + 60_002
    assert context == {"event_id": "e", "features": X}
    assert second.timestamp()[1] >= sent_by_ms
    assert events(unserved, "rewards") == []


def test_giving_up_sends_minus_one_and_the_context_carries_the_deadline(unserved):
    with Client(unserved.config()) as client:
        before = time.time()
        with pytest.raises(TimeoutError, match=r"no answer after 0\.2 s"):
            client.recommend(np.eye(6)[:, 0], event_id=7, timeout=0.2)
        after = time.time()
        assert not client._connection._requests
    (context,) = events(unserved, "contexts")
    assert context["features"] == X
    assert before * 1000 + 199 <= context["deadline_ms"] <= after * 1000
    assert events(unserved, "rewards") == [{"event_id": "7", "reward": -1}]


def test_a_task_that_times_out_is_cancelled_or_is_closed_on_sends_minus_one(unserved):
    async def give_up():
        async with AsyncClient(unserved.config()) as client:
            tasks = [asyncio.create_task(client.recommend(X, event_id=name, **PATIENT)) for name in ("gone", "closed")]
            with pytest.raises(TimeoutError, match="no answer"):
                await client.recommend(X, event_id="late", timeout=0.05)
            with pytest.raises(ValueError, match="already waiting"):
                await client.recommend(X, event_id="gone")
            tasks[0].cancel()
            await asyncio.wait(tasks[:1])
        with pytest.raises(ConnectionError, match="closed"):
            await tasks[1]

    asyncio.run(give_up())
    sent = sorted((event["event_id"], event["reward"]) for event in events(unserved, "rewards"))
    assert sent == [("closed", -1), ("gone", -1), ("late", -1)]


def test_a_missing_topic_is_named_and_the_client_recovers_once_it_exists(deploy):
    deployment = deploy(kafka={"topic.metadata.propagation.max.ms": 0})
    deployment.create("contexts", 1)

    def complaint():
        with pytest.raises(TimeoutError) as raised:
            client.connect(0.1)
        return str(raised.value)

    with closing(Client(deployment.config())) as client:
        until(lambda: deployment.topic("recommendations") in complaint())
        deployment.create("recommendations", 1)
        assert answered(deployment, client, recommendation("a")).arm == "a"


def test_without_kafka_calls_keep_their_timeout_and_the_queue_its_bound(monkeypatch, capfd):
    monkeypatch.setattr("linucb.client.connection._FLUSH_SECONDS", 0.1)
    kafka = {"bootstrap.servers": f"127.0.0.1:{free_port()}", "queue.buffering.max.messages": 3}
    with closing(Client({"kafka": kafka})) as client:
        with pytest.raises(TimeoutError, match=r"not connected to Kafka after 0\.1 s"):
            client.recommend(X, timeout=0.1)
        for number in range(3):
            client.reward(number)
        with pytest.raises(ConnectionError, match="full"):
            client.reward(3)
        for options, fault in [({"event_id": ""}, "event_id"), ({"timeout": 0}, "timeout"), ({"cont": 2}, "cont")]:
            with pytest.raises((ValueError, TypeError), match=fault):
                client.recommend(X, **options)
    with pytest.raises(ConnectionError, match="closed"):
        client.reward("e")
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("headers", [{"traceparent": b"00"}, [("traceparent", 7)]])
def test_wrong_headers_fail_only_their_own_call_even_before_the_client_has_connected(service, headers):
    with closing(Client(service.settings)) as client:
        for _ in ("before it has connected", "after"):
            with pytest.raises(TypeError, match="headers must be"):
                client.recommend({}, candidates=["h"], headers=headers, timeout=5)
            assert client.recommend({}, candidates=["h"], **PATIENT).arm == "h"
        assert not client._connection._requests
