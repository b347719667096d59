"""Filters and reward events, on records as tracking topics hold them."""

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from linucb.core.codec.encode import shaped_context, shaped_reward
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.codec.paths import Columns, Field
from linucb.settings.layout import ABSENT, at_path
from linucb.settings.rules import Rules
from linucb.settings.service import Settings
from tests.support.deployment import X
from tests.support.fuzzing import mutations
from tests.support.memory import Loop, encoded

CLICK = {"when": {"event": "click"}, "event_id": "properties.request", "arm": "properties.sku"}
ORDER = {"when": {"event": "order"}, "each": "products", "event_id": "request", "arm": "sku", "value": "price"}


def rewards_in(records, *events, **settings):
    """The rewards as (event id, arm, amount), the refusals' messages by index, and how many records were skipped."""
    rules = Rules(rewards={"max": 100, "events": events, **settings})
    found = JsonCodec(rules).decode_rewards([record and encoded(record) for record in records])
    messages = {index: refusal.message for index, refusal in found.refusals.items()}
    return list(zip(found.event_ids, found.arms, found.amounts, strict=True)), messages, found.skipped


def contexts_among(records, when):
    return JsonCodec(Rules(contexts={"when": when})).contexts_among([record and encoded(record) for record in records])


def test_a_filter_wants_every_path_and_any_listed_value():
    when = {"type": ["page", "screen"], "app": {"version": 7}, "slots.0.live": True}
    good = {"type": "page", "app": {"version": 7}, "slots": [{"live": True}, 3]}
    alike = [{"type": "screen"}, {"app": {"version": "7"}}, {"app": {"version": 7.0}}, {"app": None, "app.version": 7}]
    others = [{"type": "Page"}, {"type": ["page"]}, {"app": None}, {"app": {}}, {"slots": []}, {"slots": "none"}]
    assert contexts_among([good | change for change in ({}, *alike, *others)], when) == [0, 1, 2, 3, 4]


def test_only_a_record_that_is_not_json_is_refused_without_meeting_the_filter():
    foreign = [None, b"", b"[1]", b"null", b'{"event":"view","x":NaN}', b'{"event":"view","x":"%s"}' % (b"y" * 2**21)]
    _, refusals, skipped = rewards_in([*foreign, b'{"event":"cli', b"\0\0\0\0\7\x0aclick"], CLICK)
    assert (list(refusals), skipped) == ([6, 7], 6)
    assert "[schema_registry]" in refusals[7]


def test_each_type_of_event_has_its_value_and_a_record_may_be_of_several():
    liked = CLICK | {"when": {"liked": True}, "value": "properties.stars"}
    click = {"event": "click", "properties": {"request": 7.0, "sku": "a", "stars": "4"}}
    unprompted = [{"event": "click", "properties": each} for each in ({}, None, {"request": ""}, {"request": None})]
    found = rewards_in([click, click | {"liked": True}, {"event": "view"}, *unprompted], CLICK, liked)
    assert found == ([("7", "a", 1), ("7", "a", 1), ("7", "a", 4)], {}, 5)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"price": "12,50"}, "products[].price: expected"),
        ({"price": 101}, "products[].price is 101.0; expected -1, or 0 to rewards.max (100)"),
        ({"price": None}, "products[].price is null"),
        ({"sku": ""}, "products[].sku is missing"),
        ({"request": {}}, "products[].request: expected"),
    ],
)
def test_a_bad_item_is_named_and_costs_no_other_its_reward(bad, message):
    good = {"request": "e", "sku": "a", "price": "12.50"}
    products = [good | bad, {"sku": "not recommended", "price": "?"}, None, good]
    rewards, refusals, skipped = rewards_in([{"event": "order", "products": products}], ORDER)
    assert (rewards, skipped) == ([("e", "a", 12.5)], 0)
    assert refusals[0].startswith(message)


def test_a_list_may_be_absent_but_not_something_else_or_too_long():
    orders = [{"event": "order", "products": each} for each in (None, [], "a", [0] * 10_001)]
    _, refusals, skipped = rewards_in(orders, ORDER)
    assert (refusals, skipped) == (
        {2: "products is 'a'; expected a list", 3: "products has 10,001 items; the limit is 10,000"},
        2,
    )


def test_only_what_was_seen_is_learned_and_the_largest_reward_stands():
    seen = {"when": {"event": "seen"}, "each": "skus", "event_id": "$.request", "arm": ".", "value": 0}
    loop = Loop(arms=["a", "b", "c"], rewards={"silence": "ignore", "max": 100, "events": [seen, ORDER]})
    request = loop.ask(count=3)["event_id"]
    products = [{"request": request, "sku": sku, "price": price} for sku, price in (("a", 8), ("a", 6), ("z", 9))]
    assert not loop.rewards(
        [{"event": "seen", "request": request, "skus": ["a", "b"]}, {"event": "order", "products": products}]
    )
    learned = {arm: (shown["impressions"], shown["theta"][0]) for arm, shown in loop.learn().items()}
    assert learned == {"a": (1, pytest.approx(4)), "b": (1, 0), "c": (0, 0)}
    assert loop.outcomes["wrong_arm"] == 1


def test_the_clients_events_are_understood_beside_filters_and_reward_events():
    given = {"fields": {"event_id": "ids.0", "reward": "r"}, "contexts": {"when": {"page.type": ["home", "list"]}}}
    rules = Rules(**given, rewards={"events": [{"value": 1}]})
    codec, context = JsonCodec(rules), encoded(shaped_context({"event_id": "e", "features": X}, rules))
    assert (codec.contexts_among([context]), codec.decode_contexts([context])[0][0].event_id) == ([0], "e")

    cancel = shaped_reward({"event_id": "e", "reward": -1, "fallback": True}, rules)
    found = codec.decode_rewards([encoded(cancel), encoded({"event_id": "f", "reward": 0, "kind": "tracked"})])
    assert (found.amounts.tolist(), found.is_fallback.tolist()) == ([-1, 1], [True, False])


def test_mutated_tracking_events_are_credited_refused_or_skipped():
    click = {"event": "click", "properties": {"request": "e", "sku": "a"}}
    order = {"event": "order", "products": [{"request": "e", "sku": "a", "price": 3}]}
    values = [value for event in (click, order) for value in mutations(encoded(event), 1500)]
    rewards, refusals, skipped = rewards_in(values, CLICK, ORDER)
    assert len(rewards) + len(refusals) + skipped == len(values)
    assert min(len(rewards), len(refusals), skipped) > 0


@pytest.mark.parametrize("fields", [{}, {"event_id": "id"}, {"event_id": "request.id"}])
@pytest.mark.parametrize("unset", [{"count": 0, "deadline_ms": 0}, {"count": "", "exclude": "", "explain": []}])
def test_unset_fields_are_absent_and_unread_ones_may_be_anything(fields, unset):
    loop = Loop(arms=["a"], fields=fields)
    foreign = {"user_id": {"hash": 1}, "baseline": 0.5, "where": "Oslo"}
    context = shaped_context({"event_id": 1.0, "features": orjson.dumps(X).decode()}, loop.rules)
    answers = loop.contexts([context | unset | foreign, context | unset | foreign | {"features": X}])
    assert [(answer["event_id"], answer["arm"]) for answer in answers] == [("1", "a")] * 2


KEYS = st.sampled_from(["a", "b", "0", "1", "é", "a.b", "b.0", 'q"'])
TREES = st.recursive(
    st.integers(0, 9) | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.lists(st.lists(KEYS, min_size=1, max_size=2).map(".".join), min_size=1, max_size=3), st.data())
def test_compiled_paths_find_what_at_path_finds_or_fail(paths, data):
    record = data.draw(st.dictionaries(KEYS, TREES, max_size=3))
    columns, failed = Columns([Field(path, object, ABSENT) for path in paths], strict=True)([orjson.dumps(record)])
    assert failed or [column[0] for column in columns] == [at_path(record, path) for path in paths]


def test_usual_nested_records_need_no_second_reading():
    paths = ["user", "user.id", "data.1.tier", "data.0.tier", "absent.x", "é.b"]
    record = {"user": {"id": 7}, "data": [{"tier": 1}, {"tier": 2}, None], "é": {"b": 3}}
    columns, failed = Columns([Field(path, object, None) for path in paths], strict=True)([orjson.dumps(record)])
    assert (columns, failed) == ([[{"id": 7}], [7], [2], [1], [None], [3]], set())


@pytest.mark.parametrize(
    ("given_settings", "cause"),
    [
        ({"rewards": {"events": [{"value": 2}]}}, "raise rewards.max"),
        ({"rewards": {"events": [{"value": -2}]}}, "value must be"),
        ({"contexts": {"when": {"type": []}}}, "type must be text"),
        ({"rewards": {"events": [{"topic": "linucb.journal"}]}}, "both the journal and the rewards topic"),
        ({"rewards": {"events": [{"topic": "linucb.contexts"}]}}, "tell their records apart with contexts.when"),
        ({"topics": {"contexts": "t", "rewards": "t"}, "contexts": {"when": {"a": 1}}}, "and rewards.events"),
    ],
)
def test_settings_that_would_misread_a_topic_are_refused(given_settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings(**given_settings)
