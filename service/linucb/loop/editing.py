"""Sorts the records of the arms topic into those that the catalogue takes and those that are refused."""

from collections.abc import Sequence

import numpy as np

from linucb.bandit.arms import is_listed
from linucb.bandit.refusal import Refusal
from linucb.loop.events import Arm
from linucb.loop.model import Model
from linucb.loop.reading import read_arm

RECORDS_AN_EDIT = 500  # of the largest allowed, this many fit one update
MAX_SHARED_WEIGHTS = 4096  # the hybrid model inverts a matrix with this many rows


def valid_arms(
    model: Model, records: Sequence[tuple[bytes | None, bytes | None]]
) -> tuple[list[Arm], dict[int, Refusal]]:
    """Takes (key, value) for each record. The refusals are by index."""
    listed = set(model.arms.ids[np.flatnonzero(is_listed(model.arms.status))].tolist())
    arms, refusals, limit = [], {}, model.state.arm_limit
    for index, (key, value) in enumerate(records):
        try:
            arm = _solvable(read_arm(key, value), model.arms.layout.width)
        except Refusal as refusal:
            refusals[index] = Refusal(refusal.code, refusal.message)
            continue
        if arm.status == "retired":
            listed.discard(arm.arm)
        elif arm.arm in listed or len(listed) < limit:
            listed.add(arm.arm)
        else:
            refusals[index] = Refusal("catalogue_full", f"the catalogue has its limit of {limit:,} arms; retire some")
            continue
        arms.append(arm)
    return arms, refusals


def _solvable(arm: Arm, width: int) -> Arm:
    """Checked under either model, since `policy.model` can change while the catalogue stays."""
    if arm.features and len(arm.features) > (most := MAX_SHARED_WEIGHTS // width):
        cause = f"the limit is {most} where a context has {width} columns"
        raise Refusal("too_large", f"features has {len(arm.features)} values; {cause}")
    return arm
