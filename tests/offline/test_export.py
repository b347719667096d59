import csv
import json
from pathlib import Path

import duckdb
import pytest

from linucb.bandit.features.encoder import Encoder
from linucb.core.history.impression_log import Impression
from linucb.errors import Failure, Misuse
from linucb.offline.logs.export import write_log
from linucb.offline.logs.reader import arm_spans, read_log
from linucb.settings.layout import Layout
from linucb.settings.rules import Rules

SAMPLES = Path(__file__).parent / "samples"  # written by the first release
FORMATS = ["log.csv", "log.jsonl", "log.parquet"]
NAMED = {"age": {"type": "number", "min": 0, "max": 100}, "os": {"type": "category", "values": ["ios"]}}
PLAIN = Layout(dimension=2)
TEXTS = ["=1+1", "+a", "-1", "@sum", "\t=1", "'quoted", 'say "hi", twice\n=2', "007", "ünï", "null"]


def impression(text="a", time_ms=0):
    return Impression(text, time_ms, text, 0, 0.1, 1 / 3, False, 7, [text, "b"], [], None, [0.1 + 0.2, 1e-300])


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl", "log.jsonl.gz", "LOG.CSV", "log.csv.gz"])
def test_rows_come_in_order_of_time_with_the_version(tmp_path, name):
    assert write_log(tmp_path / name, PLAIN, [[impression("c", 30), impression("a", 10)], [impression("b", 20)]]) == 3
    rows = duckdb.sql(f"SELECT arm, probability, linucb_log FROM '{tmp_path / name}'").fetchall()
    assert rows == [(arm, 1 / 3, 2) for arm in "abc"]
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_no_cell_of_a_csv_starts_a_formula(tmp_path):
    write_log(tmp_path / "log.csv", PLAIN, [[impression(text, nth) for nth, text in enumerate(TEXTS)]])
    with (tmp_path / "log.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert not [cell for row in rows for cell in row.values() if cell.lstrip().startswith(("=", "+", "-", "@"))]
    assert [row["arm"].removeprefix("'") for row in rows] == [json.loads(row["candidates"])[0] for row in rows] == TEXTS


def test_an_empty_period_still_has_its_columns(tmp_path):
    assert write_log(tmp_path / "log.parquet", PLAIN, [[]]) == 0
    assert duckdb.sql(f"SELECT count(arm) FROM '{tmp_path / 'log.parquet'}'").fetchall() == [(0,)]


def test_a_failed_export_keeps_the_old_file(tmp_path):
    def batches():
        yield [impression()]
        raise Failure("the broker is gone")

    (tmp_path / "log.csv").write_text("old")
    with pytest.raises(Failure):
        write_log(tmp_path / "log.csv", PLAIN, batches())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [("log.xlsx", "end it in one of"), ("absent/log.csv", "does not exist")])
def test_an_unusable_name_is_misuse(tmp_path, name, cause):
    with pytest.raises(Misuse, match=cause):
        write_log(tmp_path / name, PLAIN, [])


def read(path, **settings):
    (batch,) = read_log(path, Rules(**settings))
    return batch


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_an_export_of_the_first_version_opens_whole(sample):
    batch = read(sample, features={"named": NAMED} if "named" in sample.name else {"dimension": 4})
    assert (batch.event_ids.tolist(), batch.arms.tolist()) == (["e1", "e2"], ["=a", "007"])
    assert batch.X.tolist() == batch.candidate_features[0].tolist() == [[1, 0.5, 1, 0], [1, -0.5, 0, 1]]
    assert (batch.rewards.tolist(), batch.probabilities.tolist(), batch.slots.tolist()) == ([1, 0], [0.5, 0.25], [0, 1])
    assert (batch.candidates, batch.exclude, batch.seconds[0]) == ({0: ["=a", "007"]}, {1: ["b"]}, 1_738_315_800)


def shown(x, **more):
    return Impression("e", 0, "a", 0, 1.0, 0.5, False, 7, ["a"], [], [x], x, **more)


def test_each_feature_column_has_its_name(tmp_path):
    write_log(tmp_path / "log.parquet", Layout(named=NAMED), [[shown([1, 0.5, 1, 0])]])
    query = f"""SELECT "(intercept)", age, "os=ios", "os=(other)" FROM '{tmp_path}/log.parquet'"""
    assert duckdb.sql(query).fetchall() == [(1, 0.5, 1, 0)]


@pytest.mark.parametrize("name", FORMATS)
def test_odd_names_stay_text_and_apart(tmp_path, name):
    flags = {each: {"type": "boolean"} for each in ["=cmd()", "reward", "slot", "a\nb", 'say "hi"', "$1", "@x"]}
    named = flags | {"city": {"type": "category", "values": ["Oslo", "oslo", "oslo ", "new york", "newyork"]}}
    x = [nth / 16 for nth in range(Layout(named=named).width)]
    write_log(tmp_path / name, Layout(named=named), [[shown(x)]])
    batch = read(tmp_path / name, features={"named": named}, fields={"position": "slot", "first_position": 1})
    assert (batch.X.tolist(), batch.rewards[0], batch.slots[0]) == ([x], 1, 0)
    assert not [each for each in duckdb.sql(f"FROM '{tmp_path / name}'").columns if each.startswith(("=", "@"))]


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_still_reads_after_a_feature_is_added_and_not_after_one_is_changed(tmp_path, name, capsys):
    write_log(tmp_path / name, Layout(named=NAMED), [[shown([1, 0.5, 1, 0])]])
    later = NAMED | {"member": {"type": "boolean"}}
    batch = read(tmp_path / name, features={"named": later})
    live, _ = Encoder(Layout(named=later))([{"age": 75, "os": "ios"}])
    assert batch.X.tolist() == batch.candidate_features[0].tolist() == live.tolist()
    assert "1 rows are older than member" in capsys.readouterr().err
    with pytest.raises(Failure, match="exported under other features"):
        read(tmp_path / name, features={"named": later | {"age": {"type": "number", "min": 0, "max": 90}}})


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_still_reads_after_a_crossed_category_gains_a_value(tmp_path, name, capsys):
    earlier, context = NAMED | {"both": {"type": "cross", "of": ["age", "os"]}}, {"age": 75, "os": "ios"}
    later = earlier | {"os": {"type": "category", "values": ["web", "ios"]}}
    (then,), (now,) = (Encoder(Layout(named=named))([context])[0].tolist() for named in (earlier, later))
    write_log(tmp_path / name, Layout(named=earlier), [[shown(then)]])
    assert read(tmp_path / name, features={"named": later}).X.tolist() == [now]
    assert "1 rows are older than os=web," in capsys.readouterr().err


def test_an_export_of_lists_still_reads_after_they_grow(tmp_path):
    write_log(tmp_path / "log.csv", PLAIN, [[shown([0.5, 2])]])
    assert read(tmp_path / "log.csv", features={"dimension": 3}).X.tolist() == [[0.5, 2, 0]]


@pytest.mark.parametrize("name", FORMATS)
def test_groups_and_editors_rules_come_back(tmp_path, name):
    held_out = shown([0, 1], group="holdout", eligible=0, where={"topic": ["sport", 7]})
    held_out.event_id, held_out.arm = "a", "a baseline"
    write_log(tmp_path / name, PLAIN, [[held_out, shown([0, 1])]])
    batch = read(tmp_path / name, features={"dimension": 2})
    assert (batch.groups.tolist(), batch.eligible.tolist()) == (["holdout", None], [0, -1])
    assert batch.where == {0: {"topic": ["sport", 7]}}
    assert list(arm_spans(tmp_path / name, Rules())) == ["a"]
