"""What a catalogue file changes."""

from linucb.admin.catalogue.plan import plan_import
from linucb.bandit.model.arms import Arms
from linucb.events import Arm
from linucb.settings.layout import Layout

NOW = 1_800_000_000_000
TABLE = Arms(Layout())
CATALOGUE = [
    Arm("a", "paused", {"category": "sport", "price": 1}, ends_at=NOW + 1, pin=1),
    Arm("b", features=[0.5]),
    Arm("ended", ends_at=NOW),
    Arm("gone", "retired"),
]


def planned(*rows, columns=("arm", "price", "ends_at"), sync=False):
    catalogue, unstated = {arm.arm: arm for arm in CATALOGUE}, {row.arm for row in rows if row.status == "active"}
    return plan_import(TABLE, catalogue, rows, columns=columns, without_status=unstated, sync=sync, time_ms=NOW)


def test_a_row_keeps_all_that_it_leaves_out():
    plan = planned(Arm("a", features={"price": 2}), Arm("b", features=[0.5, 0]), Arm("gone"), Arm("new"))

    assert plan.edits[:2] == [
        Arm("gone", "retired"),
        Arm("a", "paused", {"category": "sport", "price": 2}, ends_at=NOW + 1, pin=1),
    ]
    assert (plan.added, plan.changed, plan.retired, plan.missing, plan.unchanged) == (["new"], ["a"], [], [], 2)


def test_a_whole_object_of_features_replaces_the_one_before():
    assert planned(Arm("a", features={"price": 2}), columns=["arm", "features"]).edits[0].features == {"price": 2}


def test_sync_clears_empty_cells_and_retires_missing_arms_but_keeps_what_has_no_column():
    plan = planned(Arm("a"), Arm("gone"), sync=True)

    assert plan.edits == [
        Arm("b", "retired"),
        Arm("a", "paused", {"category": "sport"}, ends_at=None, pin=1),
        Arm("gone", ends_at=None),
    ]
    assert (plan.missing, plan.live, plan.added) == (["b"], 2, ["gone"])
