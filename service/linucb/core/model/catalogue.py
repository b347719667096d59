"""Validates the records of the arms topic before they enter the catalogue."""

from collections.abc import Sequence

import numpy as np

from linucb.bandit.model.arms import check_features, is_listed
from linucb.core.codec.decode import read_arm
from linucb.core.model.model import Model
from linucb.errors import Refusal
from linucb.events import Arm

RECORDS_PER_EDIT = 500  # this many arms of the largest size fit one Catalogue record


def valid_arms(
    model: Model, records: Sequence[tuple[bytes | None, bytes | None]]
) -> tuple[list[Arm], dict[int, Refusal]]:
    """Takes (key, value) pairs, and returns the valid arms and a refusal under the index of each other record."""
    listed = set(model.arms.ids[np.flatnonzero(is_listed(model.arms.status))].tolist())
    arms, refusals, limit = [], {}, model.state.arm_limit
    for index, (key, value) in enumerate(records):
        try:
            arm = read_arm(key, value)
            check_features(str(arm.arm), arm.features or (), model.arms.layout.width)
            if arm.status == "retired":
                listed.discard(arm.arm)
            elif arm.arm in listed or len(listed) < limit:
                listed.add(arm.arm)
            else:
                raise Refusal("catalogue_full", f"the catalogue has its limit of {limit:,} arms; retire some")
            arms.append(arm)
        except Refusal as refusal:
            refusals[index] = refusal.with_traceback(None)
    return arms, refusals
