import numpy as np
import pytest

from linucb.bandit.model.file import ModelFile
from linucb.core.history.period import Period
from linucb.core.history.rebuild import Rebuild
from linucb.core.history.rollback import Rollback
from linucb.core.journal.records import offset_of
from linucb.core.model import updates
from linucb.core.model.model import Model
from tests.support.memory import Loop
from tests.support.oracle import PlainLinUCB, differences


def copy_of(loop):
    return Model.from_file(ModelFile.from_bytes(loop.snapshot()))


def rewind(loop, model):
    loop.snapshots[name := f"import-{len(loop.snapshots)}"] = model.to_file(loop.rules.policy)
    assert loop.submit(updates.Rewind(name, False))
    assert all(writer.is_outdated(loop.model) for writer in loop.writers.values())
    loop.restart()


def rebuild(loop, base, *periods, while_waiting=lambda: None):
    relearning = Rebuild(base, loop.model, periods)
    for partition, records in enumerate(loop.journal):
        relearning.fold(partition, records[relearning.next_offset(partition) :])
    while_waiting()
    rewind(loop, relearning.model)
    return relearning


def roll_back(loop, earlier):
    rollback = Rollback(earlier, loop.model)
    for partition, records in enumerate(loop.journal):
        end = offset_of(loop.model.state.positions[partition])
        rollback.settle(partition, records[earlier.state.recovery_offsets[partition] : end])
    rewind(loop, rollback.model)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("kept", "undone"), [(8, 8), (8, 9), (8, 11), (3, 25)])
def test_a_rollback_equals_plain_linucb_on_all_but_the_contexts_in_between(kept, undone, seed):
    """Rewards come up to three rounds late, so they cross the version, the rollback, or both."""
    draw, loop, plain = np.random.default_rng(seed), Loop(rewards={"window_seconds": 5}), PlainLinUCB(6)
    late = [[] for _ in range(40)]
    for second in range(40):
        if second == kept:
            earlier = copy_of(loop)
        if second == undone:
            roll_back(loop, earlier)
        contexts = [loop.context(x) for x in draw.random((20 * (second < 28), 6)).tolist()]
        for context, answer in zip(contexts, loop.contexts(contexts) if contexts else [], strict=True):
            if reward := draw.choice([0, 0, 1, -1]).item():
                late[second + draw.integers(4)].append({"event_id": answer["event_id"], "reward": reward})
            if not kept <= second < undone and reward != -1:
                plain.learn(answer["arm"], context["features"], reward)
        loop.rewards(late[second])
        loop.wait(1)
    assert differences(loop.arms(), plain) == []
    assert loop.model.state.holes == []


def test_a_rebuild_loses_neither_open_clicks_nor_the_contexts_answered_while_it_writes():
    loop = Loop()
    base, good = copy_of(loop), loop.ask(candidates=["a"])
    loop.wait(1)
    period, bad = Period(loop.now_ms, loop.now_ms + 1000), loop.ask(candidates=["b"])
    loop.wait(1)
    rebuild(loop, base, period, while_waiting=loop.train)
    loop.reward(good), loop.reward(bad)
    assert [(arm["impressions"], arm["clicks"]) for arm in loop.learn().values()] == [(2, 2), (0, 0)]


def test_a_rebuild_after_a_gap_keeps_its_base():
    loop = Loop(journal={"partitions": 1})
    loop.train("a"), loop.train("b")
    base = copy_of(loop)
    position = loop.train("a") and loop.model.state.positions[0]
    assert loop.submit(updates.Gap(updates.PositionRange(0, position, position, offset_of(position))))
    loop.train("a")
    loop.edit({"arm": "b", "status": "retired"}, {"arm": "b"})
    rebuild(loop, base)
    assert [arm["clicks"] for arm in loop.arms().values()] == [3, 0]


@pytest.mark.parametrize("seed", range(5))
def test_a_rebuild_equals_plain_linucb_on_all_but_the_excluded_contexts(seed):
    """Rewards come up to three rounds late, so they cross the snapshot and both ends of each period."""
    draw, loop, plain = np.random.default_rng(seed), Loop(rewards={"window_seconds": 5}), PlainLinUCB(6)
    periods, late = [], [[] for _ in range(24)]
    for second in range(24):
        if second == 8:
            base = copy_of(loop)
        if is_bad := second in (10, 11, 15):
            periods.append(Period(loop.now_ms, loop.now_ms + 1000))
        contexts = [loop.context(x) for x in draw.random((20 * (second < 20), 6)).tolist()]
        for context, answer in zip(contexts, loop.contexts(contexts) if contexts else [], strict=True):
            if reward := draw.choice([0, 0, 1, -1]).item():
                late[second + draw.integers(4)].append({"event_id": answer["event_id"], "reward": reward})
            if not is_bad and reward != -1:
                plain.learn(answer["arm"], context["features"], reward)
        loop.rewards(late[second])
        loop.wait(1)

    assert differences(loop.arms(), plain)
    assert rebuild(loop, base, *periods).left_out == 60
    assert differences(loop.arms(), plain) == []


def test_a_rebuild_brings_back_nothing_that_a_retirement_dropped():
    loop = Loop()
    loop.train("a"), loop.train("b")
    loop.edit({"arm": "c", "status": "retired"})
    base = copy_of(loop)
    loop.train("a")
    loop.edit({"arm": "a", "status": "retired"}, {"arm": "b", "status": "retired"})
    loop.edit({"arm": "a"}, {"arm": "c"})
    loop.train("a"), loop.train("c"), loop.train("new")

    assert rebuild(loop, base).undone == []
    assert {arm: shown["clicks"] for arm, shown in loop.arms().items()} == {"a": 1, "b": 0, "c": 1, "new": 1}


def test_a_rebuild_keeps_a_rollback_from_before_its_base_and_names_a_later_one():
    loop = Loop()
    blank, earliest = loop.snapshot(), copy_of(loop)
    loop.train("a")
    loop.replace(blank)
    rolled_back, base = loop.model.version, copy_of(loop)
    loop.train("a")

    assert (rebuild(loop, base).undone, loop.arms()["a"]["clicks"]) == ([], 1)
    assert (rebuild(loop, earliest).undone[0], loop.arms()["a"]["clicks"]) == (rolled_back, 2)


def test_a_rebuild_forgets_at_the_rate_of_the_model_that_it_replaces():
    loop = Loop(policy={"half_life_seconds": 10})
    loop.train("a")
    base = copy_of(loop)
    for arm in "abab":
        loop.wait(7)
        before = loop.train(arm)
    rebuild(loop, base)
    assert [loop.arms()[arm]["theta"] for arm in "ab"] == [pytest.approx(before[arm]["theta"]) for arm in "ab"]
