import csv
import json

import duckdb
import pytest

from linucb.core.history.impression_log import Impression
from linucb.errors import Failure, Misuse
from linucb.offline.logs.export import write_log
from linucb.settings.layout import Layout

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
