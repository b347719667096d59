"""Validates the records of the arms topic before they enter the catalogue."""

from collections.abc import Sequence

import numpy as np
from msgspec import UNSET

from linucb.bandit.arrays import portions
from linucb.core.codec.arms import read_arm
from linucb.core.model.model import Model
from linucb.core.model.updates import MAX_UPDATE_BYTES
from linucb.errors import Refusal
from linucb.events import Arm
from linucb.limits import MAX_ARM_FEATURE_BYTES

RECORDS_PER_EDIT = 500
_ENTRY_BYTES = 1200  # the most that an arm takes apart from its features
_GROWTH = 3  # MessagePack takes at most this many bytes for each of JSON's


def edits_in(values: Sequence[bytes | None]) -> list[slice]:
    """Cuts a batch of the arms topic into parts whose arms are sure to fit one Catalogue record.

    An arm with named features counts as the largest, which also keeps encoding a part from holding up answers.
    """
    texts = (value or b"" for value in values)
    sizes = [MAX_ARM_FEATURE_BYTES if text.count(b"{") > 1 else _GROWTH * len(text) for text in texts]
    return list(portions(_ENTRY_BYTES + np.array(sizes, np.int64).clip(max=MAX_ARM_FEATURE_BYTES), MAX_UPDATE_BYTES))


def valid_arms(
    model: Model, records: Sequence[tuple[bytes | None, bytes | None]], time_ms: int = 0
) -> tuple[list[Arm], dict[int, Refusal]]:
    """Takes (key, value) pairs, and returns the valid arms and a refusal under the index of each other record.

    An arm that has ended by `time_ms` takes no place in the catalogue.
    """
    table, time_ms = model.arms, max(time_ms, model.state.time_ms)
    live, ended = (set(table.ids[mask].tolist()) for mask in (table.is_live(time_ms), table.has_ended(time_ms)))
    arms, refusals, limit = [], {}, model.state.arm_limit
    for index, (key, value) in enumerate(records):
        try:
            arm = table.checked(read_arm(key, value))
            has_ended = arm.ends_at <= time_ms if isinstance(arm.ends_at, int) else False
            has_ended |= arm.ends_at is UNSET and arm.status != "retired" and arm.arm in ended
            if arm.status == "retired" or has_ended:
                live.discard(arm.arm)
            elif arm.arm in live or len(live) < limit:
                live.add(arm.arm)
            else:
                raise Refusal("catalogue_full", f"the catalogue has its limit of {limit:,} arms; retire some")
            (ended.add if has_ended else ended.discard)(arm.arm)
            arms.append(arm)
        except Refusal as refusal:
            refusals[index] = refusal.with_traceback(None)
    return arms, refusals
