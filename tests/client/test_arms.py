"""The client refuses the edits that the service would, although it does not load the engine."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linucb.bandit.model.arms import Arms
from linucb.client.arms import check_arm
from linucb.core.codec.arms import read_arm
from linucb.errors import Refusal
from linucb.events import Arm
from linucb.settings.rules import Rules

NAMED = {
    "price": {"type": "number", "min": 0, "max": 9},
    "new": {"type": "boolean"},
    "shop.city": {"type": "category", "buckets": 4},
    "tags": {"type": "categories", "values": ["a"]},
    "look": {"type": "vector", "size": 2},
}
RULES = [Rules(arm_features={"named": NAMED}), Rules(features={"dimension": 1024})]
SCALARS = [None, True, 0, 1, 2.5, 1.0, 2**70, "", "a", "3", "TRUE", "nan", "N/A", "inf", "x" * 20_000]
VALUES = [*SCALARS, [], {}, {"city": []}, {"city": 1}, [[1], [2]], [0.5] * 10_001]
values = st.sampled_from(VALUES) | st.lists(st.sampled_from(SCALARS), max_size=3)


def outcome(check, *arguments):
    try:
        check(*arguments)
    except Refusal:
        return "refused"
    return "taken"


def outcomes(rules, **fields):
    arm = msgspec.convert({"arm": "a", **fields}, Arm)
    return outcome(check_arm, arm, rules), outcome(Arms(rules.features, rules.arm_features.layout).checked, arm)


@pytest.mark.parametrize("name", [*NAMED, "shop", "other"])
def test_each_type_takes_the_same_values(name):
    found = [outcomes(RULES[0], features={name: value}) for value in VALUES]
    assert [value for value, (ours, theirs) in zip(VALUES, found, strict=True) if ours != theirs] == []
    assert ("refused", "refused") in found


@settings(max_examples=200, derandomize=True)
@given(
    st.sampled_from(RULES),
    st.dictionaries(st.sampled_from([*NAMED, "other"]), values, max_size=2) | st.lists(st.just(1), max_size=6),
    st.sampled_from([None, "2027-01-01", "2027-01-02", "2027-01-03"]),
)
def test_whole_records_are_judged_alike(rules, features, ends_at):
    ours, theirs = outcomes(rules, features=features, starts_at="2027-01-02", ends_at=ends_at)
    assert ours == theirs


@pytest.mark.parametrize("zero", [0, "0", "1970-01-01T00:00:00Z", "0001-01-01T00:00:00Z"])
def test_the_zeros_of_go_and_protobuf_mean_no_time_and_no_pin(zero):
    record = msgspec.json.encode({"arm": "a", "starts_at": zero, "ends_at": zero, "pin": 0})
    assert read_arm(b"a", record) == Arm("a", starts_at=None, ends_at=None, pin=None)
