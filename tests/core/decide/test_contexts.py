"""What a context is answered with, through the whole loop."""

from collections import Counter
from math import sqrt

import pytest

from tests.support.deployment import X
from tests.support.memory import Loop

TRAINED = 0.5 + sqrt(0.5)  # the score of X after one click on it
FOUR = ["a", "b", "c", "d"]


def trained(**settings):
    loop = Loop(**settings)
    loop.train("a")
    return loop


def test_a_clicked_arm_wins_with_the_textbook_score():
    answer = trained().ask()
    assert (answer["arm"], answer["score"], answer["probability"]) == ("a", pytest.approx(TRAINED), 1)


@pytest.mark.parametrize("break_in", [Loop.restart, Loop.take_over])
def test_a_restart_changes_neither_scores_nor_later_learning(break_in):
    broken, unbroken = trained(), trained()
    break_in(broken)
    assert broken.ask() == unbroken.ask()
    assert broken.train("a") == unbroken.train("a")


def test_a_context_of_zeros_ties_trained_and_new_arms_evenly():
    loop = trained()
    answers = loop.contexts([loop.context([0] * 6, candidates=FOUR) for _ in range(400)])
    assert {answer["probability"] for answer in answers} == {0.25}
    assert Counter(answer["arm"] for answer in answers) == pytest.approx(dict.fromkeys(FOUR, 100), abs=30)


@pytest.mark.parametrize("features", [X, [0] * 6])
def test_order_and_repeats_of_candidates_change_nothing(features):
    loop = trained()
    lists = None, ["a", "b"], ["b", "a"], ["b", "b", "a"]
    for event_id in range(10):
        first, *others = [loop.ask(features, event_id=event_id, candidates=each) for each in lists]
        assert others == [first] * 3


@pytest.mark.parametrize("count", [3, 5])
def test_a_ranking_is_best_first_and_ends_when_arms_run_out(count):
    loop = trained()
    loop.train("b", 0)
    ranking = loop.ask(candidates=["b", "c", "a"], count=count)["ranking"]
    assert [slot["arm"] for slot in ranking] == ["a", "c", "b"]
    assert [slot["score"] for slot in ranking] == pytest.approx([TRAINED, 1, sqrt(0.5)])


def test_the_random_share_has_true_probabilities():
    loop = trained(policy={"epsilon": 0.2}, rewards={"silence": "ignore"})
    answers = loop.contexts([loop.context(candidates=FOUR) for _ in range(2000)])
    stated = {(answer["arm"], round(answer["probability"], 9)) for answer in answers}
    assert stated == {("a", 0.85), ("b", 0.05), ("c", 0.05), ("d", 0.05)}
    counts = Counter(answer["arm"] for answer in answers)
    assert counts == pytest.approx({"a": 1700, "b": 100, "c": 100, "d": 100}, abs=45)
    assert all(answer.get("random") for answer in answers if answer["arm"] != "a")


def test_a_burst_gets_the_answer_of_a_context_alone():
    loop = trained(rewards={"silence": "ignore"})
    alone = loop.ask()
    loop.learn()
    burst = loop.contexts([loop.context() for _ in range(500)])
    assert {(answer["arm"], answer["score"]) for answer in burst} == {(alone["arm"], alone["score"])}


@pytest.mark.parametrize("fields", [{"candidates": []}, {"exclude": ["a", "b"]}, {"candidates": [7], "exclude": ["7"]}])
def test_with_no_arm_left_a_context_is_refused_and_the_next_answered(fields):
    loop = Loop()
    refused, answered = loop.contexts([loop.context(**fields), loop.context()])
    assert refused["error"]["code"] == "no_arms"
    assert answered["arm"] in "ab"


def test_paused_arms_are_never_chosen_and_keep_their_learning():
    loop = trained()
    loop.edit({"arm": "a", "status": "paused"}, {"arm": "b", "status": "paused"})
    assert loop.ask()["error"]["code"] == loop.ask(candidates=["a", "b"])["error"]["code"] == "no_arms"
    loop.edit({"arm": "a"})
    assert loop.ask()["score"] == pytest.approx(TRAINED)


def test_a_hybrid_candidate_without_arm_features_is_scored_by_its_own_weights():
    loop = Loop(policy={"model": "hybrid"})
    loop.edit({"arm": "b", "features": [1, 0]}, {"arm": "c", "features": [1, 0]})
    loop.train("b")
    loop.train("a")
    scores = {arm: loop.ask(candidates=[arm])["score"] for arm in ("a", "c", "new")}
    assert scores == pytest.approx({"a": TRAINED, "c": 1 / 3 + sqrt(5 / 3), "new": 1})


def test_unknown_arms_are_added_or_get_their_context_refused():
    assert Loop().train("new")["new"]["clicks"] == 1
    loop = Loop(unknown_arms="refuse")
    refused, answered = loop.contexts([loop.context(candidates=["a", "new"]), loop.context(candidates=["a"])])
    assert (refused["error"]["code"], answered["arm"]) == ("unknown_arm", "a")
    assert "'new'" in refused["error"]["message"]
    assert {arm: shown["impressions"] for arm, shown in loop.learn().items()} == {"a": 1, "b": 0}


def test_a_context_past_its_deadline_or_the_window_is_expired_and_teaches_nothing():
    loop = Loop(arms=["a"])
    assert loop.ask(deadline_ms=loop.now_ms - 1)["error"]["code"] == "expired"
    assert loop.contexts([loop.context()], age_ms=600_001)[0]["error"]["code"] == "expired"
    assert loop.learn()["a"]["impressions"] == 0
    assert loop.ask(deadline_ms=loop.now_ms)["arm"] == loop.contexts([loop.context()], age_ms=600_000)[0]["arm"]


def test_an_explanation_splits_each_score_and_changes_no_choice():
    loop = trained()
    plain, explained = loop.ask(event_id="same"), loop.ask(event_id="same", explain=True)
    assert explained.pop("explanation") == [
        {
            "arm": "a",
            "estimate": pytest.approx(0.5),
            "bonus": pytest.approx(sqrt(0.5)),
            "features": pytest.approx({"x0": 0.5}),
        },
        {"arm": "b", "estimate": 0, "bonus": 1, "features": {}},
    ]
    assert explained == plain


def test_a_candidate_is_scored_and_learned_with_its_own_features():
    loop = Loop()
    answer = loop.ask(candidates=["a", {"arm": "b", "features": [0, 2, 0, 0, 0, 0]}])
    loop.reward(answer)
    assert (answer["arm"], answer["score"]) == ("b", 2)
    assert loop.learn()["b"]["theta"] == pytest.approx([0, 0.4, 0, 0, 0, 0])


def test_a_candidates_named_features_are_laid_over_the_contexts():
    loop = Loop(features={"named": {"member": {"type": "boolean"}, "near": {"type": "boolean"}}})
    loop.reward(loop.ask({"member": True, "near": True}, candidates=[{"arm": "a", "features": {"near": False}}]))
    assert loop.learn()["a"]["theta"] == pytest.approx([0.25, 0.25, -0.25])
