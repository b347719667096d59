"""`Bandit` with a catalogue as editors know it."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from linucb import Bandit, Refusal

DECLARED = {
    "category": {"type": "category", "values": ["sport", "science"]},
    "price": {"type": "number", "min": 0, "max": 500},
    "embedding": {"type": "vector", "size": 100},
}
NOON, HOUR = datetime(2027, 3, 1, 12), timedelta(hours=1)
ITEMS = {
    "arm": [1, 2, 3, 4, 5, 6],
    "title": list("uvwxyz"),
    "category": ["sport", "sport", "science", "science", "sport", "science"],
    "price": [10, 400, None, 30, 20, 5],
    "embedding": np.random.default_rng(0).normal(size=(6, 100)).tolist(),
    "status": [None, None, None, None, None, "paused"],
    "starts_at": [None, None, None, None, NOON, None],
    "ends_at": [NOON + HOUR, None, None, None, None, None],
    "pin": [None, None, None, 2, None, None],
}


def shop(items=None, **options):
    return Bandit(pl.DataFrame(ITEMS) if items is None else items, 1, arm_features=DECLARED, seed=0, **options)


def ranking(bandit, at=NOON, count=6, **options):
    return [arm for arm in bandit.recommend([1], count=count, at_seconds=at, **options).arms[0] if arm is not None]


@pytest.mark.parametrize(
    "items",
    [pd.DataFrame(ITEMS), pd.DataFrame(ITEMS).set_index("arm"), pl.DataFrame(ITEMS), pl.DataFrame(ITEMS).to_dicts()],
    ids=["pandas", "indexed", "polars", "records"],
)
def test_a_frame_gives_arms_their_features_schedules_and_pins(items):
    bandit = shop(items)

    assert bandit.arms == [1, 2, 3, 4, 5]
    assert [set(ranking(bandit, NOON + hours * HOUR)) for hours in (-1, 0, 1)] == [
        {1, 2, 3, 4},
        {1, 2, 3, 4, 5},
        {2, 3, 4, 5},
    ]
    assert ranking(bandit)[1] == 4
    assert set(ranking(bandit, where={"category": "sport"})) == {1, 2, 5}
    taught = shop(items, l2=1), shop(l2=1)
    for each in taught:
        each.learn([1], [1], [1])
    assert taught[0].theta(3).tolist() == taught[1].theta(3).tolist() != [0]


def test_each_context_has_its_own_time_and_filter():
    where, times = [{"category": pd.Series(["sport"])}, None], [NOON - HOUR, NOON + HOUR]
    choices = shop().recommend([[1], [1]], count=5, where=where, at_seconds=times)
    assert [set(row) - {None} for row in choices.arms] == [{1, 2}, {2, 3, 4, 5}]


def test_an_edit_keeps_what_it_leaves_out_and_none_clears():
    bandit = shop()
    bandit.set_arm(4, ends_at=NOON + HOUR)
    assert (ranking(bandit)[1], set(ranking(bandit, where={"category": "science"}))) == (4, {3, 4})

    bandit.set_arm(4, pin=None)
    bandit.set_arm(1, ends_at=None, pin=2)
    later = ranking(bandit, NOON + HOUR)
    assert (later[1], 4 in later) == (1, False)


def test_a_saved_bandit_keeps_its_rules_its_columns_and_the_type_of_its_ids(tmp_path):
    bandit, X = shop(at_most={"category": 1}), pd.DataFrame({"bias": [1.0] * 4})
    bandit.learn(X, [1, 2, 3, 4], [1, 0, 0, 0])
    bandit.save(tmp_path / "model")

    loaded = Bandit.load(tmp_path / "model")

    assert ranking(loaded, count=2) == ranking(bandit, count=2) == [1, 4]
    explained = loaded.explain([1], count=2, at_seconds=NOON)
    assert explained == bandit.explain([1], count=2, at_seconds=NOON)
    assert (explained[0][1].arm, explained[0][1].rule) == (4, "pin")
    assert ranking(loaded) == ranking(bandit) != ranking(Bandit.load(tmp_path / "model", at_most={}))
    with pytest.raises(Refusal, match="other columns"):
        loaded.recommend(pd.DataFrame({"other": [1.0]}), at_seconds=NOON)


def test_features_declared_on_loading_give_a_new_arm_what_its_category_has_earned(tmp_path):
    bandit, declared = Bandit("ab", 1, alpha=0), {"category": DECLARED["category"]}
    bandit.learn(np.ones((40, 1)), list("ab") * 20, [1, 0] * 20)
    bandit.save(tmp_path / "model")

    loaded = Bandit.load(tmp_path / "model", arm_features=declared)
    for arm, category in zip("abxy", ["sport", "science"] * 2, strict=True):
        loaded.set_arm(arm, features=pd.Series({"category": category}))

    assert loaded.recommend([1], count=4).arms.tolist() == [["a", "x", "y", "b"]]


def test_a_frame_without_declared_features_gives_its_ids_and_under_hybrid_its_numbers():
    frame, lists = pd.DataFrame({"p": [1, 0], "q": [0.5, 1]}, index=["a", "b"]), {"a": [1, 0.5], "b": [0, 1]}
    assert Bandit(frame, 1, model="hybrid", l2=1).explain([1]) == Bandit(lists, 1, model="hybrid", l2=1).explain([1])
    assert Bandit(pl.DataFrame({"sku": [7, 8]})).arms == [7, 8]
    assert Bandit(pd.DataFrame(ITEMS)[["arm", "title"]][:2]).arms == [1, 2]


def test_a_raw_price_is_remarked_on():
    with pytest.warns(UserWarning, match="declare arm_features"):
        Bandit({"a": [0.5, 129.0]}, 1, model="hybrid")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: shop().recommend([1]), "at_seconds is needed"),
        (lambda: shop().explain([1], where={"colour": "red"}, at_seconds=NOON), "colour"),
        (lambda: shop().recommend([1], where="sport", at_seconds=NOON), "where is 'sport'"),
        (lambda: shop().set_arm(1, features={"price": "dear"}), "features.price is 'dear'"),
        (lambda: shop().set_arm(1, features=[1]), "expected an object"),
        (lambda: shop().set_arm(1, pin=1.5), "slot from 1"),
        (lambda: shop().set_arm(1, ends_at=100), "real times"),
        (lambda: shop().set_arm(1, ends_at="soon"), "ends_at is 'soon'"),
        (lambda: shop(pl.DataFrame(ITEMS).drop("price")), "no column 'price'"),
        (lambda: shop(pd.DataFrame(ITEMS).rename(columns={"arm": "id"})), "call its column of ids `arm`"),
        (lambda: Bandit({"a": {"category": "sport"}}), "unless arm_features declares them"),
        (lambda: Bandit(pl.DataFrame(ITEMS), model="hybrid"), "unless arm_features declares them"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(Refusal, match=cause):
        call()
