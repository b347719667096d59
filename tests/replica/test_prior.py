"""The learned prior on a real broker."""

import uuid
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from linucb import Bandit
from linucb.bandit.model.prior_fit import is_fit_due
from linucb.core.model.updates import FORMAT, Update, bookmark_update
from linucb.kafka.changelog import Changelog
from linucb.kafka.restore import restore
from linucb.replica import prior
from linucb.replica.prior import PriorTask
from linucb.replica.scheduler import Scheduler
from linucb.telemetry.metrics import Metrics
from tests.faults.watching import members
from tests.replica.test_updates import Gate
from tests.support.operating import Operated
from tests.support.waiting import until

AUTO, PROBE = {"alpha": "auto"}, [1, 0.5, 0, 0.2, 0, 0.1]


@pytest.fixture
def service(broker, tmp_path):
    with closing(Operated(broker, tmp_path, arms=["a", "b", "c"], policy=AUTO)) as service:
        yield service


def teach(service, count):
    def impressions():
        return restore(service.cluster).state.impressions

    before, draw = impressions(), np.random.default_rng(count)
    for number in range(count):
        event = {"event_id": uuid.uuid4().hex, "features": draw.random(6).tolist(), "candidates": ["abc"[number % 3]]}
        service.producer.produce(service.topic("contexts"), orjson.dumps(event))
        service.producer.produce(service.topic("rewards"), orjson.dumps(event | {"reward": int(number % 5 == 0)}))
    service.producer.flush()
    until(lambda: (state := restore(service.cluster).state).impressions == before + count == state.credited)


def settled(service):
    """Returns the model once no fit is due, and every replica has it."""
    policy = service.cluster.settings.policy
    model = until(lambda: not is_fit_due((found := restore(service.cluster)).arms, policy) and found)
    until(lambda: all(replica.metric("model_version") >= model.version for replica in service.running()))
    return model


def priors_in(service):
    records = [FORMAT.decode(message.value()) for message in service.read("updates")]
    return [record.prior for record in records if isinstance(record, Update) and record.prior]


def probe(service, folder):
    """Asks on both partitions, and checks each score against the model of its version."""
    scores = []
    for partition in range(2):
        context = {"event_id": uuid.uuid4().hex, "features": PROBE}
        service.send("contexts", context, partition=partition)
        answer = service.answer(context["event_id"])
        model = restore(service.cluster, answer["model_version"])
        (file := folder / "probed.linucb").write_bytes(model.to_file(service.cluster.settings.policy).to_bytes())
        assert answer["score"] == pytest.approx(Bandit.load(file).recommend([PROBE]).scores[0], rel=1e-9)
        scores.append(answer["score"])
    return scores


def test_replicas_share_one_prior_through_a_restart_an_export_and_a_rollback(service, tmp_path):
    # With silence ignored, a probe teaches nothing.
    service.settings["rewards"] = {"silence": "ignore"}
    first, second = (replica.ready() for replica in [service.launch(), service.launch()])
    until(lambda: len(shares := members(service, "decide") or []) == 2 and all(shares))
    teach(service, 90)
    service.send("arms", {"arm": "c", "status": "retired"}, key=b"c")
    until(lambda: restore(service.cluster).arms.retired_sums.arms)
    model = settled(service)

    answered = [replica.metric("recommendations_total") for replica in (first, second)]
    score, other = probe(service, tmp_path)
    until(lambda: [replica.metric("recommendations_total") - 1 for replica in (first, second)] == answered)
    assert score == pytest.approx(other, rel=1e-12)

    service.succeed("model", "export", file := tmp_path / "exported.linucb")
    exported, shown = Bandit.load(file), orjson.loads(service.succeed("model", "show", "--json"))["prior"]
    assert exported.recommend([PROBE]).scores[0] == pytest.approx(score, rel=1e-9)
    assert shown == exported.prior._asdict()
    assert 0.1 < shown["new_arm_reward"] < 0.3
    assert "A new arm is expected to earn 0." in service.succeed("model", "show")

    service.send("arms", {"arm": "d"}, key=b"d")
    service.reward(service.ask(candidates=["d"]))
    service.send("arms", {"arm": "d", "status": "paused"}, key=b"d")
    until(lambda: settled(service).arms.prior.to_bytes() != model.arms.prior.to_bytes())
    assert probe(service, tmp_path)[0] != pytest.approx(score, rel=1e-6)

    service.succeed("model", "rollback", model.version, "--yes")
    assert settled(service).arms.prior.to_bytes() == model.arms.prior.to_bytes()
    assert probe(service, tmp_path) == pytest.approx([score, score], rel=1e-9)

    assert first.stop() == second.stop() == 0
    service.start()
    assert probe(service, tmp_path) == pytest.approx([score, score], rel=1e-9)


def test_a_numeric_l2_fits_nothing_and_a_replica_with_auto_does_not_wait_for_such_a_keeper(service):
    service.start(policy={"l2": 1})
    teach(service, 30)
    assert priors_in(service) == []
    service.start()
    until(lambda: priors_in(service))


def trained_file(folder, **settings):
    bandit, draw = Bandit(["a", "b"], l2=1, **settings), np.random.default_rng(0)
    X = [{"x": x} for x in draw.random(40)] if settings else draw.random((40, 6))
    bandit.learn(X, ["a", "b"] * 20, draw.random(40) < 0.2)
    bandit.save(file := folder / "trained.linucb")
    return file


def test_an_import_to_other_features_brings_a_prior(service, tmp_path):
    number = {"type": "number", "min": 0, "max": 1}
    service.settings["features"] = {"named": {"x": number, "y": number}}
    service.succeed("model", "import", trained_file(tmp_path, named={"x": number}), "--yes")
    assert len(restore(service.cluster).arms.prior.mean_context) == 3


def test_the_loop_goes_on_learning_while_a_prior_is_fitted(service, tmp_path, monkeypatch):
    service.succeed("model", "import", trained_file(tmp_path), "--yes", policy={"l2": 1})
    with closing(Changelog(service.cluster, restore(service.cluster))) as changelog:
        fitting = Gate(monkeypatch, prior, "fit_prior")
        task = PriorTask(service.cluster.settings.policy, changelog, SimpleNamespace(is_leader=True), Metrics())
        tasks = Scheduler(iter(changelog.poll, None), task.run())
        until(lambda: tasks.run(0) or fitting.is_reached)
        learned = changelog.append(bookmark_update({}))
        until(lambda: tasks.run(0) or learned.done())
        assert changelog.model.arms.prior is None
        fitting.open()
        until(lambda: tasks.run(0) or changelog.model.arms.prior)
