import pytest

from linucb.bandit.features.encoder import Encoder
from linucb.settings.layout import Layout

NAMED = {
    "age": {"type": "number", "min": 10, "max": 90},
    "member": {"type": "boolean"},
    "device": {"type": "category", "values": ["ios", 7]},
    "geo.city": {"type": "category", "buckets": 4},
    "tags": {"type": "categories", "values": ["a", "b", "c", "d"]},
    "both": {"type": "cross", "of": ["device", "age"]},
}
LAYOUT = Layout(named=NAMED)


def encoded(features):
    (x,), findings = Encoder(LAYOUT)([features])
    assert not findings.refusals
    assert x[0] == 1
    return {column: value for column, value in zip(LAYOUT.columns[1:], x[1:], strict=True) if value}


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ({}, {}),
        ({"age": None, "member": None, "device": None, "tags": None, "geo": None}, {}),
        ({"age": 70, "unrelated": [1]}, {"age": 0.5}),
        ({"age": "70.0"}, {"age": 0.5}),
        ({"age": -1e200}, {"age": -1}),
        ({"member": False}, {"member": -1}),
        ({"member": "TRUE"}, {"member": 1}),
        ({"device": "7"}, {"device=7": 1}),
        ({"device": 7.0}, {"device=7": 1}),
        ({"device": "fridge"}, {"device=(other)": 1}),
        ({"tags": ["a", "b", "c", "d", "a"]}, {f"tags={tag}": 0.5 for tag in "abcd"}),
        ({"tags": "b"}, {"tags=b": 1}),
        ({"device": "ios", "age": 30}, {"age": -0.5, "device=ios": 1, "device=ios × age": -0.5}),
    ],
)
def test_named_features_fill_their_columns(features, expected):
    assert encoded(features) == expected


def test_hashed_categories_are_steady_and_use_every_bucket():
    assert encoded({"geo": {"city": "Oslo"}}) == encoded({"geo.city": "Oslo"})
    assert len({column for city in range(50) for column in encoded({"geo": {"city": city}})}) == 4


@pytest.mark.parametrize(
    ("features", "code", "cause"),
    [
        ({"Age": 3}, "unknown_features", "'Age'"),
        ([1, 2], "invalid_field", "expected an object"),
        ({"age": "old"}, "invalid_field", "features.age is 'old'"),
        ({"age": "Infinity"}, "invalid_field", "features.age"),
        ({"age": 10**400}, "invalid_field", "features.age"),
        ({"member": "perhaps"}, "invalid_field", "features.member"),
        ({"device": ["ios"]}, "invalid_field", "features.device"),
        ({"tags": [{}]}, "invalid_field", "features.tags"),
    ],
)
def test_an_unusable_value_refuses_its_row_alone(features, code, cause):
    X, findings = Encoder(LAYOUT)([{"age": 90}, features, {"age": 90}])

    assert list(findings.refusals) == [1]
    assert findings.refusals[1].code == code
    assert cause in findings.refusals[1].message
    assert X[0].tolist() == X[2].tolist() == Encoder(LAYOUT)([{"age": 90}])[0][0].tolist()


def test_bent_values_are_counted_by_feature():
    _, findings = Encoder(LAYOUT)([{"age": 200, "device": "fridge"}, {"age": 20, "tags": ["z"]}])

    assert findings.anomalies == {
        ("age", "clipped"): 1,
        ("device", "other"): 1,
        ("device", "missing"): 1,
        ("tags", "other"): 1,
        ("tags", "missing"): 1,
        ("member", "missing"): 2,
        ("geo.city", "missing"): 2,
    }


def test_the_order_of_declarations_changes_nothing():
    reordered = Layout(named=dict(reversed(NAMED.items())))
    assert (reordered.columns, reordered.declared()) == (LAYOUT.columns, LAYOUT.declared())
