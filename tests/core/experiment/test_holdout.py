"""Who is in which group, and what each group is shown."""

import numpy as np
import pytest

from linucb.core.history.impression_log import ImpressionLog
from linucb.core.history.period import Period
from linucb.core.model import updates
from tests.support.memory import Loop
from tests.support.oracle import differences

USERS = [f"user-{number}" for number in range(4000)]


def held_out(share, **experiment):
    loop = Loop(experiment={"holdout": share, **experiment})
    answers = loop.contexts([loop.context(user_id=user, baseline="page") for user in USERS])
    assert all((answer["group"] == "holdout") == (answer["arm"] == "page") for answer in answers)
    return {user for user, answer in zip(USERS, answers, strict=True) if answer["group"] == "holdout"}


def arms_of(answer):
    return [slot["arm"] for slot in answer["ranking"]]


def test_a_lower_share_only_moves_users_to_the_bandit():
    everyone, half, tenth, nobody = map(held_out, (1, 0.5, 0.1, 0))
    assert set(USERS) == everyone > half > tenth > nobody == set()
    assert (len(half), len(tenth)) == (pytest.approx(2000, abs=120), pytest.approx(400, abs=70))
    assert held_out(0.1) == tenth


def test_another_seed_draws_independent_groups():
    assert len(held_out(0.5) & held_out(0.5, seed=1)) == pytest.approx(1000, abs=110)


def test_a_number_and_its_text_are_one_user():
    loop = Loop(experiment={"holdout": 0.5})
    numbers, texts = ([loop.ask(user_id=kind(n), baseline="a")["group"] for n in range(30)] for kind in (int, str))
    assert numbers == texts


def test_the_holdout_gets_the_page_as_it_would_have_been():
    loop = Loop(experiment={"holdout": 1}, policy={"epsilon": 1})
    loop.edit({"arm": "a", "status": "paused"})
    answer = loop.ask(user_id="u", baseline=["x", "a", "a", 7, "b", "c"], exclude=["x"], candidates=["c"], count=3)
    assert (arms_of(answer), answer["group"], "random" in answer) == (["a", "7", "b"], "holdout", False)
    assert [slot["probability"] for slot in answer["ranking"]] == [1, 1, 1]
    assert arms_of(loop.ask(user_id="u", baseline=["b"], count=3)) == ["b"]


def test_a_shadow_run_warms_the_model_even_without_a_catalogue():
    loop = Loop(arms=[], experiment={"holdout": 1})
    for arm, reward in [("new", 1), ("new", 0), ("other", 0)]:
        loop.reward(loop.ask(user_id="u", baseline=arm), reward)
    arms = loop.learn()
    assert (arms["new"]["impressions"], arms["new"]["clicks"], differences(arms, loop.recomputed())) == (2, 1, [])
    assert loop.ask(user_id="u", baseline="new")["score"] == loop.ask(candidates=["new"])["score"]


def test_a_baseline_arm_is_learned_with_its_own_features_or_else_the_contexts():
    loop = Loop(features={"dimension": 2}, experiment={"holdout": 1})
    candidates = [{"arm": "a", "features": [1, 0]}, {"arm": "b", "features": [0, 1]}]
    contexts = [
        loop.context([1, 1]),
        loop.context([2, 3], user_id="u", baseline=["b", "c"], count=2, candidates=candidates),
        loop.context(None, user_id="u", baseline=["d"], candidates=candidates),
        loop.context([4, 4], candidates=["z"]),
    ]
    loop.contexts(contexts)
    log = ImpressionLog(2, Period(), 600_000, with_open=True)
    rows = [row for records in loop.journal if records for part in log.impressions([records]) for row in part]
    assert [(row.arm, row.features, row.group, row.eligible) for row in sorted(rows, key=lambda r: r.event_id)][1:] == [
        ("b", [0, 1], "holdout", 0),
        ("c", [2, 3], "holdout", 0),
        ("d", [0, 0], "holdout", 0),
        ("z", [4, 4], None, 1),
    ]


@pytest.mark.parametrize(
    "fields",
    [{}, {"user_id": "u"}, {"baseline": "x"}, {"user_id": "u", "baseline": []}, {"user_id": "u", "baseline": "gone"}],
)
def test_a_context_without_a_user_or_a_page_is_the_bandits(fields):
    answer = Loop(experiment={"holdout": 1}).ask(exclude=["gone"], **fields)
    assert answer["arm"] in "ab" and "group" not in answer


@pytest.mark.parametrize("candidates", [[], ["unlisted"]])
def test_a_context_that_the_bandit_cannot_answer_gets_its_baseline_and_stays_in_its_group(candidates):
    loop = Loop(experiment={"holdout": 0}, unknown_arms="refuse")
    answer = loop.ask(user_id="u", baseline="page", candidates=candidates)
    assert (answer["arm"], answer["group"]) == ("page", "bandit")
    assert "error" in loop.ask(baseline="page", candidates=candidates)


@pytest.mark.parametrize("share", [0, 1])
@pytest.mark.parametrize("fields", [{"user_id": 10**300}, {"baseline": [10**300]}, {"features": [1]}])
def test_both_groups_refuse_the_same_contexts(share, fields):
    loop = Loop(experiment={"holdout": share})
    good = loop.context(user_id="u", baseline="a")
    bad = str({**good, "event_id": "bad", **fields}).replace("'", '"').encode()
    refused, answered = loop.contexts([bad, good])
    assert next(iter(fields)) in refused["error"]["message"] and "group" in answered


def test_without_an_experiment_the_fields_change_nothing_and_nothing_is_counted():
    loop = Loop()
    answer = loop.ask(user_id="u", baseline="page")
    loop.learn()
    assert answer["arm"] in "ab" and "group" not in answer
    assert not updates.FORMAT.decode(loop.updates[-1]).experiment


def test_the_user_id_is_stored_nowhere():
    loop = Loop(experiment={"holdout": 0.5})
    loop.contexts([loop.context(np.ones(6).tolist(), user_id=user, baseline="a") for user in USERS[:50]])
    loop.learn()
    stored = [*(record.value for records in loop.journal for record in records), *loop.updates, loop.snapshot()]
    assert not any(b"user-" in value for value in stored)
