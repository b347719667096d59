"""Works out what a catalogue file changes. It reads and writes nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import UNSET
from msgspec.structs import replace

from linucb.bandit.model.arms import Arms
from linucb.events import PLACEMENT, Arm


@dataclass
class Plan:
    edits: list[Arm] = field(default_factory=list)  # whole records, retirements first so that they make room
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)  # by a row of the file
    missing: list[str] = field(default_factory=list)  # retired because the file lacks them
    unchanged: int = 0
    live: int = 0  # before the import


def plan_import(
    table: Arms,
    catalogue: Mapping[str, Arm],
    rows: Sequence[Arm],
    *,
    columns: Collection[str],
    without_status: Collection[str],
    sync: bool,
    time_ms: int,
) -> Plan:
    """Lays the rows over the catalogue, in which whatever they leave out stays as it is.

    With `sync`, an empty cell in one of the `columns` clears its field, and live arms without a row are retired.
    """
    live = [arm for arm, entry in catalogue.items() if entry.status != "retired" and not has_ended(entry, time_ms)]
    plan = Plan(live=len(live), missing=sorted(set(live) - {str(row.arm) for row in rows}) if sync else [])
    plan.edits = [Arm(arm, "retired") for arm in plan.missing]
    for row in rows:
        arm = str(row.arm)
        before = catalogue.get(arm)
        if before and arm in without_status and not (sync and before.status == "retired"):
            row = replace(row, status=before.status)
        edit = _laid_over(before, row, columns, sync) if before else row
        plan.edits.append(edit)
        if (before is None or before.status == "retired") and edit.status != "retired":
            plan.added.append(arm)
        elif before is None or _effect(table, before) == _effect(table, edit):
            plan.unchanged += 1
        else:
            (plan.retired if edit.status == "retired" else plan.changed).append(arm)
    plan.edits.sort(key=lambda edit: edit.status != "retired")
    return plan


def has_ended(arm: Arm, time_ms: int) -> bool:
    return isinstance(arm.ends_at, int) and arm.ends_at <= time_ms


def _laid_over(before: Arm, row: Arm, columns: Collection[str], sync: bool) -> Arm:
    """A record replaces all of an arm's named features, so those that have no cell here are repeated."""
    emptied = {name for name in columns if sync}
    features = row.features
    if isinstance(before.features, dict) and not isinstance(features, list) and "features" not in columns:
        features = {name: value for name, value in before.features.items() if name not in emptied} | (features or {})
    elif features is None and "features" in emptied:
        features = []
    cleared = {name: None for name in PLACEMENT if name in emptied and getattr(row, name) is UNSET}
    return replace(row, features=features, **cleared).after(before)


def _effect(table: Arms, arm: Arm) -> list[object]:
    """Returns what is equal for two whole records that leave an arm the same."""
    kept = table.checked(arm)
    features = kept.features
    while isinstance(features, list) and features and features[-1] == 0:
        features = features[:-1]
    return [kept.status, features or None, *(getattr(kept, name) or None for name in PLACEMENT)]
