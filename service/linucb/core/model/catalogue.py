"""Sorts the records of the arms topic into those that the catalogue takes and those that are refused."""

from collections.abc import Sequence

import numpy as np

from linucb.bandit.model.arms import check_features, is_listed
from linucb.core.codec.decode import read_arm
from linucb.core.model.model import Model
from linucb.errors import Refusal
from linucb.events import Arm

RECORDS_PER_EDIT = 500  # of the largest allowed, this many fit one update


def valid_arms(
    model: Model, records: Sequence[tuple[bytes | None, bytes | None]]
) -> tuple[list[Arm], dict[int, Refusal]]:
    """Takes (key, value) for each record. The refusals are by index."""
    listed = set(model.arms.ids[np.flatnonzero(is_listed(model.arms.status))].tolist())
    arms, refusals, limit = [], {}, model.state.arm_limit
    for index, (key, value) in enumerate(records):
        try:
            arm = read_arm(key, value)
            check_features(str(arm.arm), arm.features or (), model.arms.layout.width)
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
