import bz2
import gzip
import json
import lzma

import duckdb
import numpy as np
import pytest

from linucb.errors import Failure
from linucb.offline.logs.reader import read_log
from linucb.settings.rules import Rules

TWO = Rules(features={"dimension": 2})
NAMED = Rules(
    features={"named": {"age": {"type": "number", "min": 0, "max": 100}, "os": {"type": "category", "values": ["ios"]}}}
)
CSV = "arm,reward,probability,x0,x1\n007,1,0.5,0.25,1\nb,0,0.25,0.5,2\n"
ROWS = [
    {"arm": "007", "reward": 1, "probability": 0.5, "features": [0.25, 1]},
    {"arm": "b", "reward": 0, "probability": 0.25, "features": [0.5, 2]},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(content, rules=TWO, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        (batch,) = read_log(tmp_path / name, rules, **options)
        return batch

    return read


def assert_is_the_sample(batch):
    assert batch.arms.tolist() == ["007", "b"]
    assert batch.rewards.tolist() == [1, 0]
    assert batch.probabilities.tolist() == [0.5, 0.25]
    assert batch.X.tolist() == [[0.25, 1], [0.5, 2]]


SAVED = {
    "plain.csv": CSV,
    "semicolons.csv": CSV.replace(",", ";"),
    "tabs.tsv": CSV.replace(",", "\t"),
    "spaces.csv": CSV.replace(",", " , "),
    "windows.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "unicode.txt": CSV.replace(",", "\t").encode("utf-16"),
    "code-page.csv": CSV.replace("\n", ",Café\n").encode("cp1252"),
    "money.csv": CSV.replace("0.25,1", "$0.25,1 €"),
    "title.csv": "Clicks, March\n\n" + CSV + "\n,,,,\n",
    "capitals.csv": CSV.replace("arm,reward", "Arm,REWARD").replace(",1,0.5", ",TRUE,0.5"),
    "cell.csv": 'arm,reward,probability,features\n007,1,0.5,"[0.25, 1]"\nb,0,0.25,"[0.5,2]"\n',
    "export.csv": "arm,reward,probability,x0,x1,linucb_log\n'007,1,0.5,0.25,1,1\nb,0,0.25,0.5,2,1\n",
    "log.csv.gz": gzip.compress(CSV.encode()),
    "log.csv.bz2": bz2.compress(CSV.encode()),
    "log.jsonl.xz": lzma.compress(LINES.encode()),
    "list.json": json.dumps(ROWS, indent=2),
    "commas.csv": CSV.replace(",", ";").replace(".", ","),
    "blanks.txt": CSV.replace(",", "  "),
    "joined.csv": CSV.replace("b,", CSV.splitlines()[0] + "\nb,"),
    "unnamed-gzip": gzip.compress(LINES.encode()),
    "log.jsonl": "\n" + LINES + "\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(read, name):
    assert_is_the_sample(read(SAVED[name], name=name))


def test_a_column_is_found_under_its_name_as_words(read):
    batch = read("Event ID,arm,reward,Time Ms,x0,x1\ne1,a,1,2000,0,0\n")
    assert (batch.event_ids.tolist(), batch.seconds.tolist()) == (["e1"], [2])


@pytest.mark.parametrize("name", ["log[1].parquet", "log.csv.gz"])
def test_what_duckdb_writes_reads_the_same(tmp_path, name):
    (tmp_path / "in.jsonl").write_text(LINES)
    more = "TIMESTAMPTZ '2024-01-01 00:00:00+00' AS time, to_json([arm, 'c']) AS candidates"
    rows = f"SELECT *, {more} FROM '{tmp_path}/in.jsonl'"
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path / name}'")
    (batch,) = read_log(tmp_path / name, TWO)
    assert_is_the_sample(batch)
    assert batch.seconds.tolist() == [1_704_067_200] * 2
    assert batch.candidates == {0: ["007", "c"], 1: ["b", "c"]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c,maybe,0.5,1,1", "column reward is 'maybe'"),
        ("c,7,0.5,1,1", r"column reward is '7'; expected -1, or 0 to rewards.max \(1\)"),
        ("c,1,0,1,1", "column probability is '0'"),
        ("c,1,50%,1,1", "column probability is '50%'; expected a number"),
        ("c,1,0.5,1,", "column x1 is empty"),
        ("c,1,0.5,1,1e9", r"features\[1\] is 1000000000"),
        (",1,0.5,1,1", "column arm is empty"),
        ("c,1,0.5,1,1,1,1", "7 cells, where the header has 5"),
    ],
)
def test_a_bad_row_is_named_by_line_and_column_and_skipped_only_on_request(read, capsys, row, message):
    content = f"Title\n{CSV}\n{row}\n"
    with pytest.raises(Failure, match=f"line 6: {message}"):
        read(content)
    assert_is_the_sample(read(content, skip_bad=True))
    assert "1 bad rows were left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (LINES + '{"arm": \n', "log.jsonl", "line 3: not JSON"),
        (b"\x28\xb5\x2f\xfd", "log.csv.zst", "zstd -d"),
        (b"PK\x03\x04", "log.xlsx", "save the sheet as CSV"),
        ("shared |User new\n0:-1:0.5 |Action a\n", "log.vw", "Vowpal Wabbit's text format"),
        (gzip.compress(CSV.encode())[:-12], "log.csv.gz", "ended before"),
        (CSV.encode("utf-16-le"), "log.csv", "save it as UTF-8"),
        (b"PAR1 and no more", "log.parquet", "cannot read"),
        (CSV + '"c,1,1,1,1\n', "log.csv", "a quote is out of place"),
        (CSV.replace("arm", "item"), "log.csv", "no column 'arm'; name it in fields.arm"),
        ("item,click\na,1\n", "log.csv", r"Name the log's columns under \[fields\]"),
        ("arm,reward,x0,x1,x2\na,1,1,1,1\n", "log.csv", "has x2, but features.dimension is 2"),
        ("arm,reward,x0,x1\n", "log.csv", "holds no impressions"),
        ("arm,reward,x0,x1,linucb_log\na,1,1,1,3\n", "log.csv", "upgrade linucb-service"),
        ("", "log.csv", "holds no impressions"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_cannot_be_read_gets_its_cause(read, content, name, message):
    with pytest.raises(Failure, match=message):
        read(content, name=name)


def test_named_features_come_from_columns_from_an_object_or_already_encoded(read):
    expected = [[1, 0.5, 1, 0]]
    assert read("arm,reward,Age,os\na,1,75,ios\n", NAMED).X.tolist() == expected
    assert read('{"arm": "a", "reward": 1, "features": {"age": 75, "os": "ios"}}', NAMED).X.tolist() == expected
    encoded = read('{"arm": "a", "reward": 1, "encoded_features": [1, 0.5, 1, 0]}', NAMED)
    assert (encoded.X.tolist(), encoded.raw) == (expected, None)
    with pytest.raises(Failure, match="no column 'os'"):
        read("arm,reward,age\na,1,75\n", NAMED)


def test_an_export_is_refused_under_other_features_of_the_same_width(read):
    row = {"arm": "a", "reward": 1, "encoded_features": [1, 0.5, 1, 0], "linucb_layout": NAMED.features.fingerprint}
    other = Rules(features={"named": dict(reversed(NAMED.features.named.items())) | {"age": {"type": "boolean"}}})
    assert other.features.width == NAMED.features.width
    assert read(json.dumps(row), NAMED).X.tolist() == [row["encoded_features"]]
    with pytest.raises(Failure, match="exported under other features"):
        read(json.dumps(row), other)


def test_fields_map_a_foreign_log_and_an_export_still_reads(read):
    fields = {"arm": "shown.item", "reward": "click", "time": "at", "first_position": 1}
    rules = Rules(features={"dimension": 2}, fields=fields)
    row = {"shown": {"item": 7}, "click": True, "at": "1970-01-01 01:01:00+01:00", "position": 2, "features": [1, 2]}
    batch = read(json.dumps(row), rules)
    assert (batch.arms[0], batch.rewards[0], batch.seconds[0], batch.slots[0]) == ("7", 1, 60, 1)
    assert_is_the_sample(read(CSV, rules))


def test_rows_never_shown_are_left_out_and_counted(read, capsys):
    rows = [ROWS[0] | {"reward": -1}, ROWS[1] | {"reward": None, "candidates": ["a", "b"]}]
    batch = read("\n".join(map(json.dumps, rows)))
    assert (batch.lines.tolist(), batch.rewards.tolist(), batch.candidates) == ([2], [0], {0: ["a", "b"]})
    assert "1 rows with a reward of -1" in capsys.readouterr().err


@pytest.mark.parametrize(
    "more",
    [
        {"candidates": ["a", "b"], "candidate_features": [[1, 2], [3, 4]]},
        {"candidates": [{"arm": "a", "features": [1, 2]}, {"arm": "b", "features": [3, 4]}]},
    ],
)
def test_where_candidates_have_features_the_row_takes_those_of_its_arm(read, more):
    batch = read(json.dumps(ROWS[1] | more))
    assert batch.X.tolist() == [[3, 4]]
    assert batch.candidate_features[0].tolist() == [[1, 2], [3, 4]]


def test_a_yahoo_line_gives_the_user_the_pool_and_a_uniform_propensity(read):
    line = "1300000000 12 1 |user 2:0.25 3:0.75 4:0 5:0 6:0 1:1.0 |11 2:0.5 6:0.5 1:1.0 |12 7:1.0\n"
    batch = read(line, Rules(), "ydata.20090501")
    assert np.array_equal(batch.X, [[1, 0.25, 0.75, 0, 0, 0]])
    assert (batch.candidates, batch.probabilities[0], batch.seconds[0]) == ({0: ["11", "12"]}, 0.5, 1.3e9)
    assert batch.arm_features["11"] == [1, 0.5, 0, 0, 0, 0.5]
    with pytest.raises(Failure, match="line 2: 'user' has '2:x'"):
        read(line + line.replace("2:0.25", "2:x"), Rules())


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_the_message_for_a_missing_column_lists_the_unread_ones_too(tmp_path, name):
    duckdb.sql(f"COPY (SELECT 'a' AS arm, 1 AS clicked, 0 AS x0, 0 AS x1) TO '{tmp_path / name}'")

    with pytest.raises(Failure, match=r"has no .*reward.*It has .*clicked"):
        list(read_log(tmp_path / name, TWO))


def test_json_lines_whose_last_rows_have_no_reward_key_are_all_read(tmp_path):
    rows = [{"arm": "a", "features": [0, 1], **({"reward": 1} if nth < 5 else {})} for nth in range(5000)]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    rewards = np.concatenate([batch.rewards for batch in read_log(tmp_path / "log.jsonl", TWO)])
    assert (len(rewards), rewards.sum()) == (5000, 5)
