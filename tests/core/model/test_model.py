"""The fold over updates: what it skips, its floors, and its limit on arms."""

from types import SimpleNamespace

import numpy as np
import pytest

from linucb.bandit.model.retired import MAX_RETIRED, RetiredIds
from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS
from linucb.core.join.writer import next_update
from linucb.core.journal import records as journal
from linucb.core.model import updates
from linucb.core.model.model import Model
from linucb.kafka.bootstrap import arms_removed_by, declare_arms
from linucb.settings.loading import load_settings
from tests.support.deployment import toml
from tests.support.memory import Loop, tangled
from tests.support.oracle import differences


def drafted(loop):
    loop.fold()
    return next_update(loop.model, loop.writers, loop.now_ms)[0]


def retire_and_revive(loop):
    loop.edit((b"a", None))
    loop.edit({"arm": "a"})


def roll_back(loop):
    loop.replace(Loop(features=loop.rules.features.declared()).snapshot())


def jump_gaps(loop):
    """As if the journal had expired up to where the model stands."""
    for partition, start in enumerate(loop.model.state.positions):
        loop.submit(updates.Gap(updates.PositionRange(partition, start, start, journal.offset_of(start))))


def evict(loop):
    loop.model.state.arm_limit = 2
    loop.submit(updates.Starting([]))
    loop.learn()
    loop.contexts([loop.context([0] * loop.rules.features.width, candidates=[n]) for n in range(4)])
    loop.learn()


def test_a_repeated_or_overtaken_update_is_skipped():
    loop = Loop(arms=["a"])
    loop.ask(event_id=1)
    first = drafted(loop)
    loop.reward({"event_id": 1})
    longer = drafted(loop)
    assert [loop.submit(update) for update in (first, first, longer)] == [True, False, False]
    assert differences(loop.learn(), loop.recomputed()) == []


@pytest.mark.parametrize("drop", [retire_and_revive, roll_back])
def test_an_update_written_before_sums_were_dropped_is_skipped(drop):
    loop = Loop(arms=["a"])
    answer = loop.ask()
    loop.learn()
    loop.reward(answer, -1)
    stale = drafted(loop)
    drop(loop)
    assert not loop.submit(stale)
    assert loop.learn()["a"]["impressions"] == 0


@pytest.mark.parametrize("reward", [-1, 1])
@pytest.mark.parametrize("drop", [retire_and_revive, roll_back, evict])
def test_a_correction_to_a_dropped_impression_is_left_out(drop, reward):
    loop = Loop()
    answer = loop.ask([0, 5, 0, 0, 0, 0], candidates=["a"])
    loop.learn()
    drop(loop)
    loop.train("a")
    loop.restart()
    loop.reward(answer, reward)
    arm = loop.learn()["a"]
    assert (arm["impressions"], arm["clicks"], arm["theta"]) == (1, 1, pytest.approx([0.5, 0, 0, 0, 0, 0]))


def test_a_gap_keeps_the_sums_and_ends_corrections_from_before_it():
    loop = Loop(arms=["a"], journal={"partitions": 1})
    answer = loop.ask()
    loop.learn()
    for _ in range(2):
        jump_gaps(loop)
    loop.reward(answer, -1)
    assert (loop.learn()["a"]["impressions"], loop.model.state.gaps) == (1, 1)


@pytest.mark.parametrize("drop", [retire_and_revive, roll_back, jump_gaps, evict])
@pytest.mark.parametrize("seed", range(3))
def test_no_count_or_variance_goes_negative_whenever_sums_are_dropped(drop, seed):
    def between(loop, draw):
        if draw.random() < 0.1:
            drop(loop)
        if draw.random() < 0.1:
            loop.restart()
        sums = loop.model.arms.sums
        assert (sums.totals[:, IMPRESSIONS] >= sums.totals[:, CLICKS]).all()
        assert min(sums.totals.min(), sums.c.min(), np.linalg.eigvalsh(sums.S).min()) > -1e-9

    assert tangled(seed, partitions=2, between=between).model.state.epoch > 2


def test_a_range_of_the_arms_topic_is_taken_once():
    loop = Loop()
    loop.edit((b"a", None), {"arm": "a"})
    loop.train("a")
    assert not loop.submit(updates.FORMAT.decode(loop.updates[2]))
    assert loop.arms()["a"]["clicks"] == 1


def test_past_the_limit_the_longest_unused_go_and_the_catalogue_stays():
    loop = Loop(arm_limit=10)
    for arm in [*range(10), 0, 10]:
        loop.train(arm)
    assert list(loop.arms()) == ["a", "b", "0", *map(str, range(3, 11))]


def test_replicas_drop_the_same_arms_whichever_snapshot_they_start_from():
    loop, draw, replicas = Loop(arm_limit=10), np.random.default_rng(1), []
    for _ in range(25):
        loop.contexts([loop.context(candidates=[arm]) for arm in draw.integers(40, size=4).tolist()])
        loop.edit((b"%d" % draw.integers(40), None))
        loop.learn()
        replicas.append(loop.restored())
    for replica in [Model.begin(updates.FORMAT.decode(loop.updates[0])), *replicas]:
        for version in range(replica.version + 1, len(loop.updates)):
            replica.apply(version, updates.FORMAT.decode(loop.updates[version]), None)
        assert replica.to_file(loop.rules.policy).to_bytes() == loop.snapshot()
    assert len(loop.arms()) <= 12


@pytest.mark.parametrize(("arms", "partitions"), [(900, 1), (900, 12), (3, 3)])
def test_a_backlog_too_large_for_one_update_is_cut_and_learned_whole(arms, partitions):
    width = 128 if arms > 3 else 400
    loop, draw = Loop(features={"dimension": width}, journal={"partitions": partitions}), np.random.default_rng(0)
    X = (draw.normal(size=(1500, width)) / 20).tolist()
    answers = loop.contexts([loop.context(x, candidates=[number % arms]) for number, x in enumerate(X)])
    loop.rewards([{**answer, "reward": 1} for answer in answers[::3]])
    while loop.fold() or (written := next_update(loop.model, loop.writers, loop.now_ms)):
        assert loop.submit(written[0])
        loop.take_over()
    sums = loop.model.arms.sums
    np.testing.assert_allclose(sums.S.sum(axis=0), np.transpose(X) @ X, atol=1e-9)
    np.testing.assert_allclose(sums.c.sum(axis=0), np.sum(X[::3], axis=0), atol=1e-9)
    assert sum(isinstance(updates.FORMAT.decode(value), updates.Update) for value in loop.updates) > 1


def test_a_retired_arm_stays_retired_when_it_loses_its_row_until_it_is_added_again():
    loop = Loop(arm_limit=10)
    loop.edit((b"a", None))
    for arm in range(40):
        loop.train(arm)
    loop.restart()
    assert "a" not in loop.arms()
    assert loop.ask(candidates=["a"])["error"]["code"] == "no_arms"

    declare_arms(loop.rules, SimpleNamespace(model=loop.model, append_and_wait=loop.submit))
    assert [slot["arm"] for slot in loop.ask(count=2)["ranking"]] == ["b"]
    loop.edit({"arm": "a"})
    assert loop.ask(candidates=["a"])["arm"] == "a"


def test_only_the_latest_retired_ids_are_remembered():
    retired = RetiredIds().including(np.arange(MAX_RETIRED + 1, dtype=np.uint64))
    assert retired.contains(np.array([0, 1, MAX_RETIRED], np.uint64)).tolist() == [False, True, True]


@pytest.mark.parametrize(("given", "removed"), [({}, []), ({"arms": ["b"]}, ["a"]), ({"arms": []}, ["a", "b"])])
def test_only_an_arms_setting_that_is_given_removes_arms(given, removed, tmp_path):
    (config := tmp_path / "linucb.toml").write_text(toml(given))
    loop, settings = Loop(), load_settings(config)
    assert arms_removed_by(settings, loop.model) == removed
    declare_arms(settings, SimpleNamespace(model=loop.model, append_and_wait=loop.submit))
    assert [arm for arm, shown in loop.arms().items() if shown["status"] != "active"] == removed


def test_a_new_topic_that_two_replicas_notice_is_taken_once():
    loop = Loop()
    loop.train("a")
    record = updates.NewTopic("journal", "new", loop.model.state.epoch)
    assert [loop.submit(record), loop.submit(record), loop.model.state.gaps] == [True, False, 1]
