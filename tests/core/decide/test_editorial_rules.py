"""The editors' rules, from the arms topic and the settings to the answer."""

import pytest

from tests.support.memory import START_MS, Loop

SECTIONS = {"s1": "sport", "s2": "sport", "s3": "sport", "a1": "arts", "a2": "arts", "n1": "news"}


@pytest.fixture
def loop():
    named = {"section": {"type": "category", "values": ["sport", "arts"]}}
    loop = Loop(arms=[], arm_features={"named": named}, ranking={"at_most": {"section": 1}}, policy={"epsilon": 0.5})
    assert not loop.edit(*({"arm": arm, "features": {"section": section}} for arm, section in SECTIONS.items()))
    assert not loop.edit({"arm": "s3", "pin": 2}, {"arm": "n1", "ends_at": START_MS})
    return loop


def shown(answer):
    return [slot["arm"] for slot in answer["ranking"]]


@pytest.mark.parametrize("fields", [{}, {"candidates": list(SECTIONS)}])
def test_rules_hold_for_every_answer_and_after_a_restart(loop, fields):
    for _ in range(2):
        answers = loop.contexts([loop.context(count=5, **fields) for _ in range(50)])
        assert {tuple(shown(answer)) for answer in answers} == {("a1", "s3"), ("a2", "s3")}
        assert {tuple(slot["probability"] for slot in answer["ranking"]) for answer in answers} == {(0.5, 1)}
        loop.restart()


def test_a_schedule_is_judged_by_the_contexts_time(loop):
    context = loop.context(where={"section": "news"})
    assert loop.contexts([context], age_ms=1)[0]["arm"] == "n1"
    loop.contexts([context])
    assert [refusal.code for refusal in loop.dead_letters] == ["no_arms"]


def test_an_explanation_names_the_pin_and_a_misspelt_filter_is_refused(loop):
    explained, _ = loop.contexts([loop.context(count=2, explain=True), loop.context(where={"sectoin": "arts"})])
    assert [each["arm"] for each in explained["explanation"]] == shown(explained)
    assert explained["explanation"][1]["rule"] == "pin"
    assert [(refusal.code, "sectoin" in refusal.message) for refusal in loop.dead_letters] == [("invalid_field", True)]
