"""Files as warehouses, spreadsheets and other bandits write them."""

import json
from collections import Counter

import duckdb
import pytest

from linucb.errors import Failure, Misuse
from linucb.offline.database import open_duckdb
from linucb.offline.logs.reader import arm_spans, read_log
from linucb.offline.tables.samples import read_samples
from linucb.settings.rules import Rules

ONE = {"features": {"dimension": 1}}


def whole(path, notes=None, **settings):
    first, *others = read_log(path, Rules(**ONE | settings), notes=notes)
    return sum(others, first)


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / "table").write_text(text, "utf-8")
        return tmp_path / "table"

    return saved


def parquet(path, query, options=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(f"COPY ({query}) TO '{path}' (FORMAT parquet{options})")
    return path


@pytest.mark.parametrize(
    ("cells", "ids"), [("1.0 2.0 3", "1 2 3"), ("1.0 1.10", "1.0 1.10"), ("1.0 007", "1.0 007"), ("1.0 a", "1.0 a")]
)
def test_ids_lose_their_point_only_in_a_column_of_whole_numbers(saved, cells, ids):
    log = saved("arm,reward,x0\n" + "".join(f"{cell},0,1\n" for cell in cells.split()))
    assert whole(log).arms.tolist() == ids.split()


def test_a_float_is_the_same_arm_among_the_candidates(saved):
    batch = whole(saved([{"arm": 1.0, "reward": 1, "features": "[2]", "candidates": [1.0, {"arm": 2.0}]}]))
    assert (batch.arms[0], batch.candidates, batch.X[0, 0]) == ("1", {0: ["1", "2"]}, 2)


@pytest.mark.parametrize(
    ("delimiter", "cells", "numbers"),
    [
        (";", ["1.250,5", "1.250", "3,125"], [1250.5, 1250, 3.125]),
        (";", ["1,250"], [1.25]),
        (";", ["1.250"], [1.25]),
        (",", ['"1,250"', "0.5"], [1250, 0.5]),
        ("\t", ["1 250,5", "−0,5", "1,5E-2"], [1250.5, -0.5, 0.015]),
    ],
)
def test_numbers_follow_the_files_decimal_mark(saved, delimiter, cells, numbers):
    lines = [("arm", "reward", "x0"), *(("a", "0", cell) for cell in cells)]
    assert whole(saved("\n".join(map(delimiter.join, lines)))).X.ravel().tolist() == numbers


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('b,0,"1,250"', "column x0 is '1,250'"),
        ("1.23457E+11,0,1", "column arm .* no spreadsheet has rounded"),
        ("Total,1,1", "this row holds totals"),
    ],
)
def test_what_a_spreadsheet_left_in_doubt_is_refused(saved, row, message):
    with pytest.raises(Failure, match=f"line 3: {message}"):
        whole(saved(f"arm,reward,x0\na,1,1\n{row}\n"))


@pytest.mark.parametrize(
    ("column", "cell"), [("day", 20250131), ("day", 1738281600), ("time_ms", "2025-01-31"), ("time_ms", 1738281600000)]
)
def test_times_are_read_by_their_form(saved, column, cell):
    log = saved(f"arm,reward,x0,{column}\na,1,1,{cell}\n")
    assert whole(log, fields={"time": column}).seconds.tolist() == [1_738_281_600]


@pytest.mark.parametrize(
    "cells",
    [
        ("2025-01-31 00:00", "2025-01-31T00:00:01.5"),
        ("2025-01-31T01:00+01:00", "2025-01-31T00:00:01.5Z"),
        ("2025-01-31T01:00+01:00", "2025-01-31T00:00:01.5"),
        ("20250131", "31 Jan 2025 00:00:01.5"),
    ],
)
def test_a_column_of_times_follows_the_rule_for_one_time(saved, cells):
    log = saved("arm,reward,x0,time_ms\n" + "".join(f"a,1,1,{cell}\n" for cell in cells))
    assert whole(log).seconds.tolist() == [1_738_281_600, 1_738_281_601.5]


def test_times_that_a_spreadsheet_spoiled_are_refused_and_a_count_of_seconds_is_not(saved):
    def seconds(*cells):
        log = saved("arm,reward,x0,at\n" + "".join(f"a,1,1,{cell}\n" for cell in cells))
        return whole(log, fields={"time": "at"}).seconds

    assert seconds(*range(0, 50_000, 20))[-1] == 49_980
    with pytest.raises(Failure, match="serial number"):
        seconds(45_717.4, 45_718)
    with pytest.raises(Failure, match=r"line 2: .* no spreadsheet has rounded"):
        seconds("1.73828E+12")


def test_json_that_pandas_saved_by_column_is_named(saved):
    with pytest.raises(Failure, match='orient="records"'):
        whole(saved([{"arm": {"0": "a", "1": "b"}, "reward": {"0": 1, "1": 0}, "x0": {"0": 1, "1": 1}}]))


def test_keys_may_first_appear_late_in_json_lines_but_must_appear(saved):
    rows, notes = [{"arm": "a"}] * 5000, Counter()
    named = {"named": {"member": {"type": "boolean"}}}
    batch = whole(saved([*rows, {"arm": "b", "reward": 1, "member": True}]), notes, features=named)
    assert (len(batch), batch.rewards.sum(), batch.X[:, 1].sum()) == (5001, 1, 1)
    assert notes == {"rows without a reward count as no click": 5000, "values of member were missing": 5000}
    with pytest.raises(Failure, match="no column 'reward'"):
        whole(saved([{"arm": "b", "member": True, "click": 1}]), features=named)
    with pytest.raises(Failure, match="no column 'member'"):
        whole(saved([{"arm": "b", "reward": 1}]), features=named)


def test_a_list_in_a_csv_that_is_not_json_is_refused_or_remarked(saved):
    named, notes = {"named": {"tags": {"type": "categories", "buckets": 4}}}, Counter()
    with pytest.raises(Failure, match=r"line 2: column tags .* a JSON list"):
        whole(saved('arm,reward,tags\na,1,"{x,y}"\n'), features=named)
    whole(saved("arm,reward,tags\na,1,x|y\n"), notes, features=named)
    assert "write lists as JSON" in "".join(notes)


@pytest.mark.parametrize("pattern", ["", "part-*.parquet", "**/*"])
def test_a_folder_or_a_glob_is_one_log_in_the_order_of_its_names(tmp_path, pattern):
    for nth in (2, 10):
        parquet(tmp_path / f"part-{nth}.parquet", f"SELECT {nth}::DECIMAL(9, 0) AS arm, 1 AS reward, 0.5 AS x0")
    (tmp_path / "_SUCCESS").touch()
    assert whole(tmp_path / pattern).arms.tolist() == ["2", "10"]
    assert arm_spans(tmp_path / pattern, Rules()) == {"2": (1, 1), "10": (2, 2)}


def test_a_folders_name_fills_only_a_column_that_the_file_lacks(tmp_path):
    own = parquet(tmp_path / "own/arm=control/log.parquet", "SELECT 'a' AS arm, 1 AS reward, 0 AS x0")
    assert whole(own).arms.tolist() == whole(tmp_path / "own").arms.tolist() == ["a"]
    parquet(tmp_path / "split", "SELECT 'a/b' AS arm, 1 AS reward, 0 AS x0", ", PARTITION_BY arm")
    assert whole(tmp_path / "split").arms.tolist() == ["a/b"]


def test_a_path_without_a_table_is_named(tmp_path):
    with pytest.raises(Misuse, match="does not exist"):
        whole(tmp_path / "*.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(Failure, match="Delta"):
        whole(tmp_path)


def test_spark_vectors_are_lists(tmp_path):
    vectors = "[{type: 1, size: NULL, indices: NULL, values: [1.5, 2]}, {type: 0, size: 2, indices: [1], values: [3]}]"
    log = parquet(tmp_path / "log", f"SELECT 'a' AS arm, 1 AS reward, unnest({vectors}) AS features")
    assert whole(log, features={"dimension": 2}).X.tolist() == [[1.5, 2], [0, 3]]


def test_dsjson_gives_the_shown_action_and_a_reward_for_a_cost(saved):
    context = {"FromUrl": [{"User": {"member": True}}], "_multi": [{"_tag": "pasta"}, {"i": {"id": "salad"}}]}
    decision = {"_label_probability": 0.8, "Timestamp": "2025-01-31T00:00:00.0000000Z", "a": [2, 1], "c": context}
    costs = [{"_label_cost": -1}, {"_label_cost": 0, "a": [1, 2]}, {"_label_cost": 0, "_skipLearn": True}]
    rows = [{"RewardValue": 1}, *(decision | cost for cost in costs)]
    named = {"named": {"FromUrl.User.member": {"type": "boolean"}}}
    batch = whole(saved(rows), features=named)
    assert (batch.arms.tolist(), batch.rewards.tolist()) == (["salad", "pasta"], [1, 0])
    assert (batch.X.tolist(), batch.probabilities[0], batch.seconds[0]) == ([[1, 1]] * 2, 0.8, 1_738_281_600)
    assert batch.candidates[0] == ["salad", "pasta"]
    with pytest.raises(Failure, match=r"declare those .* under \[features.named\]"):
        whole(saved(rows))
    with pytest.raises(Failure, match="line 1: _label_cost is 1"):
        whole(saved([decision | {"_label_cost": 1}]), features=named)


def test_a_line_of_r6b_sets_the_users_flags(saved):
    batch = whole(saved("1317513291 id-1 1 |user 1 136 |id-1 |id-2\n"), features={"dimension": 136})
    assert (batch.X[0].nonzero()[0].tolist(), batch.probabilities[0], batch.arm_features) == ([0, 135], 0.5, {})


def test_samples_have_the_types_of_their_columns(saved):
    text = 'Stories, May\n\nid;price;new;tags\n007;1,5;TRUE;["a"]\n  \n8;n/a;false;\n9;2;;\n'
    assert read_samples(saved(text), 2) == [
        {"id": "007", "price": 1.5, "new": True, "tags": ["a"]},
        {"id": "8", "new": False},
    ]
    assert read_samples(saved("name\nnew york\nsan jose\n"), 1) == [{"name": "new york"}]


def test_duckdb_fetches_no_extension():
    with open_duckdb("") as database:
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
        assert database.execute(query).fetchall() == [("false",)] * 2
