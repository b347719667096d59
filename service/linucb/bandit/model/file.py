"""The model file, which `Bandit.save` and `model export` write and which a snapshot holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import ValidationError

from linucb.bandit.arrays import Table, blocks, strings
from linucb.bandit.features.arm_encoder import Values
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.formats import Format, array_from
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.retired import RetiredIds
from linucb.bandit.model.statistics import COUNTS, Sums, packed_length
from linucb.errors import Damaged
from linucb.limits import MAX_ARM_FEATURES
from linucb.settings.layout import Layout, has_vector
from linucb.settings.policy import Policy


class _Catalogue(msgspec.Struct):
    """What format 2 adds. Arms without named features have no entry in `values`, and likewise in `retired_values`."""

    arm_layout: dict[str, Any] | None
    values: dict[int, Values]
    retired_values: dict[int, Values]
    placement: bytes  # int64: every arm's start, then every end, then every pin
    ended: bytes  # uint64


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
    catalogue: _Catalogue | None = None
    numeric_ids: list[str] = []
    column_names: list[str] = []
    at_most: dict[str, int] = {}


def _version_of(contents: _Contents) -> int:
    """Format 1 cannot hold vectors or the rest of the catalogue, and a reader of it would drop them unremarked."""
    return 2 if contents.catalogue or has_vector(contents.layout) else 1


_FORMAT = Format("model file", b"LinUCB model\n", 2, msgspec.msgpack.Decoder(_Contents), _version_of)


@dataclass(frozen=True)
class ModelFile:
    """A table of arms with the policy that it was served under."""

    arms: Arms
    policy: Policy
    progress: bytes = b""  # how far the service had read; a file that `Bandit` wrote has none
    numeric_ids: Sequence[str] = ()  # the ids that `Bandit` was given as numbers
    column_names: Sequence[str] = ()  # the columns of the data frame that `Bandit` was first given
    at_most: Mapping[str, int] = field(default_factory=dict)  # the `ranking.at_most` of a `Bandit`

    def to_bytes(self) -> bytes:
        return b"".join(self.in_pieces()[1])

    def in_pieces(self) -> tuple[int, Iterator[bytes]]:
        """Returns the file's size, and its bytes in pieces that are made one at a time."""
        sums, length = self.arms.sums[: len(self.arms)], packed_length(self.arms.layout.width)
        packed = (sums[block].packed().astype("<f8", copy=False).tobytes() for block in blocks(len(self.arms), length))
        return _FORMAT.encode_in_pieces(self._contents, packed, 8 * length * len(self.arms))

    def _contents(self, sums: bytes) -> _Contents:
        arms, held, m = self.arms, slice(0, len(self.arms)), self.arms.features.shape[1]
        is_auto, (retired, features) = self.policy.l2 == "auto", arms.retired_sums.table(arms.clock.tick, m)
        return _Contents(
            arms.layout.declared(),
            self.policy.model_dump(mode="json") | ({"l2": 1.0} if is_auto else {}),
            arms.clock,
            arms.ids[held].tolist(),
            arms.status[held].tolist(),
            m,
            arms.features[held].astype("<f8").tobytes(),
            memoryview(sums),
            self.progress,
            arms.retired.hashes.astype("<u8").tobytes(),
            is_auto,
            arms.prior.to_bytes() if arms.prior else b"",
            np.hstack([retired.packed(), features]).astype("<f8", copy=False).tobytes(),
            arms.retired_sums.counts.astype("<f8").tobytes(),
            _catalogue_of(arms),
            list(self.numeric_ids),
            list(self.column_names),
            dict(self.at_most),
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "ModelFile":
        """Raises Damaged or TooNew."""
        contents = _FORMAT.decode(data)
        catalogue = contents.catalogue or _Catalogue(None, {}, {}, bytes(24 * len(contents.ids)), b"")
        try:
            arm_layout = Layout(**catalogue.arm_layout) if catalogue.arm_layout else None
            arms, policy = Arms(Layout(**contents.layout), arm_layout), _policy_of(contents)
        except ValidationError as error:
            raise Damaged(f"damaged model file: {error}") from None
        k, width = len(contents.ids), arms.layout.width
        if len(set(contents.ids)) != k or len(contents.status) != k:
            raise Damaged("damaged model file: its arms do not line up")
        features = array_from(contents.features, "<f8", k, contents.feature_count)
        sums = Sums.unpacked(array_from(contents.sums, "<f8", k, packed_length(width)), width)
        arms.fill(contents.ids, np.array(contents.status, np.int64), features, sums)
        arms.values[:k], arms.clock = _column_of(catalogue.values, k), contents.clock
        arms.starts_ms[:k], arms.ends_ms[:k], arms.pins[:k] = array_from(catalogue.placement, "<i8", 3, k)
        arms.retired = RetiredIds(*(array_from(each, "<u8", -1) for each in (contents.retired, catalogue.ended)))
        arms.prior = Prior.from_bytes(contents.prior, width) if contents.prior else None
        if contents.retired_counts:
            rows = array_from(contents.retired_sums, "<f8", -1, packed_length(width) + contents.feature_count)
            packed, features = np.hsplit(rows, [packed_length(width)])
            values = _column_of(catalogue.retired_values, len(rows))
            kept = arms.retired_sums.including(Sums.unpacked(packed, width), features, values, arms.clock.tick)
            arms.retired_sums = replace(kept, counts=array_from(contents.retired_counts, "<f8", COUNTS))
        return cls(arms, policy, contents.progress, contents.numeric_ids, contents.column_names, contents.at_most)


def _catalogue_of(arms: Arms) -> _Catalogue | None:
    """Returns None if the table has nothing that format 1 lacks."""
    values, retired_values = (
        {row: each for row, each in enumerate(column.tolist()) if each}
        for column in (arms.values, arms.retired_sums.values)
    )
    placement = np.array([arms.starts_ms, arms.ends_ms, arms.pins], "<i8")[:, : len(arms)]
    layout, ended = arms.arm_layout.declared() if arms.arm_layout else None, arms.retired.ended.astype("<u8").tobytes()
    if not (layout or values or placement.any() or ended):
        return None
    return _Catalogue(layout, values, retired_values, placement.tobytes(), ended)


def _column_of(values: dict[int, Values], rows: int) -> Table:
    return strings([values.get(row, 0) for row in range(rows)])


def _policy_of(contents: _Contents) -> Policy:
    """Leaves `l2` unset where that means "auto", so that a number given later for `alpha` selects the textbook."""
    if not contents.auto_l2:
        return Policy(**contents.policy)
    policy = Policy(**{key: value for key, value in contents.policy.items() if key != "l2"})
    return policy if policy.l2 == "auto" else policy.changed(l2="auto")
