"""The model file, which `Bandit.save` and `model export` write and which a snapshot holds."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import ValidationError

from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.formats import Format, array_from
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.retired import RetiredIds
from linucb.bandit.model.statistics import COUNTS, Sums, packed_length
from linucb.errors import Damaged
from linucb.limits import MAX_ARM_FEATURES
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy


class _Contents(msgspec.Struct):
    layout: dict[str, Any]
    policy: dict[str, Any]
    clock: Clock
    ids: list[str]
    status: list[Status]
    feature_count: Annotated[int, msgspec.Meta(ge=0, le=MAX_ARM_FEATURES)]
    features: bytes
    sums: memoryview
    progress: bytes
    retired: bytes = b""  # uint64
    auto_l2: bool = False  # the first release refuses "auto", so `policy` then holds an l2 of 1
    prior: bytes = b""
    retired_sums: bytes = b""  # float64: for each arm, its packed sums and then its features
    retired_counts: bytes = b""  # float64


_FORMAT = Format("model file", b"LinUCB model\n", 1, msgspec.msgpack.Decoder(_Contents))


@dataclass(frozen=True)
class ModelFile:
    """A table of arms with the policy that it was served under."""

    arms: Arms
    policy: Policy
    progress: bytes = b""  # how far the service had read; a file that `Bandit` wrote has none

    def to_bytes(self) -> bytes:
        arms, held, m = self.arms, slice(0, len(self.arms)), self.arms.features.shape[1]
        is_auto, (retired, features) = self.policy.l2 == "auto", arms.retired_sums.table(arms.clock.tick, m)
        contents = _Contents(
            arms.layout.declared(),
            self.policy.model_dump(mode="json") | ({"l2": 1.0} if is_auto else {}),
            arms.clock,
            arms.ids[held].tolist(),
            arms.status[held].tolist(),
            m,
            arms.features[held].astype("<f8").tobytes(),
            arms.sums[held].packed().astype("<f8", copy=False).ravel().data,
            self.progress,
            arms.retired.hashes.astype("<u8").tobytes(),
            is_auto,
            arms.prior.to_bytes() if arms.prior else b"",
            np.hstack([retired.packed(), features]).astype("<f8", copy=False).tobytes(),
            arms.retired_sums.counts.astype("<f8").tobytes(),
        )
        return _FORMAT.encode(contents)

    @classmethod
    def from_bytes(cls, data: bytes) -> "ModelFile":
        """Raises Damaged or TooNew."""
        contents = _FORMAT.decode(data)
        try:
            arms, policy = Arms(Layout(**contents.layout)), _policy_of(contents)
        except ValidationError as error:
            raise Damaged(f"damaged model file: {error}") from None
        k, width = len(contents.ids), arms.layout.width
        if len(set(contents.ids)) != k or len(contents.status) != k:
            raise Damaged("damaged model file: its arms do not line up")
        features = array_from(contents.features, "<f8", k, contents.feature_count)
        sums = Sums.unpacked(array_from(contents.sums, "<f8", k, packed_length(width)), width)
        arms.fill(contents.ids, np.array(contents.status, np.int64), features, sums)
        arms.clock, arms.retired = contents.clock, RetiredIds(array_from(contents.retired, "<u8", -1))
        arms.prior = Prior.from_bytes(contents.prior, width) if contents.prior else None
        if contents.retired_counts:
            rows = array_from(contents.retired_sums, "<f8", -1, packed_length(width) + contents.feature_count)
            packed, features = np.hsplit(rows, [packed_length(width)])
            kept = arms.retired_sums.including(Sums.unpacked(packed, width), features, arms.clock.tick)
            arms.retired_sums = replace(kept, counts=array_from(contents.retired_counts, "<f8", COUNTS))
        return cls(arms, policy, contents.progress)


def _policy_of(contents: _Contents) -> Policy:
    """Leaves `l2` unset where that means "auto", so that a number given later for `alpha` selects the textbook."""
    if not contents.auto_l2:
        return Policy(**contents.policy)
    policy = Policy(**{key: value for key, value in contents.policy.items() if key != "l2"})
    return policy if policy.l2 == "auto" else policy.changed(l2="auto")
