import json

import duckdb
import pytest

from linucb.bandit.model.arms import Status
from linucb.errors import Misuse
from linucb.events import Arm
from linucb.offline.catalogue import read_catalogue
from linucb.offline.logs.reader import read_log
from linucb.offline.train import trained
from linucb.settings.rules import Rules

PLAIN = Rules()
NAMED = Rules(
    features={"dimension": 1},
    arm_features={
        "named": {
            "price": {"type": "number", "min": 0, "max": 2000},
            "topics": {"type": "categories", "buckets": 4},
            "embedding": {"type": "vector", "size": 2},
        }
    },
)
DAY_MS = 1_738_281_600_000


@pytest.fixture
def read(tmp_path):
    def read(content, rules=PLAIN, *arguments, **options):
        (tmp_path / "arms").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_catalogue(tmp_path / "arms", rules, *arguments, **options)

    return read


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ('arm,status,features\n7,,"[0.5, 1]"\né,paused,"[0, 2]"\n', []),
        ("\ufeffStories, May\r\n\r\nStatus; ARM ;features\r\nActive;7;[0.5, 1]\r\n;;\r\nPAUSED;é;[0, 2]\r\n", []),
        ('"arm"\tx\tY\tstatus\ttitle\n7\t0.5\t1\né\t0\t2\tpaused\tTwo', ["x", "y"]),
        ("arm;x;y;status\n7;0,5;1;\né;0;2,0;paused", ["x", "y"]),
        ('{"arm": 7.0, "features": [0.5, 1]}\n\n{"arm": "é", "status": "paused", "features": ["0", 2]}\n', []),
        ('[\n {"arm": 7, "x": 0.5, "y": 1},\n {"arm": "é", "status": "paused", "x": 0, "y": 2}\n]', ["x", "y"]),
    ],
)
def test_a_catalogue_reads_the_same_however_it_was_saved(read, text, columns):
    assert read(text, PLAIN, "arm", columns).arms == [Arm("7", "active", [0.5, 1]), Arm("é", "paused", [0, 2])]


def test_named_features_schedules_and_pins_come_from_their_columns(read):
    header = "Item ID,Title,Price,topics,embedding,Starts at,ends_at,pin\n"
    file = read(header + 'a,One,"1,250.5",new york,"[3, 4]",2025-01-31,none,2\nb,Two,,,,,,\n', NAMED, "item_id")
    features = {"price": 1250.5, "topics": "new york", "embedding": [3, 4]}
    assert file.arms == [Arm("a", features=features, starts_at=DAY_MS, ends_at=None, pin=2), Arm("b")]
    assert (file.ignored, len(file.used), file.without_status) == (["Title"], 7, {"a", "b"})
    assert "ignored Title" in file.notes[0]


def test_parquet_is_a_catalogue_too(tmp_path):
    row = "SELECT 7.0 AS arm, 9.5 AS price, ['a'] AS topics, DATE '2025-01-31' AS ends_at"
    duckdb.sql(f"COPY ({row}) TO '{tmp_path}/arms.parquet'")
    file = read_catalogue(tmp_path / "arms.parquet", NAMED)
    assert file.arms == [Arm("7", features={"price": 9.5, "topics": ["a"]}, ends_at=DAY_MS)]
    assert file.notes == ["the file has no column for these of arm_features.named: embedding"]


def test_a_listing_of_all_arms_lists_no_arm_that_was_only_a_candidate(read):
    listing = [{"arm": "a", "status": "retired"}, {"arm": "b", "status": "unlisted", "features": {"price": 3}}]
    file = read(json.dumps(listing, indent=2), NAMED)
    assert (file.arms, file.features) == ([Arm("a", "retired")], {"b": {"price": 3}})


def test_every_column_makes_features_of_numbers_and_text(read):
    file = read(",arm,status,price,kind\n0,a,active,2,x\n1,b,paused,,y\n", every_column=True)
    assert file.features == {"a": [2, 1, 0], "b": [0, 0, 1]}


def test_an_arm_may_be_called_total(read):
    assert [arm.arm for arm in read("arm,title,price\na,One,2\nTotal,An oil company,3\n").arms] == ["a", "Total"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name\na\n", "--id-column"),
        ('{"name": "a"}', "--id-column"),
        ("arm\n", "holds no arms"),
        ("Title\narm,status\na,\nb,asleep\n", "line 4: column status.*active, paused or retired"),
        ("arm,status\n,paused\n", "line 2: column arm is empty"),
        ("arm,features\na,[1,2]\n", "line 2: 3 cells"),
        ("arm,features\na,1 2\n", "line 2: column features .* a JSON list"),
        ("arm,features\na,[1e9]\n", "line 2: .* within ±1,000,000"),
        ("arm,title,price\na,One,2\nTotal,,2\n", "line 3: this row holds totals"),
        ("arm,title\na,One\nPrinted on Monday\n", "line 3: 1 cells"),
        ("arm,pin\na,0\n", "line 2: column pin"),
        ("arm,ends_at\na,45717\n", "line 2: column ends_at"),
        ('arm\n"a\nb\n', "not CSV"),
        ('{"arm": "a"}\n{"arm": \n', "line 2: not JSON"),
        ('[{"arm": "a"}, 7]', "item 2: expected a JSON object"),
        ("arm\né".encode("latin-1"), "line 2: column arm .* save the file as CSV UTF-8"),
    ],
)
def test_a_bad_catalogue_is_refused_with_its_line_and_cause(read, content, message):
    with pytest.raises(Misuse, match=message):
        read(content)


def test_training_takes_its_arms_and_their_features_from_a_catalogue(read, tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward,x0\nold,1,1\ngone,0,1\n")
    file = read("arm,status,price\nold,paused,500\nnew,,500\n", NAMED)
    table = trained(read_log(tmp_path / "log.csv", NAMED), NAMED, file)
    old, new, gone = table.find(["old", "new", "gone"])
    assert table.status[[old, new, gone]].tolist() == [Status.PAUSED, Status.ACTIVE, Status.UNLISTED]
    assert table.features[old].any() and table.features[old].tolist() == table.features[new].tolist()
