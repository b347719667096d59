"""Events as producers really write them, and as they should not."""

import math

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linucb.bandit.features.encoder import Encoder
from linucb.core.codec.encode import shaped
from linucb.core.codec.json_codec import JsonCodec
from linucb.settings.rules import Rules
from tests.support.deployment import X
from tests.support.fuzzing import mutations
from tests.support.memory import Loop, encoded

NAMED = {
    "age": {"type": "number", "min": 0, "max": 100},
    "user.member": {"type": "boolean"},
    "user.city": {"type": "category", "buckets": 2},
    "tags": {"type": "categories", "values": ["a"]},
}
FIELDS = {"event_id": "request.id", "features": "user", "reward_event_id": "ref", "reward": "payload.clicked"}


def is_sound(loop):
    """Whether a context is answered, and every weight is finite."""
    answer = loop.ask({} if loop.rules.features.named else X, candidates=["sound"])
    return math.isfinite(answer["score"]) and np.isfinite([arm["theta"] for arm in loop.learn().values()]).all()


@pytest.mark.parametrize("number", [b"1e10", b"1e200", b"1e999", b"NaN", b"-Infinity", b'"nan"', b'"inf"', b"9" * 400])
def test_a_wild_number_is_refused_wherever_it_stands(number):
    loop = Loop()
    features = b"[%s,0,0,0,0,0]" % number
    plain = b'{"event_id":"e","features":%s}' % features
    own = b'{"event_id":"e","candidates":[{"arm":"a","features":%s}]}' % features
    assert all(answer["error"]["message"] for answer in loop.contexts([plain, own]))
    loop.ask(event_id="e")
    assert loop.rewards([b'{"event_id":"e","reward":%s}' % each for each in (number, b"1e308")]).keys() == {0, 1}
    assert loop.edit((b"a", b'{"arm":"a","features":%s}' % features))
    assert is_sound(loop)


@pytest.mark.parametrize("prefix", [b"\0\0\0\0\x0c", b"\xef\xbb\xbf", b" \n"], ids=["registry", "BOM", "space"])
def test_a_prefix_is_passed_over(prefix):
    loop = Loop(arms=["a"])
    answered, refused = loop.contexts([prefix + encoded(loop.context(x)) for x in (X, [1])])
    loop.rewards([prefix + encoded({**answered, "reward": 1})])
    assert (loop.learn()["a"]["clicks"], refused["error"]["code"]) == (1, "wrong_dimension")


def test_numbers_may_come_as_strings_and_ids_as_numbers():
    loop = Loop()
    fields = {"count": "2", "deadline_ms": str(loop.now_ms), "candidates": [7, "7", "007"]}
    answer = loop.ask(["1.0", 0, "0", "0e0", 0, 0], event_id=12, **fields)
    loop.reward({"event_id": "12"}, "0.5", arm=7)
    assert (answer["event_id"], len(answer["ranking"])) == ("12", 2)
    assert loop.learn()["7"]["theta"][0] == pytest.approx(0.25)


@pytest.mark.parametrize("event_id", ["null", "007", "true", 2**64 - 1, "\0", "é\n"])
def test_an_id_that_looks_like_something_else_stays_as_it_is(event_id):
    loop = Loop()
    answer = loop.ask(event_id=event_id, candidates=[event_id], count=2)
    loop.reward({"event_id": event_id}, arm=event_id)
    loop.reward({"event_id": event_id}, arm="other")
    assert answer["event_id"] == answer["arm"] == str(event_id)
    assert (loop.learn()[str(event_id)]["clicks"], loop.outcomes["wrong_arm"]) == (1, 1)


@pytest.mark.parametrize(("reward", "clicks"), [(True, 1), ("true", 1), ("1", 1), (False, 0), ("false", 0), (0.0, 0)])
def test_a_reward_may_be_a_boolean(reward, clicks):
    arm = Loop(rewards={"silence": "ignore"}).train("a", reward)["a"]
    assert (arm["impressions"], arm["clicks"]) == (1, clicks)


@pytest.mark.parametrize("fields", [{}, {"clicked": 1}, *({"reward": each} for each in (None, -0.5, 1.5, "yes", []))])
def test_a_reward_that_is_absent_or_out_of_range_is_refused_by_name(fields):
    assert Loop().rewards([{"event_id": "e", **fields}])[0].message.startswith("reward")


def test_a_default_stands_in_only_for_an_absent_reward():
    loop = Loop(arms=["a"], rewards={"default": 1})
    first, second = loop.ask(), loop.ask()
    loop.rewards([first, {**second, "reward": 0}])
    assert loop.learn()["a"]["clicks"] == 1


def test_fields_are_found_by_path_and_faults_named_by_it():
    loop = Loop(arms=["a"], fields=FIELDS)
    good, short, nameless = loop.contexts([{"request": {"id": 1}, "user": X}, {"request": {"id": 2}, "user": 3}, {}])
    refusals = loop.rewards([{"ref": "1", "payload": {"clicked": True}}, {"ref": "1", "reward": 1}])
    assert (good["event_id"], short["event_id"], nameless, loop.learn()["a"]["clicks"]) == ("1", "2", None, 1)
    assert short["error"]["message"].startswith("user")
    assert [loop.dead_letters[1].message, refusals[1].message] == [
        "request.id is missing",
        "payload.clicked is missing",
    ]


@pytest.mark.parametrize("fields", [FIELDS, {"features": "."}, {"features": "user", "event_id": "user.visit"}])
def test_a_shaped_event_reads_back(fields):
    loop = Loop(arms=["a"], fields=fields, features={"named": {"age": NAMED["age"]}})
    loop.contexts([shaped({"event_id": 1, "features": {"age": 100}}, loop.rules.fields, is_reward=False)])
    loop.rewards([shaped({"event_id": 1, "reward": 1}, loop.rules.fields, is_reward=True)])
    assert loop.learn()["a"]["theta"] == pytest.approx([1 / 3, 1 / 3])


def test_a_candidates_nested_features_keep_the_contexts_other_keys():
    def learned(features, own):
        loop = Loop(features={"named": NAMED})
        loop.reward(loop.ask(features, candidates=[{"arm": "a", "features": own}]))
        return loop.learn()

    apart = learned({"user": {"member": True, "city": "x"}}, {"user": {"city": "y"}})
    assert apart == learned({"user": {"member": True, "city": "y"}}, None)


def test_a_bad_candidate_is_named_and_refuses_only_its_own_context():
    loop = Loop()
    bad = loop.context(candidates=["a", {"arm": "b", "features": [1]}])
    answers = loop.contexts([loop.context([2]), bad, loop.context(None, candidates=[{"arm": "c", "features": X}])])
    assert answers[0]["error"]["message"].startswith("features has 1")
    assert answers[1]["error"]["message"].startswith("candidate 'b': features has 1")
    assert answers[2]["arm"] == "c"


def test_the_arms_topic_takes_a_tombstone_and_refuses_null_or_another_key():
    loop = Loop()
    refusals = loop.edit((b"a", None), (b"b", b"null"), (b"c", b'{"arm":"d"}'), (None, None), (b"\xff", None))
    assert list(refusals) == [1, 2, 3, 4]
    assert {arm: shown["status"] for arm, shown in loop.arms().items()} == {"a": "retired", "b": "active"}


def feed(loop, values):
    """Gives `values` to all three readers, and checks that each was either used or refused."""
    answers = loop.contexts(values)
    codes = [answer.get("error", {}).get("code") if answer else "no id" for answer in answers]
    assert sum(code not in (None, "expired") for code in codes) == len(loop.dead_letters)
    assert all(math.isfinite(answer["score"]) for answer in answers if answer and "arm" in answer)
    loop.rewards(values)
    loop.dead_letters += loop.edit(*((b"a", value) for value in values)).values()
    assert all(0 < len(refusal.message.encode()) < 2000 for refusal in loop.dead_letters)


SETTINGS = {
    "list": {},
    "named": {"features": {"named": NAMED}},
    "mapped": {"rewards": {"default": 1}, "fields": {"count": "n.n"}},
}


@pytest.mark.parametrize("given_settings", SETTINGS.values(), ids=SETTINGS)
def test_mutated_bytes_never_stop_the_loop(given_settings):
    loop = Loop(**given_settings)
    features = {"age": 3, "user": {"member": True, "city": "é"}, "tags": ["a"]} if "features" in given_settings else X
    context = loop.context(features, candidates=["a", 7, {"arm": "b", "features": features}], count=2, explain=True)
    others = {"event_id": "e0", "reward": 0.5, "arm": "a"}, {"arm": "a", "status": "paused", "features": [1e5, 2]}
    values = [value for event in (context, *others) for value in mutations(encoded(event), 1500)]
    for start in range(0, len(values), 500):
        loop.dead_letters = []
        feed(loop, values[start : start + 500])
    assert is_sound(loop)
    assert loop.model.state.impressions > 1


ATOMS = st.sampled_from([None, True, 0, 1, -1, 2, 1e6, 1e300, 2**63, 5e-324, "", "a", "1", "nan", "null", X, {}])
KEYS = st.sampled_from(["arm", "features", "age", "user", "member", "city", "tags", "n"])
VALUES = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=6
)
CHANGED = st.sampled_from(
    ["event_id", "features", "candidates", "exclude", "count", "deadline_ms", "explain", "reward", "arm"]
)


@pytest.mark.parametrize("given_settings", SETTINGS.values(), ids=SETTINGS)
@settings(max_examples=60)
@given(st.lists(st.dictionaries(CHANGED, VALUES, max_size=2), max_size=8))
def test_any_json_in_any_field_never_stops_the_loop(given_settings, changes):
    loop = Loop(**given_settings)
    good = {"event_id": "e", "features": {} if "features" in given_settings else X, "reward": 1, "arm": "a"}
    feed(loop, [orjson.dumps(good | change) for change in changes])
    assert is_sound(loop)


USUAL = b'{"event_id":"e","features":[1,2,3,4,5,6]%s}'
RECORDS = [
    *(USUAL % b"", b"\0\0\0\0\7" + USUAL % b"", b" " + USUAL % b"", b'{"event_id":"e","features":[1]}'),
    *(USUAL % (b',"x":"%s"' % (b"y" * 2000)), USUAL % (b',"x":%s%s' % (b"[" * 600, b"]" * 600)), b"{", b"", None),
]


@given(st.lists(st.sampled_from(RECORDS), max_size=8))
def test_a_record_reads_the_same_among_any_others(values):
    rules = Rules()
    read = JsonCodec(rules).decode_contexts
    alone = [read([value]) for value in values]

    events, refusals = read(values)

    X, findings = Encoder(rules.features)([event.features for event in events])
    expected, found_alone = Encoder(rules.features)([event.features for found, _ in alone for event in found])
    assert (X.tolist(), list(findings.refusals)) == (expected.tolist(), list(found_alone.refusals))
    assert {index: each.message for index, each in refusals.items()} == {
        index: refused[0].message for index, (_, refused) in enumerate(alone) if refused
    }
