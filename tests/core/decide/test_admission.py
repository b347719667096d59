"""Contexts that are stale, late or too many, with a clock that moves by the work done."""

import numpy as np
import orjson
import pytest

from linucb.core.model.updates import Pause, Resume
from tests.support.memory import Loop, encoded


def impressions(loop):
    return sum(arm["impressions"] for arm in loop.learn().values())


def test_a_stale_context_is_answered_and_teaches_nothing_even_if_clicked():
    loop = Loop()
    (stale,), (fresh,) = loop.contexts([loop.context()], age_ms=30_001), loop.contexts([loop.context()], age_ms=30_000)
    loop.reward(stale)
    assert "arm" in stale and "arm" in fresh
    assert (impressions(loop), loop.model.state.impressions, loop.model.state.clicks) == (1, 1, 0)


def test_an_old_context_whose_deadline_is_still_ahead_teaches():
    loop = Loop()
    loop.contexts([loop.context(deadline_ms=loop.now_ms + 1)], age_ms=60_000)
    assert impressions(loop) == 1


def test_an_age_limit_of_a_window_learns_every_answer():
    loop = Loop(contexts={"max_age_seconds": 600})
    loop.contexts([loop.context()], age_ms=599_000)
    assert impressions(loop) == 1


def test_an_answer_that_is_late_only_after_the_journal_has_it_is_taken_back():
    loop = Loop()
    events = [loop.context(deadline_ms=loop.now_ms - 1), loop.context(), loop.context(deadline_ms=loop.now_ms)]
    late, stale, in_time = loop.contexts(events, frozen_ms=31_000)
    assert (late["error"]["code"], "arm" in stale, "arm" in in_time) == ("expired", True, True)
    assert (impressions(loop), loop.outcomes, loop.dead_letters) == (1, {"cancelled": 2}, [])


def test_shedding_leaves_bad_records_to_the_dead_letters_and_reads_mapped_fields():
    loop = Loop(fields={"event_id": "request.id", "deadline_ms": "request.until"})
    late, bad, good = (
        {"request": {"id": 1, "until": 5}, "features": [0] * 6},
        {"request": {"id": 2, "until": [5]}, "features": [0] * 6},
        {"request": {"id": 3}, "features": [0] * 6},
    )
    for _ in range(2):  # the second batch finds the service shedding
        answers = loop.contexts([b"{", late, bad, good])
        codes = [answer and answer.get("error", {}).get("code", answer["event_id"]) for answer in answers]
        assert codes == [None, "expired", "invalid_field", "3"]
    assert [refusal.code for refusal in loop.dead_letters] == ["invalid_json", "invalid_field"] * 2


@pytest.mark.parametrize("load", [0.9, 2, 5])
def test_overload_sheds_the_excess_and_learns_only_what_was_answered_in_time(load):
    """DecideTask takes half a millisecond a context, and learning as long again: a capacity of one a millisecond."""
    loop, seconds = Loop(), 6
    arrivals = loop.now_ms + (np.arange(int(1000 * seconds * load)) / load).astype(int)
    values = [encoded(loop.context(deadline_ms=int(at) + 500)) for at in arrivals]
    decide, taken, answers = loop.responder.decide, 0, []

    def slowly(model, contexts, *rest):
        loop.now_ms += len(contexts) // 2
        return decide(model, contexts, *rest)

    loop.responder.decide = slowly
    while taken < len(values):
        loop.now_ms += 1
        batch = slice(taken, taken := arrivals.searchsorted(loop.now_ms, "right"))
        for draft in loop.responder.decided_portions(
            lambda: loop.model, values[batch], arrivals[batch], {}, lambda: loop.now_ms
        ):
            loop.now_ms += len(draft.answers) // 2
            answers += map(orjson.loads, loop.deliver(draft, values[batch]).values())

    in_time = sum("arm" in answer for answer in answers)
    assert len({answer["event_id"] for answer in answers}) == len(answers) == len(values)
    assert 0.9 * 1000 * seconds * min(load, 1) <= in_time == impressions(loop)
    assert (in_time == len(values)) == (load < 1)


def test_a_pause_serves_the_best_known_arm_and_not_the_least_known():
    loop = Loop(policy={"no_click_value": -1})
    for reward in (1, 0, 0, 0):
        loop.train("a", reward)
    loop.submit(Pause("hand"))
    assert {answer["arm"] for answer in loop.contexts([loop.context() for _ in range(20)])} == {"a"}
    loop.submit(Resume())
    assert loop.ask()["arm"] == "b"
