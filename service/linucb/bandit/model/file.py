"""The model file, which `Bandit.save` and `model export` write and which a snapshot holds."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import ValidationError

from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.formats import Format, array_from
from linucb.bandit.model.retired import RetiredIds
from linucb.bandit.model.statistics import Sums, packed_length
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


_FORMAT = Format("model file", b"LinUCB model\n", 1, msgspec.msgpack.Decoder(_Contents))


@dataclass(frozen=True)
class ModelFile:
    """A table of arms with the policy that it was served under."""

    arms: Arms
    policy: Policy
    progress: bytes = b""  # how far the service had read; a file that `Bandit` wrote has none

    def to_bytes(self) -> bytes:
        arms, held = self.arms, slice(0, len(self.arms))
        contents = _Contents(
            arms.layout.declared(),
            self.policy.model_dump(mode="json"),
            arms.clock,
            arms.ids[held].tolist(),
            arms.status[held].tolist(),
            arms.features.shape[1],
            arms.features[held].astype("<f8").tobytes(),
            arms.sums[held].packed().astype("<f8", copy=False).ravel().data,
            self.progress,
            arms.retired.hashes.astype("<u8").tobytes(),
        )
        return _FORMAT.encode(contents)

    @classmethod
    def from_bytes(cls, data: bytes) -> "ModelFile":
        """Raises Damaged or TooNew."""
        contents = _FORMAT.decode(data)
        try:
            arms, policy = Arms(Layout(**contents.layout)), Policy(**contents.policy)
        except ValidationError as error:
            raise Damaged(f"damaged model file: {error}") from None
        k, width = len(contents.ids), arms.layout.width
        if len(set(contents.ids)) != k or len(contents.status) != k:
            raise Damaged("damaged model file: its arms do not line up")
        features = array_from(contents.features, "<f8", k, contents.feature_count)
        sums = Sums.unpacked(array_from(contents.sums, "<f8", k, packed_length(width)), width)
        arms.fill(contents.ids, np.array(contents.status, np.int64), features, sums)
        arms.clock, arms.retired = contents.clock, RetiredIds(array_from(contents.retired, "<u8", -1))
        return cls(arms, policy, contents.progress)
