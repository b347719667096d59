"""The stored formats. The samples were written by the release that brought each version: never write them again.

A sample has one record a line, in Base64. Those of version 1 tell one story, in which `member` is the only feature: a
is shown four times to members, clicked once and cancelled once; b (as a non-member) and d (unknown, in a slot of weight
0.5) share a ranking, and d earns 3.
"""

from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from xxhash import xxh3_64_digest

from linucb import Bandit
from linucb.bandit.model.file import ModelFile
from linucb.core.experiment import summary as experiment
from linucb.core.join.writer import next_update
from linucb.core.journal import records as journal
from linucb.core.model import snapshots, updates
from linucb.core.model.model import Model
from linucb.core.model.summary import summary_of
from linucb.errors import Damaged, TooNew
from linucb.events import Arm
from linucb.settings.policy import Policy
from tests.support.fuzzing import mutations
from tests.support.memory import Loop
from tests.support.oracle import PlainLinUCB, differences

READERS = {
    "journal": journal.FORMAT.decode,
    "updates": updates.FORMAT.decode,
    "manifest": snapshots.FORMAT.decode,
    "model": lambda data: Model.from_file(ModelFile.from_bytes(data)),
}


def sample(name):
    return list(map(b64decode, (Path(__file__).parent / "samples" / f"{name}.b64").read_text().split()))


SAMPLES = {name: sample(f"{name}-1") for name in READERS}


def faults_of(model):
    plain = PlainLinUCB(2)
    for arm, x, reward in [("a", [1, 1], 1), *[("a", [1, 1], 0)] * 2, ("b", [1, -1], 0), ("d", [0.5, 0], 3)]:
        plain.learn(arm, x, reward)
    return differences({arm: vars(shown) for arm, shown in summary_of(model, Policy(l2=1)).arms.items()}, plain)


def sealed(body):
    return body + xxh3_64_digest(body)


def loop_with_the_sample_journal():
    loop = Loop(features={"dimension": 2}, journal={"partitions": 1})
    for value in SAMPLES["journal"]:
        loop.append(0, value)
    return loop


def test_the_sample_journal_is_read():
    loop = loop_with_the_sample_journal()
    loop.learn()
    assert (faults_of(loop.model), loop.pending) == ([], 0)
    details = journal.details_of(journal.FORMAT.decode(SAMPLES["journal"][1]))
    assert details.event_ids == ["ranked"] * 2
    assert [(offer.candidates, offer.exclude) for offer in details.offers] == [(["b", "d", "a"], ["a"])]


def test_the_sample_updates_are_read():
    genesis, *records = map(updates.FORMAT.decode, SAMPLES["updates"])
    model = Model.begin(genesis)
    file = ModelFile(model.arms, Policy(l2=1))
    assert all(model.apply(version, record, lambda _: file) for version, record in enumerate(records, 1))
    assert faults_of(model) == []
    stored = READERS["model"](SAMPLES["model"][0]).state
    assert msgspec.structs.replace(model.state, click_feed=stored.click_feed) == stored
    assert {type(record) for record in (genesis, *records)} == set(get_args(updates.ModelRecord)) - {
        updates.ArmLayout,
        updates.NewTopic,
        updates.Rewind,
    }


def test_the_sample_updates_of_version_2_are_read_and_only_those_are_written_as_version_2():
    values = sample("updates-2")
    records = list(map(updates.FORMAT.decode, values))
    assert records == [updates.Rewind("sample", True), updates.NewTopic("journal", "another", 1)]
    for value in (*SAMPLES["updates"], *values):
        assert updates.FORMAT.encode(updates.FORMAT.decode(value))[:3] == value[:3]


def test_the_sample_model_file_is_read_as_a_snapshot_and_by_the_library(tmp_path):
    model = READERS["model"](SAMPLES["model"][0])
    paused = summary_of(model, Policy(l2=1)).arms["c"]
    assert (faults_of(model), paused.status, paused.features) == ([], "paused", [0.5, 2])
    (tmp_path / "model").write_bytes(SAMPLES["model"][0])
    assert Bandit.load(tmp_path / "model").theta("d") == pytest.approx([1.2, 0])


def test_the_sample_catalogue_of_version_2_is_read_from_updates_and_from_a_model_file():
    genesis, *records = map(updates.FORMAT.decode, sample("catalogue-2"))
    replayed = Model.begin(genesis)
    assert all(replayed.apply(version, record, None) for version, record in enumerate(records, 1))
    features, start = {"category": "sport", "embedding": [0, -1, 0]}, 1_800_000_000_000
    for table in (replayed.arms, READERS["model"](*sample("model-2")).arms):
        assert table.entry(0) == Arm("a", "active", features, start, start + 3_600_000, 2)
        assert (table.features[0].tolist(), len(table.retired.ended)) == ([1, 1, 0, 0, 0, -1, 0], 1)


def test_the_sample_experiment_is_read_from_the_journal_from_updates_and_from_a_model_file():
    """Half are held out under seed 3. Ten users come, and one context without a user; the first user buys for 30."""
    genesis, *records = map(updates.FORMAT.decode, sample("experiment-updates"))
    replayed, loop = Model.begin(genesis), Loop(features={"dimension": 2}, journal={"partitions": 1})
    assert all(replayed.apply(version, record, None) for version, record in enumerate(records, 1))
    for value in sample("experiment-journal"):
        loop.append(0, value)
    loop.learn()
    for model in (loop.model, replayed, READERS["model"](*sample("experiment-model"))):
        lift = experiment.summary_of(model.state.experiment)
        groups = [(each.contexts, each.clicks, each.reward) for each in (lift.holdout, lift.bandit, lift.outside)]
        assert (lift.seed, lift.share, groups) == (3, 0.5, [(6, 1, 30), (4, 0, 0), (1, 0, 0)])
        assert (model.state.mean_reward, len(model.state.experiment.history())) == (30 / 11, 1)
    details = journal.details_of(journal.FORMAT.decode(sample("experiment-journal")[0]))
    assert (details.offers[0].where, details.eligible[-4:]) == (b'{"category":"sport"}', b"\2\0\0\0")


def test_the_sample_manifest_is_read():
    manifest = snapshots.FORMAT.decode(SAMPLES["manifest"][0])
    assert (manifest.version, manifest.offset, manifest.part_keys) == (8, 17, [b"sample/0", b"sample/1"])
    assert snapshots.restorable([manifest]) == [manifest]


@pytest.mark.parametrize("name", READERS)
def test_a_later_version_is_refused_with_the_remedy(name):
    with pytest.raises(TooNew, match=r"format 9.*upgrade"):
        READERS[name](sealed(SAMPLES[name][0][:-8].replace(b"\x01", b"\x09", 1)))


@pytest.mark.parametrize("name", READERS)
def test_any_damage_is_noticed_and_never_taken_for_a_later_version(name):
    for value in SAMPLES[name]:
        for data in (None, *(value[:end] for end in range(len(value))), *mutations(value, 500)):
            with pytest.raises(Damaged):
                READERS[name](data)


@pytest.mark.parametrize("name", READERS)
def test_nonsense_under_a_true_checksum_is_read_or_called_damaged(name):
    damaged = 0
    for value in SAMPLES[name]:
        for body in mutations(value[:-8], 3000 // len(SAMPLES[name])):
            try:
                with suppress(TooNew):
                    READERS[name](sealed(body))
            except Damaged:
                damaged += 1
    assert 500 < damaged < 3000


def test_join_counts_a_damaged_record_and_carries_on():
    loop, batch = loop_with_the_sample_journal(), journal.FORMAT.decode(SAMPLES["journal"][0])
    misshapen = [msgspec.structs.replace(batch, **{field: b"\0" * 8}) for field in ("rows", "features")]
    for value in (b"", b"{}", *mutations(SAMPLES["journal"][0], 20), *map(journal.FORMAT.encode, misshapen)):
        loop.journal[0].insert(1, (0, loop.now_ms, value))
    loop.journal[0] = [(offset, *record[1:]) for offset, record in enumerate(loop.journal[0])]
    loop.learn()
    assert (faults_of(loop.model), loop.outcomes["damaged"]) == ([], 24)


@pytest.mark.parametrize(
    "change",
    [
        {"arms": ["new"]},
        {"row_arms": b"\xff" * 4},
        {"sums": b""},
        {"row_features": b"\xff" * 16},
        {"ranges": [updates.PositionRange(1, 0, 1, 0)]},
    ],
)
def test_a_misshapen_update_changes_nothing(change):
    loop = loop_with_the_sample_journal()
    loop.fold()
    update, _ = next_update(loop.model, loop.writers, loop.now_ms)
    assert not loop.submit(msgspec.structs.replace(update, **change))
    assert list(loop.arms()) == ["a", "b"]
    assert loop.submit(update)
    assert faults_of(loop.model) == []
