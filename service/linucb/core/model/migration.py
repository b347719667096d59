"""Migrates the sums of one model into another, matching arms and features by name."""

from dataclasses import replace

import numpy as np
from msgspec.structs import astuple

from linucb.bandit.features.arm_encoder import check_numbers
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.retired import RetiredSums
from linucb.bandit.model.statistics import Sums
from linucb.errors import Refusal
from linucb.events import Arm
from linucb.settings.layout import Layout


def misfit(source: Arms, target: Arms, arm_limit: int, time_ms: int = 0) -> str | None:
    """Returns why `source` cannot be migrated, or None. Unnamed columns fit only an identical layout."""
    theirs, ours = source.layout, target.layout
    by_name = all(each.named and not each.reduction for each in (theirs, ours))
    if not by_name and theirs.declared() != ours.declared():
        return f"it has {theirs} and the settings have {ours}; only named features without a reduction carry over"
    if (listed := np.count_nonzero(source.is_live(time_ms))) > arm_limit:
        return f"its catalogue has {listed:,} arms; with these features the limit is {arm_limit:,}"
    try:
        for arm, index in source.index.items():
            if isinstance(values := source.values_of(index), list):
                check_numbers(arm, values, ours.width)
    except Refusal as refusal:
        return refusal.message
    return None


def columns_left(source: Layout, target: Layout) -> tuple[list[str], list[str]]:
    """Returns the columns that only `source` has, and those that only `target` has."""
    shared = {target.columns[here] for here, _ in target.shared_columns(source)}
    dropped, new = ([column for column in each.columns if column not in shared] for each in (source, target))
    return dropped, new


def catalogue_changes(source: Arms, target: Arms) -> list[tuple[Arm, Status]]:
    """Returns the compact entries, each with its status, that restore `source`'s in `target`. Newer arms stay."""
    ids, changes = list(source.index), []
    for arm, then, now in zip(ids, source.status_of(ids).tolist(), target.status_of(ids).tolist(), strict=True):
        if then == Status.UNLISTED and now != Status.RETIRED:
            continue
        old, new = (table.entry(table.find([arm])[0], is_compact=True) for table in (source, target))
        if Status(then).word != Status(now).word or astuple(old)[2:] != astuple(new)[2:]:
            changes.append((old, Status.ACTIVE if then == Status.STARTING else Status(then)))
    return changes


def with_catalogue_of(source: Arms, target: Arms) -> Arms:
    """Returns `target`'s catalogue after `catalogue_changes`, without its sums, for `migrated`."""
    result = target.unlearned()
    for change in catalogue_changes(source, target):
        result.put_checked(*change)
    return result


def migrated(source: Arms, target: Arms, *, with_catalogue: bool) -> Arms:
    """Returns arms with `target`'s catalogue and layout and `source`'s sums, which are not decayed for their age.

    A column that `source` lacks starts at zero, and a retired arm stays empty. With `with_catalogue`, an arm
    that `target`'s catalogue does not mention takes its entry from `source`.

    The prior and the retired arms' sums are `source`'s too, with those of the arms that only `target` has retired.
    A prior does not carry over to other columns, or to other arm features.
    """
    if not source.encoder.is_like(target.encoder):
        source = source.described(target.encoder)
    result, ids = target.unlearned(), source.ids[: len(source)].tolist()
    if with_catalogue:
        result.retired = result.retired.including(source.retired.hashes).ending(source.retired.ended, len(source))
        unmentioned = target.status[target.find(ids)] == Status.UNLISTED
        for index in (unmentioned & (source.status[: len(ids)] != Status.UNLISTED)).nonzero()[0].tolist():
            result.put_checked(source.entry(index, is_compact=True))
    arms = result.enter(ids)

    sums, tick = _in_layout(source.sums[: len(ids)], source.layout, target.layout), result.clock.tick
    result.add(arms, sums)

    old_sums, old_features = source.retired_sums.table(source.clock.tick, source.features.shape[1])
    kept = RetiredSums(target.layout.width).including(
        _in_layout(old_sums, source.layout, target.layout), old_features, source.retired_sums.values, tick
    )
    retired_since = np.flatnonzero(result.status[arms] == Status.RETIRED)
    kept = replace(kept, counts=source.retired_sums.counts)
    result.retired_sums = kept.including(sums, source.features, source.values, tick, retired_since)
    result.prior = source.prior if source.layout.declared() == target.layout.declared() else None
    return result


def _in_layout(old: Sums, source: Layout, target: Layout) -> Sums:
    if source.declared() == target.declared():
        return old
    here, there = np.array(target.shared_columns(source), np.int64).reshape(-1, 2).T
    new = Sums.zeros(len(old.totals), target.width)
    new.S[:, here[:, None], here] = old.S[:, there[:, None], there]
    new.s[:, here], new.c[:, here], new.totals[:] = old.s[:, there], old.c[:, there], old.totals
    return new
