"""Each limit, just inside and just past it, and the memory that heavy input takes."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linucb.bandit.arrays import portions
from linucb.core.decide import admission
from linucb.core.journal.records import FORMAT as JOURNAL
from linucb.core.journal.records import details_of
from linucb.core.model.catalogue import RECORDS_PER_EDIT
from linucb.limits import (
    MAX_ARM_FEATURES,
    MAX_CANDIDATES,
    MAX_COUNT,
    MAX_DIMENSION,
    MAX_ID_LENGTH,
    MAX_INPUT_BYTES,
    MAX_NESTING,
)
from tests.support.deployment import X
from tests.support.memory import Loop, encoded

MB = 2**20
WIDE = {"named": {"city": {"type": "category", "buckets": 255}}}
TAGS = {"named": {"tags": {"type": "categories", "buckets": 4}}}


def context(**fields):
    return encoded({"event_id": "e", "features": X, **fields})


def with_extra(text):
    return context()[:-1] + b',"extra":' + text + b"}"


def sized(length):
    return with_extra(b'"%s"' % (b"x" * (length - len(with_extra(b'""')))))


def longest_id(number):
    return chr(0x1F600 + number) * MAX_ID_LENGTH


def weighed(loop, values):
    """The peak of memory, how many were answered, and the refusals, for a caller that keeps no records."""
    answered, refusals, times_ms = 0, [], np.full(len(values), loop.now_ms)
    tracemalloc.start()
    try:
        for draft in loop.responder.decided_portions(lambda: loop.model, values, times_ms, {}, lambda: loop.now_ms):
            answered += len(draft.answers)
            refusals += [*draft.portion.refusals.values(), *draft.decision.refusals.values()]
        return tracemalloc.get_traced_memory()[1], answered, refusals
    finally:
        tracemalloc.stop()


LIMITS = {
    "size": (sized, MAX_INPUT_BYTES, "too_large", "bytes"),
    "lists": (lambda n: with_extra(b"[" * (n - 1) + b"]" * (n - 1)), MAX_NESTING, "too_large", "nested"),
    "objects": (lambda n: with_extra(b'{"]":' * (n - 1) + b"1" + b"}" * (n - 1)), MAX_NESTING, "too_large", "nested"),
    "id": (lambda n: context(event_id="é" * n), MAX_ID_LENGTH, "invalid_field", "event_id"),
    "integer id": (lambda n: context().replace(b'"e"', b"9" * n), MAX_ID_LENGTH, "invalid_field", "event_id"),
    "arm id": (lambda n: context(candidates=["x" * n]), MAX_ID_LENGTH, "invalid_field", "candidates[0]"),
    "integer arm": (lambda n: context(candidates=[9]).replace(b"9", b"9" * n), MAX_ID_LENGTH, "invalid_field", "cand"),
    "candidates": (lambda n: context(candidates=list(range(n))), MAX_CANDIDATES, "invalid_field", "candidates"),
    "exclude": (lambda n: context(exclude=list(range(n))), MAX_CANDIDATES, "invalid_field", "exclude"),
    "count": (lambda n: context(count=n), MAX_COUNT, "invalid_field", "count"),
    "magnitude": (lambda n: context(features=[-n, *X[1:]]), 10**6, "out_of_range", "features[0]"),
}


@pytest.mark.parametrize(("make", "limit", "code", "named"), LIMITS.values(), ids=LIMITS)
def test_a_context_at_a_limit_is_answered_and_one_past_it_refused(make, limit, code, named):
    loop = Loop()
    _, answered = loop.contexts([make(limit + 1), make(limit)])
    (refusal,) = loop.dead_letters
    assert (refusal.code, named in refusal.message) == (code, True)
    assert loop.learn()[answered["arm"]]["impressions"] >= 1


@pytest.mark.parametrize("text", [b'"%s"' % (b'\\"[' * 2000), b'["\\\\","%s"]' % (b"{" * 2000), encoded([[]] * 2000)])
def test_brackets_in_strings_or_side_by_side_are_not_nesting(text):
    assert "arm" in Loop().contexts([with_extra(text)])[0]


def test_a_reward_with_an_overlong_integer_id_is_refused():
    refusals = Loop().rewards([b'{"event_id":%s,"reward":1}' % (b"9" * n) for n in (MAX_ID_LENGTH, MAX_ID_LENGTH + 1)])
    assert list(refusals) == [1]


def test_an_oversized_context_still_gets_its_refusal():
    assert Loop().contexts([sized(2 * MB)])[0]["error"]["code"] == "too_large"


def test_candidates_too_long_to_journal_are_refused_and_their_neighbours_answered():
    loop = Loop()
    fitting, too_many = ([f"{number:090}" for number in range(n)] for n in (7000, 10_000))
    answers = loop.contexts([loop.context(candidates=each) for each in (fitting, too_many, *[fitting] * 6)])
    assert [answer.get("error", {}).get("code") for answer in answers] == [None, "too_large", *[None] * 6]
    assert sum(arm["impressions"] for arm in loop.learn().values()) == 7


def test_the_largest_edit_of_the_catalogue_fits_one_update():
    loop = Loop()
    arms = [{"arm": longest_id(n), "features": [0.1] * MAX_ARM_FEATURES} for n in range(RECORDS_PER_EDIT)]
    assert loop.edit(*({**arm, "status": "paused"} for arm in arms)) == {}
    assert len(loop.updates[-1]) > 800_000


def test_the_largest_answer_leaves_room_for_its_key_and_headers():
    arms = [chr(1) * (MAX_ID_LENGTH - 3) + f"{number:03}" for number in range(MAX_COUNT)]
    answer = Loop().ask(candidates=arms, count=MAX_COUNT, explain=True)
    assert len(answer["ranking"]) == MAX_COUNT
    assert len(encoded(answer)) < 500_000


@pytest.mark.parametrize(("dimension", "most"), [(6, MAX_ARM_FEATURES), (MAX_DIMENSION, 4)])
def test_more_arm_features_than_the_hybrid_model_can_solve_are_refused(dimension, most):
    loop = Loop(features={"dimension": dimension})
    refusals = loop.edit({"arm": "a", "features": [1] * most}, {"arm": "b", "features": [1] * (most + 1)})
    assert list(refusals) == [1]
    assert "features" in refusals[1].message


def test_a_full_catalogue_refuses_new_arms_until_one_is_retired():
    loop = Loop(arm_limit=3)
    refusals = loop.edit({"arm": "c"}, {"arm": "d"}, {"arm": "c", "status": "paused"}, (b"a", None), {"arm": "d"})
    assert {index: refusal.code for index, refusal in refusals.items()} == {1: "catalogue_full"}


def test_six_features_allow_over_100_000_arms():
    assert Loop().model.state.arm_limit == 131_072


@pytest.mark.parametrize(
    ("contexts", "fields"),
    [
        (8000, {"candidates": [{"arm": arm, "features": {"city": arm}} for arm in range(12)]}),
        (400, {"candidates": list(range(200))}),
        (800, {"count": 100}),
    ],
    ids=["own features", "candidates", "slots"],
)
def test_a_heavy_batch_is_answered_in_bounded_memory(contexts, fields):
    """One copy of each batch's rows of features would take over 160 MB."""
    loop = Loop(features=WIDE, arms=list(range(100 if "count" in fields else 2)))
    values = [encoded(loop.context({}, **fields)) for _ in range(contexts)]
    loop.ask({}, **fields)
    peak, answered, _ = weighed(loop, values)
    assert (answered, peak // MB < 130) == (contexts, True), peak // MB


@pytest.mark.parametrize(
    ("layout", "features"),
    [(WIDE, {}), (TAGS, {"tags": [1] * 10_000}), (TAGS, {"tags": [], **dict.fromkeys(map(str, range(20_000)))})],
    ids=["wide", "long list", "many keys"],
)
def test_a_context_that_multiplies_its_features_by_its_candidates_is_refused_unencoded(layout, features):
    loop = Loop(features=layout)
    value = context(features=features, candidates=[{"arm": "a", "features": {}}, *range(9999)])
    peak, _, (refusal,) = weighed(loop, [value])
    assert (refusal.code, peak < 10 * MB) == ("too_large", True)
    assert "arm" in loop.ask(features, candidates=[{"arm": "a"}, *range(9999)])


def test_answers_do_not_depend_on_how_a_batch_is_portioned(monkeypatch):
    loop = Loop(rewards={"silence": "ignore"})
    loop.train()
    kinds = [{}, {"count": 2}, {"features": [1]}, {"candidates": [1, 2]}, {"deadline_ms": 1}, {"count": "x"}]
    events = [*(loop.context(**fields) for fields in kinds * 5), b"[", None]
    whole = loop.contexts(events)
    monkeypatch.setattr(admission, "PORTION_BYTES", 500)
    monkeypatch.setattr(admission, "PORTION_NUMBERS", 100)
    assert loop.contexts(events) == whole
    assert len(loop.dead_letters) == 2 * 12


@given(st.lists(st.integers(0, 15), max_size=12))
def test_portions_cover_every_item_once_within_the_bound(loads):
    parts = [loads[part] for part in portions(np.array(loads, np.int64), 10)]
    assert [load for part in parts for load in part] == loads
    assert parts and all(sum(part) <= 10 or len(part) == 1 for part in parts)


def test_a_batch_too_large_for_one_record_is_split_between_events_and_in_order(monkeypatch):
    monkeypatch.setattr("linucb.core.journal.packing.MAX_BATCH_BYTES", 2000)
    loop = Loop(arms=list(range(9)), journal={"partitions": 1})
    contexts = [loop.context(count=1 + n % 7, exclude=["x" * 200] * (n % 11 // 5)) for n in range(150)]

    loop.contexts(contexts)

    values = [value for *_, value in loop.journal[0]]
    by_record = [list(dict.fromkeys(details_of(JOURNAL.decode(value)).event_ids)) for value in values]
    assert [event_id for ids in by_record for event_id in ids] == [context["event_id"] for context in contexts]
    assert 1000 < max(map(len, values)) <= 2000
