import numpy as np
import pytest

from linucb.bandit.modelfile import ModelFile
from linucb.loop.model import Model
from linucb.loop.relearning import Period, Relearning
from tests.support.memory import Loop
from tests.support.oracle import PlainLinUCB, differences


def copy_of(loop):
    return Model.from_file(ModelFile.from_bytes(loop.snapshot()))


def rebuild(loop, base, *periods):
    relearning = Relearning(base, loop.model, periods)
    for partition, records in enumerate(loop.journal):
        relearning.fold(partition, records[relearning.next_offset(partition) :])
    loop.replace(ModelFile(relearning.model.arms, loop.rules.policy).to_bytes())
    return relearning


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
