"""What rewards teach, through the whole loop."""

import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linucb.core.join.join import Join
from linucb.core.journal.records import FORMAT, Flag
from tests.support.memory import Loop
from tests.support.oracle import PlainLinUCB, differences, effective_reward


def counts(arm):
    return arm["impressions"], arm["clicks"]


def test_a_late_reward_and_one_for_an_unknown_id_are_unmatched():
    loop = Loop(arms=["a"])
    answer = loop.ask()
    loop.wait(700)
    loop.reward(answer)
    loop.reward({"event_id": "unknown"})
    assert counts(loop.wait(700)["a"]) == (1, 0)
    assert (loop.pending, loop.outcomes) == (0, {"unmatched": 2})


def test_a_reward_counts_up_to_a_window_before_or_after_its_context():
    loop = Loop(arms=["a"])
    loop.reward({"event_id": "early"})
    answer = loop.ask()
    loop.wait(600)
    loop.reward(answer)
    loop.ask(event_id="early")
    assert counts(loop.learn()["a"]) == (2, 2)


def test_the_slots_of_a_ranking_take_their_own_rewards_in_every_order():
    for order in permutations([("a", 1), ("b", 3), ("a", 0), ("z", 1)]):
        loop = Loop(rewards={"max": 3})
        answer = loop.ask(count=2)
        for arm, reward in order:
            loop.reward(answer, reward, arm=arm)
            arms = loop.learn()
        assert (arms["a"]["theta"][0], arms["b"]["theta"][0]) == pytest.approx((0.5, 1.5))
        assert loop.outcomes["wrong_arm"] == 1


@pytest.mark.parametrize("count", [1, 2])
def test_after_a_fallback_no_click_teaches_anything_in_any_order(count):
    for order in permutations(["context", "fallback", "click"]):
        loop = Loop(arms=["a", "b"][:count])
        for step in order:
            if step == "context":
                loop.ask(event_id="e", count=count)
            else:
                loop.reward(
                    {"event_id": "e"}, **{"reward": -1, "fallback": True} if step == "fallback" else {"arm": "a"}
                )
            loop.learn()
        loop.take_over()
        assert {counts(arm) for arm in loop.learn().values()} == {(0, 0)}, order
        assert loop.outcomes["cancelled"] == 1


@pytest.mark.parametrize(("reward", "fallback"), [(1, True), (-1, "an application's own field")])
def test_fallback_means_nothing_unless_it_is_true_on_a_minus_one(reward, fallback):
    loop = Loop(arms=["a"])
    answer = loop.ask()
    loop.reward(answer, reward, fallback=fallback)
    loop.reward(answer)
    assert counts(loop.learn()["a"]) == (1, 1)


def test_a_batch_that_ends_with_a_fallback_has_the_last_byte_by_which_release_0_1_0_knows_rewards():
    loop = Loop(journal={"partitions": 1})
    events = [b'{"event_id": "c", "reward": 1}', b'{"event_id": "f", "reward": -1, "fallback": true}']
    (record,), _ = loop.forward(events, np.full(2, loop.now_ms))
    assert FORMAT.decode(record.value).rows[-1] == Flag.REWARD


def test_without_an_arm_only_minus_one_applies_to_a_ranking():
    loop = Loop()
    answer = loop.ask(count=2)
    loop.reward(answer)
    assert list(map(counts, loop.learn().values())) == [(1, 0), (1, 0)]
    loop.reward(answer, -1)
    assert list(map(counts, loop.learn().values())) == [(0, 0), (0, 0)]
    assert loop.outcomes == {"wrong_arm": 1, "cancelled": 1}


@pytest.mark.parametrize("event_id", range(4))
def test_a_reward_after_retirement_teaches_nothing(event_id):
    loop = Loop()
    answer = loop.ask(candidates=["a", 7], event_id=event_id)
    loop.learn()
    loop.edit({"arm": answer["arm"], "status": "retired"})
    loop.reward(answer)
    arm = loop.learn()[answer["arm"]]
    assert (arm["status"], counts(arm), arm["theta"]) == ("retired", (0, 0), [0] * 6)


def test_a_repeated_context_is_learned_once_or_if_answered_otherwise_not_at_all():
    loop = Loop()
    for event_id, arms in {"same": "aa", "void": "ab"}.items():
        for arm in arms:
            loop.reward(loop.ask(event_id=event_id, candidates=[arm]))
            loop.learn()
    assert list(map(counts, loop.arms().values())) == [(1, 1), (0, 0)]
    assert loop.outcomes == {"credited": 2, "repeat": 1, "context_same": 1, "context_void": 1, "reward_void": 1}


def test_a_frozen_replicas_answer_is_refused_and_not_learned():
    loop = Loop(arms=["a"], contexts={"max_age_seconds": 600})
    late, in_time = (loop.contexts([loop.context()], frozen_ms=ms)[0] for ms in (600_001, 600_000))
    assert (late["error"]["code"], in_time["arm"]) == ("expired", "a")
    assert counts(loop.learn()["a"]) == (1, 0)


@settings(max_examples=60)
@given(st.lists(st.sampled_from([1, 0, -1, 0.25, 2]), max_size=4), st.sampled_from(["no_click", "ignore"]), st.data())
def test_the_order_and_repetition_of_rewards_never_matter(rewards, silence, data):
    loop, plain = Loop(arms=["a"], rewards={"max": 2, "silence": silence}), PlainLinUCB(6)
    x = [0.3, 1, 0, 0, 0, -2]
    for step in data.draw(st.permutations([*rewards, *rewards[:2], "ask", "learn", "learn"])):
        if step == "ask":
            loop.ask(x, event_id="e")
        elif step == "learn":
            loop.learn()
        else:
            loop.reward({"event_id": "e"}, step)
    if effective_reward(rewards) != -1 and (rewards or silence == "no_click"):
        plain.learn("a", x, effective_reward(rewards) or 0)
    assert differences(loop.learn(), plain) == []


@pytest.mark.parametrize("undoing", ["cancelled", "void", "void after a click"])
def test_a_correction_undoes_its_impression_under_forgetting_and_position_weights(undoing):
    def sums(with_mistake):
        loop = Loop(policy={"half_life_seconds": 60, "position_weights": [1, 0.4], "no_click_value": -2})
        loop.train("a")
        loop.train("b", 0)
        loop.wait(20)
        mistake = with_mistake and loop.ask([3, 1, 4, 1, 5, 9], event_id="mistake", count=2)
        loop.train("b")
        loop.wait(70)
        loop.configure(policy={"position_weights": [0.9]})
        if mistake and "click" in undoing:
            loop.reward(mistake, arm="b")
        loop.train("a", 0)
        loop.restart()
        loop.wait(45)
        if mistake and undoing == "cancelled":
            loop.reward(mistake, -1)
        elif mistake:
            loop.ask(event_id="mistake", candidates=["a"])
        loop.train("a")
        return loop.model.arms.sums[:2].packed()

    np.testing.assert_allclose(sums(with_mistake=True), sums(with_mistake=False), rtol=0, atol=1e-13)


def test_a_late_click_weighs_what_its_impression_does_by_now():
    loop = Loop(policy={"half_life_seconds": 64, "position_weights": [1, 0.5]})
    answer = loop.ask(count=2)
    loop.wait(128)
    loop.train("other")
    loop.reward(answer, arm=answer["ranking"][1]["arm"])
    weight, x = 0.25, 0.5
    assert loop.learn()[answer["ranking"][1]["arm"]]["theta"][0] == pytest.approx(weight * x / (1 + weight * x * x))


def test_a_click_on_a_wholly_forgotten_impression_is_still_counted():
    loop = Loop(arms=["a"], policy={"half_life_seconds": 0.1})
    answer = loop.ask()
    loop.wait(500)
    loop.ask()
    loop.reward(answer)
    loop.train("other")
    for _ in range(9):
        loop.ask()
    assert loop.learn()["a"]["clicks"] == 1


@pytest.mark.parametrize("click_first", [False, True])
def test_a_reward_is_used_once_when_its_id_is_used_again(click_first):
    loop, ids = Loop(journal={"partitions": 1}), range(100)
    clicks = [{"event_id": each, "reward": 1} for each in ids]
    if click_first:
        loop.rewards(clicks)
    loop.contexts([loop.context(event_id=each, candidates=["a"]) for each in ids])
    loop.wait(500)
    loop.rewards(clicks)
    loop.wait(200)
    loop.contexts([loop.context(event_id=each, candidates=["b"]) for each in ids])
    loop.wait(550)
    loop.restart()
    loop.reward({"event_id": 0})
    arms = loop.learn()
    assert [(arms[arm]["impressions"], arms[arm]["clicks"]) for arm in "ab"] == [(100, 100), (100, 1)]


def test_a_flood_of_unmatched_rewards_closes_no_impression_and_holds_no_features():
    loop = Loop(features={"dimension": 128}, journal={"partitions": 1, "max_open_events": 100_000})
    answers = loop.contexts([loop.context([1] * 128) for _ in range(1000)])
    loop.learn()
    for start in range(0, 200_000, 20_000):
        loop.rewards([{"event_id": f"old-{start + each}", "reward": 1} for each in range(20_000)])
    tracemalloc.start()
    loop.learn()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    loop.rewards([{"event_id": answer["event_id"], "reward": 1} for answer in answers])
    loop.learn()
    assert (loop.outcomes["credited"], "capped" in loop.outcomes) == (1000, False)
    assert held < 10_000_000


def test_an_open_ranking_holds_its_features_once():
    arms, policy = list("abcdef"), {"position_weights": [1, 0.5]}
    loop = Loop(arms=arms, features={"dimension": 64}, journal={"partitions": 1}, policy=policy)
    loop.contexts([loop.context([number / 4096] * 64, count=5) for number in range(4096)])
    tracemalloc.start()
    (join := Join(64, 0)).fold(loop.journal[0])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert join.pending == 5 * 4096 and held / 4096 < 8 * 64 + 5 * 64


def test_the_default_cap_holds_a_day_of_100_rankings_a_second():
    rules = Loop(features={"dimension": 32}, rewards={"window_seconds": 86_400}).rules
    assert rules.cap * rules.journal.partitions > 100 * 5 * 86_400
