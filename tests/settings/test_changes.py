"""One test for each row of docs/guides/changing-settings.md."""

import re
from contextlib import closing
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest

from linucb.bandit.model.prior_fit import fit_prior
from linucb.core.model.updates import Starting, prior_update
from linucb.errors import Failure, Misuse
from linucb.kafka.bootstrap import check_agreement
from linucb.kafka.cluster import Cluster
from linucb.kafka.topics.checks import prepare, problems
from linucb.settings.loading import known_keys, load_settings
from linucb.settings.service import Settings
from tests.support.memory import Loop
from tests.support.operating import Operated
from tests.support.oracle import differences
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


def test_the_table_has_a_row_for_every_setting():
    rows = (ROOT / "docs/guides/changing-settings.md").read_text().splitlines()
    patterns = [name for row in rows if row.startswith("| `") for name in re.findall("`(.+?)`", row.split("|")[1])]
    keys = list(known_keys())
    leaves = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    assert [key for key in leaves if not any(fnmatch(key, pattern) for pattern in patterns)] == []


@pytest.mark.parametrize(
    "policy",
    [
        {"alpha": 0.2},
        {"l2": 5},
        {"click_value": 3},
        {"no_click_value": -2},
        {"model": "hybrid"},
        {"model": "hybrid", "shared_l2": 9},
        {"epsilon": 1},
    ],
    ids=str,
)
def test_a_new_policy_applies_to_all_that_was_learned(policy):
    changed, always = Loop(), Loop(policy=policy)
    for loop in (changed, always):
        loop.edit({"arm": "a", "features": [1, 0.5]}, {"arm": "b", "features": [1, 0]})
        loop.train("a"), loop.train("a", 0), loop.train("b", 0)
    context = changed.context()
    before = changed.contexts([context])
    changed.configure(policy=policy)
    assert before != changed.contexts([context]) == always.contexts([context])


@pytest.mark.parametrize("model", ["disjoint", "hybrid"])
def test_a_change_to_the_learned_prior_fits_one_before_the_first_answer(model):
    loop = Loop()
    loop.edit({"arm": "a", "features": [1, 0.5]}, {"arm": "b", "features": [1, 0]})
    loop.train("a"), loop.train("a", 0), loop.train("b", 0)
    loop.configure(policy={"alpha": "auto", "l2": "auto", "model": model})
    first = loop.ask()["score"]
    loop.submit(prior_update(fit_prior(loop.model.arms, loop.rules.policy), loop.model.version))
    assert loop.ask()["score"] == first


def test_a_half_life_counts_from_the_change_and_removing_it_restores_nothing():
    loop = Loop()
    loop.wait(1000)
    loop.train("a")
    loop.configure(policy={"half_life_seconds": 10})
    loop.wait(10)
    assert loop.train("b")["a"]["theta"][0] == pytest.approx(0.5 / 1.5)
    loop.configure(policy={"half_life_seconds": None})
    loop.wait(1000)
    assert loop.train("b")["a"]["theta"][0] == pytest.approx(0.5 / 1.5)


def test_an_open_impression_keeps_its_position_weight():
    loop = Loop()
    earlier = loop.ask(candidates=["a"])
    loop.configure(policy={"position_weights": [0.5]})
    loop.reward(earlier)
    arms = loop.train("b")
    assert (arms["a"]["theta"][0], arms["b"]["theta"][0]) == pytest.approx((1 / 2, 0.5 / 1.25))


def test_an_open_impression_keeps_its_silence_rule():
    loop = Loop()
    loop.ask(candidates=["a"])
    loop.configure(rewards={"silence": "ignore"})
    loop.ask(candidates=["b"])
    assert [arm["impressions"] for arm in loop.wait(700).values()] == [1, 0]


def test_a_shorter_window_cuts_no_open_impression_short():
    loop = Loop(journal={"partitions": 1})
    earlier = loop.ask(candidates=["a"])
    loop.configure(rewards={"window_seconds": 10})
    loop.ask(candidates=["b"])
    loop.wait(590)
    loop.reward(earlier)
    assert loop.learn()["a"]["clicks"] == 1
    loop.wait(100)
    later = loop.ask(candidates=["b"])
    loop.wait(12)
    loop.reward(later)
    assert loop.learn()["b"]["clicks"] == 0


def test_a_lower_cap_closes_the_oldest_open_events_and_keeps_their_impressions():
    loop = Loop(journal={"partitions": 1})
    oldest, *_ = [loop.ask(candidates=["a"]) for _ in range(5)]
    loop.configure(journal={"max_open_events": 2})
    loop.ask(candidates=["a"])
    loop.reward(oldest)
    assert (loop.learn()["a"]["impressions"], loop.arms()["a"]["clicks"], loop.outcomes["capped"]) == (6, 0, 4)


def test_the_largest_and_the_default_reward_apply_to_rewards_read_from_then_on():
    loop = Loop(rewards={"max": 5})
    loop.train("a", 4)
    answer = loop.ask(candidates=["b"])
    assert loop.rewards([{"event_id": answer["event_id"]}])
    loop.configure(rewards={"max": 1, "default": 1})
    assert loop.reward(answer, 4).code == "out_of_range"
    loop.rewards([{"event_id": answer["event_id"]}])
    assert [arm["theta"][0] for arm in loop.learn().values()] == pytest.approx([2, 0.5])


def test_new_fields_refuse_the_old_shape_and_still_reward_open_impressions():
    loop = Loop()
    answer = loop.ask(candidates=["a"])
    loop.configure(fields={"reward": "clicked"})
    assert loop.reward(answer)
    loop.rewards([{"event_id": answer["event_id"], "clicked": True}])
    assert loop.learn()["a"]["clicks"] == 1


def test_an_arm_that_leaves_the_settings_keeps_its_learning_and_the_arms_topic_wins():
    loop = Loop()
    loop.train("a")
    loop.edit({"arm": "b"})
    loop.submit(Starting(["c"]))
    assert {slot["arm"] for slot in loop.ask(count=3)["ranking"]} == {"b", "c"}
    assert loop.ask(candidates=["a"])["score"] == pytest.approx(1.2071, abs=1e-4)


def test_refusing_unknown_arms_covers_those_that_were_only_ever_candidates():
    loop = Loop()
    loop.train("c")
    loop.configure(unknown_arms="refuse")
    assert "error" in loop.ask(candidates=["c"])
    assert loop.learn()["c"]["clicks"] == 1


def test_replicas_with_old_and_new_settings_side_by_side_learn_exactly_the_journal():
    old = {
        "policy": {"alpha": 1, "epsilon": 0, "position_weights": []},
        "rewards": {"window_seconds": 20, "silence": "no_click"},
        "journal": {"max_open_events": None},
    }
    new = {
        "policy": {"alpha": 0.1, "epsilon": 0.3, "position_weights": [1, 0.4]},
        "rewards": {"window_seconds": 3, "silence": "ignore"},
        "journal": {"max_open_events": 150},
    }
    draw, loop, answers = np.random.default_rng(3), Loop(), []
    for _ in range(60):
        loop.configure(**[old, new][draw.integers(2)])
        answers += loop.contexts([loop.context(x, count=2) for x in draw.random((10, 6)).tolist()])
        for answer in draw.choice(answers[-60:], 8):
            loop.reward(answer, draw.choice([1, 0, -1]).item(), arm=answer["arm"])
        loop.wait(1)
        if draw.random() < 0.2:
            loop.restart()
    assert differences(loop.arms(), loop.recomputed()) == []


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"features": {"dimension": 7}}, "features"),
        ({"features": {"named": {"member": {"type": "boolean"}}}}, "features"),
        ({"journal": {"partitions": 4}}, "journal.partitions"),
    ],
)
def test_a_change_that_cannot_be_safe_is_refused(change, key):
    with pytest.raises(Misuse, match=f"^{key}: "):
        check_agreement(Settings(**{"journal": {"partitions": 3}, **change}), Loop().model)


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    """Stopped, after one click."""
    with closing(Operated(broker, tmp_path_factory.mktemp("changing"))) as service:
        replica = service.start()
        service.train("a")
        assert replica.stop() == 0
        yield service


def test_another_arms_topic_is_refused_at_start(service):
    refused = service.run("serve", topics={"arms": f"{service.name}.other"})
    assert (refused.returncode, "topics.arms: " in refused.stderr) == (2, True)


def test_another_name_does_not_see_the_model(service):
    refused = service.run("model", "show", name=f"{service.name}-other")
    assert (refused.returncode, "there is no model yet" in refused.stderr) == (1, True)


def test_existing_topics_are_never_altered_and_a_window_that_outgrows_the_journal_is_refused(service):
    def changed(**settings):
        return Cluster(load_settings(service.config(**settings)))

    prepare(cluster := changed(topics={"partitions": 5, "replication_factor": 3}, journal={"retention_days": 1}))
    assert cluster.partitions(service.topic("contexts")) == [0, 1]
    (warning,) = problems(cluster, create=False)
    assert (warning.is_fatal, "--add-config retention.ms=86400000" in warning.message) == (False, True)
    with pytest.raises(Failure, match="recovery needs three windows"):
        prepare(changed(rewards={"window_seconds": 3 * 86_400}, journal={"retention_days": 9}))


def test_a_replica_with_other_topics_snapshots_and_connection_settings_goes_on_with_the_model(service, broker):
    renamed = {
        role: f"{service.name}.new-{role}" for role in ("contexts", "rewards", "recommendations", "dead_letters")
    }
    changes = {
        "topics": {**renamed, "partitions": 1, "replies": [service.topic("recommendations")]},
        "snapshots": {"interval_seconds": 0.2, "keep": 1, "keep_hourly": 0},
        "kafka": {"bootstrap.servers": broker, "compression.type": "lz4"},
        "log": {"level": "debug"},
        "http": {"host": "localhost", "port": 0},
    }
    with closing(Operated(broker, service.folder, name=service.name, **changes)) as changed:
        changed.start()
        model = changed.train("a")
        assert model["arms"]["a"]["theta"][0] == pytest.approx(2 / 3)
        until(lambda: [each.version >= model["version"] for each in changed.snapshots()] == [True])
