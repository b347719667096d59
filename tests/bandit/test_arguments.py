"""`Bandit` with ids, frames and collections as a notebook has them."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from linucb import Bandit, Refusal

NAMED = {"age": {"type": "number", "min": 0, "max": 100}, "city": {"type": "category", "values": ["1", "oslo"]}}
COLUMNS = {"p": [1.0, 0.0, 0.5], "q": [0.0, 2.0, 0.25]}
ROWS = np.column_stack(list(COLUMNS.values()))


def learned(X, arms="aaa", rewards=(1, 0, 1), at_seconds=None, **options):
    bandit = Bandit("a", l2=1, **options or {"dimension": 2})
    bandit.learn(X, list(arms) if isinstance(arms, str) else arms, rewards, at_seconds=at_seconds)
    return bandit.theta("a").tolist()


def test_plain_arrays_load_no_frame_library():
    code = (
        "import sys, numpy as np; from linucb import Bandit; b, X = Bandit([0, 1], 2), np.ones((3, 2));"
        "b.learn(X, b.recommend(X, candidates=[0, 1]).arms, np.ones(3)); sys.exit('narwhals' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("arms", [[0, 1], range(2), np.arange(2), np.array([0.0, 1.0]), pl.Series([0, 1])], ids=repr)
def test_numbers_come_back_as_numbers_so_that_clicks_are_learned(arms):
    bandit, X = Bandit(arms, 1, seed=0), np.ones((200, 1))
    for _ in range(3):
        choices = bandit.recommend(X)
        bandit.learn(X, choices.arms, choices.arms == 1)

    assert bandit.arms == [0, 1]
    assert np.array(["bad", "good"])[bandit.recommend([1]).arms].tolist() == ["good"]
    assert bandit.recommend([1], count=3).arms.tolist() == [[1, 0, None]]
    assert [each.arm for each in bandit.explain([1])[0]] == [1, 0]


def test_a_candidate_comes_back_as_it_was_offered():
    Colour = Enum("Colour", {"red": "r"}, type=str)
    bandit, offers = Bandit([7], 1), [[7], ["7"], [8.0], [{"arm": 9}], [2**70], [Colour.red], ["007"]]
    assert [bandit.recommend([1], candidates=each).arms[0] for each in offers] == [7, "7", 8, 9, 2**70, "r", "007"]
    assert bandit.recommend([[1]] * 3, candidates=[None, [8], ["x"]]).arms.tolist() == [7, 8, "x"]


@pytest.mark.parametrize("bad", [None, np.nan, pd.NA, pd.NaT, 0.5, True, ""], ids=repr)
def test_what_is_no_id_is_refused_at_every_entrance(bad):
    bandit = Bandit("a", 1)
    for call in (
        lambda: Bandit(["a", bad], 1),
        lambda: bandit.set_arm(bad),
        lambda: bandit.recommend([1], candidates=["a", bad]),
        lambda: bandit.recommend([1], exclude=["b", bad]),
        lambda: bandit.recommend([1], event_ids=[bad]),
    ):
        with pytest.raises(Refusal, match="expected a whole number, or text"):
            call()
    with pytest.raises(Refusal, match=r"arms\[2\] is"):
        bandit.learn([[1]] * 3, ["a", "a", bad], [-1, 1, 1])
    assert not bandit.theta("a").any()


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(COLUMNS, index=[7, 3, 5]),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS)[[1, 0]],
        pd.Series(list(ROWS), index=[7, 3, 5]),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pl.Series(ROWS.tolist()),
        sparse.csr_matrix(ROWS),
        sparse.coo_array(ROWS),
    ],
    ids=lambda X: type(X).__name__,
)
def test_any_table_of_numbers_teaches_what_the_array_does(X):
    assert learned(X) == learned(ROWS)


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_are_matched_by_name(library):
    bandit, frame = Bandit("a", 2), library.DataFrame(COLUMNS)
    bandit.learn(frame, ["a"] * 3, [1, 0, 1])
    scores = bandit.recommend(ROWS).scores.tolist()

    assert bandit.recommend(frame[["q", "p"]]).scores.tolist() == scores
    assert bandit.recommend(pd.Series({"q": 2.0, "p": 0.0})).scores.tolist() == pytest.approx(scores[1:2])
    with pytest.raises(Refusal, match=r"differ in \['q', 'r'\]"):
        bandit.recommend(library.DataFrame({"p": [1], "r": [1]}))


@pytest.mark.parametrize("cell", [None, "x"])
def test_a_cell_that_is_no_number_is_named_by_its_row(cell):
    with pytest.raises(Refusal, match="context 1: features"):
        learned(pd.DataFrame({"p": [1, cell, 1], "q": [1, 1, 1]}).convert_dtypes())


def test_named_features_come_from_any_frame_with_its_own_missing_values():
    records = [{"age": 30, "city": 1}, {"age": None, "city": 2}, {"age": 70, "city": None}]
    frame = pd.DataFrame(records).convert_dtypes()
    with_nat = frame.astype(object).where(frame.notna(), pd.NaT)
    for X in (pd.DataFrame(records), frame, with_nat, pl.DataFrame(records), pd.Series(records), iter(records)):
        assert learned(X, named=NAMED) == learned(records, named=NAMED)
    assert learned(frame.iloc[1], "a", [1], named=NAMED) == learned(records[1], "a", [1], named=NAMED)
    with pytest.raises(Refusal, match="the features are named"):
        learned(sparse.csr_matrix(ROWS), named=NAMED)


def test_any_collection_holds_candidates():
    items = pd.DataFrame({"id": [10, 11, 12], "in_stock": [False, True, True]})
    stocked, bandit = items.id[items.in_stock], Bandit(dimension=1)
    for offer in ({11, 12}, stocked, stocked.to_frame(), pd.Index(stocked), pl.Series([11, 12]), iter([11, 12])):
        assert bandit.recommend([[1]] * 2, candidates=offer, exclude={12}).arms.tolist() == [11, 11]
    for offers in ([{1}, {2}], pd.Series([[1], [2]], index=[5, 0]), pl.Series([[1], [2]]), np.array([[1], [2]])):
        assert bandit.recommend([[1]] * 2, candidates=offers).arms.tolist() == [1, 2]
    for offer, cause in [(items, "pass one of its columns"), ("ab", "expected a list"), ([None, "ab"], r"\[1\] is")]:
        with pytest.raises(Refusal, match=cause):
            bandit.recommend([[1]] * 2, candidates=offer)


def test_arms_and_rewards_line_up_by_order_and_not_by_index():
    log = pd.DataFrame({"arm": list("aab"), "click": [True, False, True]}, index=[2, 0, 1])
    for arms, rewards in [(log.arm, log.click), (log[["arm"]], log[["click"]]), (pl.Series(list("aab")), [1, 0, 1])]:
        assert learned(ROWS, arms, rewards) == learned(ROWS, "aab")
    with pytest.raises(Refusal, match="arms is a set"):
        learned(ROWS, {"a", "b", "c"})
    with pytest.raises(Refusal, match=r"rewards\[1\] is nan"):
        learned(ROWS, rewards=pd.Series([1, None, 0], dtype="Int64"))


def test_datetimes_forget_as_their_seconds_do():
    times = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(3)]
    seconds, series = np.array([each.timestamp() for each in times]), pd.Series(times)
    naive, options = series.dt.tz_localize(None), {"dimension": 2, "half_life_seconds": 3600}
    expected = learned(ROWS, at_seconds=seconds, **options)
    assert expected != learned(ROWS)

    forms = [times, series.dt.tz_convert("Asia/Tokyo"), naive, naive.to_numpy("datetime64[ns]"), pl.Series(times)]
    for form in (*forms, pd.DatetimeIndex(series), list(map(str, times)), seconds * 1000):
        assert learned(ROWS, at_seconds=form, **options) == expected
    for bad in (naive.where([True, False, True]), np.array(["NaT"], "datetime64[s]"), seconds[:2], -1, None):
        with pytest.raises(Refusal, match="at_seconds"):
            learned(ROWS, at_seconds=bad, **options)
