"""Join, the writer and the model on generated journals, against the plain join."""

from collections import Counter

import numpy as np
import pytest

from linucb.core.join.changes import Changes, Outcome
from linucb.core.join.join import Join
from linucb.core.join.writer import PartitionState, next_update
from linucb.core.journal import records as journal
from tests.support.memory import Loop, tangled
from tests.support.oracle import differences

SEEDS = range(12)


def flat(changes):
    """In an order that does not depend on slicing."""
    rows = zip(changes.rows.tolist(), changes.arms.tolist(), changes.X.tolist(), strict=True)
    return sorted(rows), sorted(changes.counts.tolist())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_model_equals_the_plain_join(seed):
    loop = tangled(seed, partitions=3)
    assert differences(loop.learn(), loop.recomputed()) == []


def test_the_generated_journals_meet_every_outcome():
    met = Counter()
    for seed in SEEDS[:4]:
        loop = tangled(seed)
        loop.learn()
        met.update(loop.outcomes)
    assert set(met) == {outcome.name.lower() for outcome in Outcome} - {"damaged"}


@pytest.mark.parametrize("seed", SEEDS)
def test_slicing_changes_nothing(seed):
    (records,), draw = tangled(seed).journal, np.random.default_rng(seed)
    whole = Join(2, 0)
    expected = flat(whole.fold(records))
    for cuts in (range(len(records)), sorted(draw.integers(len(records), size=8))):
        join = Join(2, 0)
        parts = [join.fold(records[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert (flat(Changes.joined(parts)), join.pending) == (expected, whole.pending)


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_a_new_join_recovers_exactly_at_every_cut_point(seed):
    (records,) = tangled(seed).journal
    whole, old, end = Join(2, 0), Join(2, 0), journal.position_of(len(records))
    expected = whole.fold(records)
    for record in records:
        old.fold([record])
        new = Join(2, old.recovery_offset)
        recovered = new.fold(records[old.recovery_offset :])
        assert flat(recovered.between(old.position, end)) == flat(expected.between(old.position, end))
        assert new.pending == whole.pending
    assert old.recovery_offset > len(records) / 2


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_rival_writers_with_lost_late_and_repeated_updates_learn_everything_once(seed, monkeypatch):
    monkeypatch.setattr("linucb.core.join.writer.MAX_UPDATE_BYTES", 400)
    loop, draw = tangled(seed, partitions=2, learning=False), np.random.default_rng(seed)
    writers, in_flight, taken = [{}, {}], [], Counter()
    for _ in range(200):
        states, partition = writers[draw.integers(2)], draw.integers(2).item()
        if partition not in states or draw.random() < 0.1:
            states[partition] = PartitionState(loop.model, partition)
        start = journal.offset_of(states[partition].join.position)
        states[partition].fold(loop.model, loop.journal[partition][start : start + draw.integers(20)])
        if written := next_update(loop.model, states, loop.now_ms):
            in_flight = [*in_flight[-2:], written[0]]
        if in_flight:
            taken[loop.submit(in_flight[draw.integers(len(in_flight))])] += 1
    loop.restart()
    assert differences(loop.learn(), loop.recomputed()) == []
    assert min(taken[True], taken[False]) > 5


def test_more_open_events_than_one_block_or_run_are_matched():
    loop = Loop(journal={"partitions": 1, "max_open_events": 9000})
    for turn in range(8):
        loop.contexts([loop.context() for _ in range(1500)])
        loop.rewards([{"event_id": f"e{number}", "reward": 1} for number in range(turn, 1500 * turn, 37)])
        loop.learn()
    assert differences(loop.arms(), loop.recomputed()) == []
    assert loop.outcomes["capped"] > 2000 and loop.outcomes["credited"] > 500


def test_a_mark_for_a_deleted_journal_closes_nothing_in_the_new_one():
    loop = Loop(journal={"partitions": 1})
    loop.contexts([loop.context(event_id="shown", candidates=["a"])])
    loop.append(0, journal.FORMAT.encode(journal.Mark(500)))
    loop.rewards([{"event_id": "shown", "reward": 1}])

    assert loop.learn()["a"]["clicks"] == 1


def test_gaps_between_offsets_are_harmless():
    loop = Loop(arms=["a"], journal={"partitions": 1})
    loop.reward(loop.ask())
    records = [(offset, *record[1:]) for offset, record in zip((5, 90), loop.journal[0], strict=True)]
    for end in (1, 2):
        loop.take_over()
        loop.writers[0].fold(loop.model, records[:end])
        assert loop.submit(next_update(loop.model, loop.writers, loop.now_ms)[0])
    assert (loop.arms()["a"]["impressions"], loop.arms()["a"]["clicks"]) == (1, 1)


def test_a_backlog_of_many_updates_is_drafted_only_a_few_times_over(monkeypatch):
    monkeypatch.setattr("linucb.core.join.writer.MAX_UPDATE_BYTES", 5000)
    loop, drafted, next_range = Loop(arms=list(range(500)), journal={"partitions": 2}), [], PartitionState.next_range

    def counting(*arguments):
        covered, changes = next_range(*arguments)
        drafted.append(len(changes.rows))
        return covered, changes

    monkeypatch.setattr(PartitionState, "next_range", counting)
    loop.contexts([loop.context() for _ in range(4000)])

    assert differences(loop.learn(), loop.recomputed()) == []
    assert 4000 <= sum(drafted) < 4 * 4000
