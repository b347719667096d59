"""Named arm features, schedules and pins, from the arms topic to the model and its snapshots."""

from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from benchmarks.churn import bytes_held_by, churn
from linucb.bandit.model import retired
from linucb.bandit.model.arms import Status
from linucb.bandit.model.prior_fit import fit_prior
from linucb.cli.summary import print_summary
from linucb.core.history.rollback import Rollback
from linucb.core.model import updates
from linucb.core.model.catalogue import edits_in
from linucb.core.model.migration import with_catalogue_of
from linucb.core.model.summary import summary_of, unused_arm_features
from linucb.events import Arm
from linucb.kafka.bootstrap import declare_arms
from tests.support.memory import START_MS, Loop, encoded

DAY = 86_400
HOUR_MS = 3_600_000
CATEGORY = {"category": {"type": "category", "values": ["sport", "science"]}}
PRICE = {"price": {"type": "number", "min": 0, "max": 100}}
STORY = {"arm": "a", "features": {"category": "sport", "price": 75}, "ends_at": START_MS + HOUR_MS, "pin": 2}


def declare(loop, named):
    """Starts a replica with these arm features."""
    loop.rules = loop.rules.model_copy(update={"arm_features": type(loop.rules.arm_features)(named=named)})
    declare_arms(loop.rules, SimpleNamespace(model=loop.model, append_and_wait=loop.submit))
    return loop


def entry(model, arm="a"):
    return model.arms.entry(model.arms.index[arm])


def formats(loop):
    return {value[2] for value in loop.updates} | {loop.snapshot()[len(b"LinUCB model\n")]}


def test_an_omitted_field_is_kept_null_clears_it_and_retiring_clears_all():
    loop = declare(Loop(), CATEGORY)
    loop.edit(STORY, {"arm": "a", "status": "paused", "starts_at": "2027-01-15T08:00:00Z"})
    assert entry(loop.restored()) == Arm("a", "paused", STORY["features"], START_MS, START_MS + HOUR_MS, 2)
    loop.edit({"arm": "a", "pin": None, "features": {}})
    assert entry(loop.model) == Arm("a", "active", [], START_MS, START_MS + HOUR_MS, None)
    loop.edit(STORY, {"arm": "a", "status": "retired", "pin": 1}, {"arm": "a"})
    assert entry(loop.model) == Arm("a", "active", [], None, None, None)


def test_two_records_merged_for_compaction_do_what_both_do():
    records = [STORY, {"arm": "a", "status": "paused", "pin": None}]
    both, compacted = Loop(), Loop()
    both.edit(*records)
    first, second = (msgspec.convert(record, Arm) for record in records)
    compacted.edit((b"a", msgspec.json.encode(second.after(first))))
    assert entry(compacted.model) == entry(both.model)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"features": {"price": "dear"}}, "features.price is 'dear'"),
        ({"features": {"prize": 1}}, "none of the declared"),
        ({"features": [1, 2]}, "expected an object"),
        ({"features": {"price": 1, "text": "x" * 20_000}}, "the limit is 16,384"),
        ({"starts_at": "soon"}, "starts_at is 'soon'"),
        ({"starts_at": START_MS, "ends_at": START_MS}, "must be later"),
        ({"pin": 101}, "pin"),
    ],
)
def test_a_bad_entry_is_refused_alone(fields, cause):
    loop = declare(Loop(), PRICE)
    refusals = loop.edit({"arm": "bad", **fields}, {"arm": "good"})
    assert cause in refusals[0].message
    assert list(loop.model.arms.index) == ["a", "b", "good"]


def test_a_key_may_be_json_text():
    loop = Loop()
    assert not loop.edit((b'"b"', None), (b'"c"', b'{"arm": "c"}'))
    assert [loop.arms()[arm]["status"] for arm in "abc"] == ["active", "retired", "active"]


def test_only_what_a_released_replica_cannot_follow_is_written_as_format_2():
    loop = declare(Loop(), {})
    loop.edit({"arm": "a", "features": [1, 2], "pin": None}, {"arm": "b", "features": {}})
    loop.train()
    assert formats(loop) == {1}
    for field in ("features", "ends_at", "pin"):
        loop = Loop()
        loop.edit({"arm": "a", field: STORY[field]})
        assert (loop.updates[-1][2], loop.snapshot()[13]) == (2, 2)


def test_a_new_declaration_encodes_live_and_retired_arms_anew_and_keeps_their_sums():
    loop = Loop(policy={"alpha": "auto", "model": "hybrid"})
    loop.edit(*({"arm": arm, "features": STORY["features"]} for arm in ("a", "old")), {"arm": "b", "features": [3, 4]})
    assert [loop.train(arm)[arm]["clicks"] for arm in ("a", "old")] == [1, 1]
    loop.edit({"arm": "old", "status": "retired"})
    sums = loop.model.arms.sums.packed()[:3]
    stale = updates.prior_update(fit_prior(loop.model.arms, loop.rules.policy), loop.model.version)
    for named, a, b in [(CATEGORY, [1, 1, 0, 0], [0] * 4), (PRICE, [1, 0.5], [0, 0]), ({}, [0, 0], [3, 4])]:
        declare(loop, named).restart()
        loop.submit(stale)
        table = loop.model.arms
        assert (table.features[:2].tolist(), table.retired_sums.table(0, len(a))[1].tolist()) == ([a, b], [a])
        assert np.array_equal(table.sums.packed()[:3], sums)
        assert table.prior is None


def test_an_import_and_a_rollback_encode_entries_as_the_model_now_does():
    then = declare(Loop(arms=[]), CATEGORY)
    then.edit(STORY)
    now = declare(Loop(arms=[]), PRICE)
    now.replace(then.snapshot(), catalogue=True)
    assert (entry(now.model), now.model.arms.features[0].tolist()) == (entry(then.model), [1, 0.5])
    now.edit({"arm": "a", "features": {"price": 0}, "pin": None})
    back = with_catalogue_of(then.model.arms, now.model.arms)
    assert (back.entry(0), back.features[0].tolist()) == (entry(then.model), [1, 0.5])


def test_a_batch_of_the_largest_arms_is_cut_into_records_that_fit():
    loop = Loop()
    arms = [{"arm": "é" * 250 + str(n), "features": {"text": "x" * 16_000}} for n in range(200)]
    for part in edits_in(list(map(encoded, arms))):
        assert not loop.edit(*arms[part])
    assert len(loop.model.arms) == 202


def test_an_ended_arm_frees_its_place_at_once_and_leaves_the_table_a_day_later():
    loop = Loop(arm_limit=3)
    loop.edit({"arm": "c", "ends_at": START_MS + 60_000})
    assert loop.edit({"arm": "d"})[0].code == "catalogue_full"
    answer = loop.ask(candidates=["c"])
    loop.wait(120)
    loop.reward(answer)
    assert not loop.edit({"arm": "d"})
    assert loop.edit({"arm": "c", "ends_at": None})[0].code == "catalogue_full"
    assert (loop.learn()["c"]["clicks"], loop.arms()["c"]["status"]) == (1, "ended")
    loop.wait(DAY)
    assert list(loop.train()) == ["a", "b", "d"]
    table = loop.restored().arms
    assert (table.status_of(["c"]).tolist(), table.retired_sums.counts[1]) == ([Status.RETIRED], 1)


def test_a_rollback_keeps_an_arm_that_ends_while_it_reads_the_journal():
    loop = Loop(journal={"partitions": 1})
    loop.edit({"arm": "a", "ends_at": START_MS + 1000})
    earlier = loop.restored()
    loop.wait(2 * DAY)
    loop.train("b")
    Rollback(earlier, loop.model).settle(0, loop.journal[0])
    assert (list(earlier.arms.index), list(loop.model.arms.index)) == (["a", "b"], ["b"])


def test_a_new_deployment_reads_a_topic_full_of_ended_arms():
    loop = Loop(arms=[], arm_limit=10)
    for batch in range(5):
        ended = [{"arm": f"{batch}-{n}", "ends_at": START_MS - n * HOUR_MS} for n in range(100)]
        assert not loop.edit(*ended, {"arm": batch})
        assert len(loop.model.arms) <= 15
    assert summary_of(loop.model, loop.rules.policy, START_MS).live_arms == 5


def test_a_year_of_churn_leaves_memory_and_snapshots_flat(monkeypatch):
    monkeypatch.setattr(retired, "_LEAST_ENDED", 64)
    monkeypatch.setattr(retired, "_KEPT_ARMS", 16)
    days = enumerate(churn(365, items_a_day=3, size=8, contexts=5), 1)
    early, late = [(bytes_held_by(loop.model), len(loop.snapshot())) for day, loop in days if day in (60, 365)]
    assert late == pytest.approx(early, rel=0.05)


def test_model_show_has_schedules_pins_and_the_mean_reward(capsys):
    loop = Loop(rewards={"max": 100})
    loop.edit(STORY, {"arm": "c", "starts_at": START_MS + 9 * HOUR_MS})
    loop.train("b", 30)
    print_summary(summary_of(loop.model, loop.rules.policy, START_MS + HOUR_MS), 30)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "3 arms (2 live, 1 ended)" in lines[0]
    rows = ["b active 1 30 100.00%", "c scheduled 2027-01-15T17:00Z 0", "a ended 2027-01-15T09:00Z 2 0"]
    assert all(any(line.startswith(row) for line in lines) for row in rows)


def test_check_says_when_arm_features_teach_nothing():
    loop = Loop(policy={"model": "hybrid"})
    assert "have no features" in unused_arm_features(loop.model, loop.rules)
    loop.edit(STORY)
    assert "declare them" in unused_arm_features(loop.model, loop.rules)
    assert unused_arm_features(loop.model, declare(loop, PRICE).rules) is None
