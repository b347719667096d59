"""A value that has been through a file is encoded exactly as the service encodes it in an event."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

from linucb.bandit.features.encoder import Encoder
from linucb.offline.logs.reader import read_log
from linucb.settings.rules import Rules

WORDS = ["new york", "a,b", "x;y|z", 'say "hi"', "two\nlines", "007", "1.10", "1.0", "NA", "None", "Zürich", "=1+1"]
VERSIONS = ["1.0", "2.0"]
NAMED = {
    "age": {"type": "number", "min": -10, "max": 1000},
    "member": {"type": "boolean"},
    "city": {"type": "category", "values": WORDS[:8]},
    "town": {"type": "category", "buckets": 64},
    "tier": {"type": "category", "buckets": 64},
    "size": {"type": "category", "buckets": 64},
    "flag": {"type": "category", "buckets": 64},
    "version": {"type": "category", "values": VERSIONS},
    "tags": {"type": "categories", "buckets": 64},
    "tag": {"type": "categories", "buckets": 64},
    "shelves": {"type": "categories", "values": [1, 2]},
    "taste": {"type": "vector", "size": 5, "columns": 3},
    "both": {"type": "cross", "of": ["member", "city"]},
}
RULES = Rules(features={"named": NAMED})


def contexts(seed):
    random = np.random.default_rng(seed)

    def one_of(values):
        return values[random.integers(len(values))]

    for _ in range(150):
        features = {
            "age": one_of([random.normal(0, 1000), int(random.integers(100)), 1.125, 1e-7]),
            "member": one_of([True, False]),
            "city": one_of(WORDS),
            "town": one_of(WORDS),
            "tier": one_of([1, 2, 30, -4]),
            "size": one_of([1.0, 2.5, 0.125]),
            "flag": one_of([True, False]),
            "version": one_of(VERSIONS),
            "tags": [one_of(WORDS) for _ in range(random.integers(4))],
            "tag": one_of(WORDS),
            "shelves": random.integers(4, size=2).tolist(),
            "taste": random.normal(size=5).tolist(),
        }
        yield {name: value for name, value in features.items() if random.random() < 0.8}


def as_json_lines(rows, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def as_pandas_csv(rows, path):
    pd.DataFrame(rows).to_csv(path)


def as_european_csv(rows, path):
    pd.DataFrame(rows).to_csv(path, sep=";", decimal=",", na_rep=r"\N", index=False)


def as_parquet(rows, path):
    as_json_lines(rows, lines := path.with_suffix(".jsonl"))
    duckdb.sql(f"COPY (FROM '{lines}') TO '{path}' (FORMAT parquet)")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("save", [as_json_lines, as_pandas_csv, as_european_csv, as_parquet])
def test_every_type_of_feature_is_encoded_as_it_is_live(tmp_path, save, seed):
    sent = list(contexts(seed))
    live, findings = Encoder(RULES.features)(sent)
    save([{"arm": "a", "reward": 0, **features} for features in sent], tmp_path / "log")
    (batch,) = read_log(tmp_path / "log", RULES)
    assert not findings.refusals
    assert np.array_equal(batch.X, live)
