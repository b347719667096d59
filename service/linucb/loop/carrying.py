"""Carries the sums of one model over to another, by the names of arms and features."""

import numpy as np

from linucb.bandit.arms import UNKNOWN, Arms, Status, is_listed
from linucb.bandit.layout import Layout
from linucb.bandit.sums import Sums


def misfit(source: Arms, target: Arms, arm_limit: int) -> str | None:
    """Why `source` cannot be carried over, if so. Columns without names fit only the very same layout."""
    theirs, ours = source.layout, target.layout
    by_name = all(each.named and not each.reduction for each in (theirs, ours))
    if not by_name and theirs.declared() != ours.declared():
        return f"it has {theirs} and the settings have {ours}; only named features without a reduction carry over"
    if (listed := np.count_nonzero(is_listed(source.status))) > arm_limit:
        return f"its catalogue has {listed:,} arms; with these features the limit is {arm_limit:,}"
    return None


def columns_left(source: Layout, target: Layout) -> tuple[list[str], list[str]]:
    """The columns that are not carried over: those of `source`, and those of `target`."""
    shared = {target.columns[here] for here, _ in target.shared_columns(source)}
    dropped, new = ([column for column in each.columns if column not in shared] for each in (source, target))
    return dropped, new


def carried_over(source: Arms, target: Arms, *, with_catalogue: bool) -> Arms:
    """`target`'s catalogue and layout with `source`'s sums, which count as of now.

    A column that `source` lacks starts at zero, and a retired arm stays empty. With `with_catalogue`, an arm
    that `target`'s catalogue does not mention takes its status and features from `source`.
    """
    result, ids = target.copy(), source.ids[: len(source)].tolist()
    if with_catalogue:
        known = target.find(ids)
        unmentioned = (known == UNKNOWN) | (target.status[known] == Status.UNLISTED)
        for index in (unmentioned & (source.status[: len(ids)] != Status.UNLISTED)).nonzero()[0].tolist():
            status = max(Status(source.status[index]), Status.ACTIVE)
            result.describe(ids[index], status, source.features[index].tolist())
    arms = result.enter(ids)
    result.sums.moments[:], result.sums.totals[:] = 0, 0

    here, there = np.array(target.layout.shared_columns(source.layout), np.int64).reshape(-1, 2).T
    old, new = source.sums[: len(ids)], Sums.zeros(len(ids), target.layout.width)
    new.S[:, here[:, None], here] = old.S[:, there[:, None], there]
    new.s[:, here], new.c[:, here], new.totals[:] = old.s[:, there], old.c[:, there], old.totals
    result.add(arms, new)
    return result
