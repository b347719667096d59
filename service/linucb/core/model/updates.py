"""The records of the updates topic, which is the changelog of the model."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.formats import Format
from linucb.bandit.model.prior import Prior
from linucb.events import Arm
from linucb.settings.layout import has_vector

MAX_UPDATE_BYTES = 950_000

Natural = Annotated[int, Meta(ge=0, le=2**63 - 1)]
PauseEnd = Literal["reward", "click", "recovery"]


class Genesis(Struct, tag="genesis"):
    """The first record. It fixes what all replicas must agree on."""

    layout: dict[str, Any]
    partitions: int
    arm_limit: int
    arms_topic: str = ""
    topic_ids: dict[str, str] = {}  # of the journal and the arms topic, by role


class PositionRange(Struct, array_like=True):
    """The journal positions from `start` up to `end`. After them, a new owner recovers from `recovery_offset`."""

    partition: Natural
    start: Natural
    end: Natural
    recovery_offset: Natural


class Bookmark(Struct):
    """How far Decide has got in some partitions of an input topic. It outlasts the consumer group's offsets."""

    topic_id: str
    offsets: dict[int, int]


class Update(Struct, tag="update", omit_defaults=True):
    """What some ranges of the journal add to the sums. The model applies all of it or none.

    `arms` names every arm that occurs. An arm's observations come as sums or as rows, whichever is smaller.
    """

    epoch: int
    time_ms: int
    clock: Clock
    ranges: list[PositionRange] = field(name="stretches")
    impressions: int
    clicks: int
    credited: int
    arms: list[str]
    summed_arms: bytes  # int32 indexes into `arms`
    sums: bytes  # float64, packed
    row_arms: bytes  # int32
    row_features: bytes  # float64
    row_amounts: bytes  # float64
    bookmarks: dict[str, Bookmark] = {}  # by topic; applied even if the rest is skipped
    topic_ids: dict[str, str] = {}  # by role; likewise, but only for roles whose id is unknown
    prior: bytes = b""  # likewise, unless the sums have been replaced since `fitted_at`
    fitted_at: int = 0  # the version whose sums the prior was fitted to
    reward: float = 0.0  # the sum that goes with `clicks`
    experiment: bytes = b""  # what the ranges add to the experiment's counts


def bookmark_update(bookmarks: dict[str, Bookmark]) -> Update:
    """Returns an update that learns nothing, and only records how far the inputs have been read."""
    return Update(-1, 0, Clock(), [], 0, 0, 0, [], b"", b"", b"", b"", b"", bookmarks)


def prior_update(prior: Prior, fitted_at: int) -> Update:
    """Returns an update that learns nothing, and only gives the model a new prior."""
    return msgspec.structs.replace(bookmark_update({}), prior=prior.to_bytes(), fitted_at=fitted_at)


class Gap(Struct, tag="gap"):
    """Says that the journal has lost records that recovery needs, so learning continues after the skipped range."""

    skipped: PositionRange = field(name="stretch")


class NewTopic(Struct, tag="new_topic"):
    """The journal or the arms topic was deleted and created again, so the model reads it from its start.

    Several replicas may notice. Only the first record counts, because it raises the epoch.
    """

    role: str
    topic_id: str
    epoch: int


class Starting(Struct, tag="starting"):
    """Sets the starting catalogue to the `arms` setting of a replica that has just started."""

    arms: list[str]


class ArmLayout(Struct, tag="arm_layout"):
    """Sets the named arm features to those of a replica that has just started. Every arm keeps its sums."""

    layout: dict[str, Any] | None


class Catalogue(Struct, tag="catalogue"):
    """The valid records of one partition of the arms topic, from offset `start` up to `end`."""

    partition: int
    start: int
    end: int
    arms: list[Arm]
    time_ms: int = 0  # when they were read, since a model that has learned nothing knows no time


class Pause(Struct, tag="pause"):
    """Pauses learning.

    A pause by the guard is ignored if clicks have since reached `lapses_at_clicks` or, without that, if a reward has
    been credited since.
    """

    by: Literal["hand", "guard"]
    credited: int = 0
    until: PauseEnd = "reward"
    lapses_at_clicks: int | None = None


class Resume(Struct, tag="resume"):
    pass


class Replace(Struct, tag="replace"):
    """Takes the sums from a model on the snapshots topic. With `catalogue`, its new arms keep their status."""

    snapshot: str
    catalogue: bool


class Rewind(Struct, tag="rewind"):
    """Takes the sums from a snapshot together with its place in the journal, and learns on from that place.

    With `catalogue`, the snapshot's arms also get back their status and features.
    """

    snapshot: str
    catalogue: bool


ModelRecord = Genesis | Update | Gap | NewTopic | Starting | ArmLayout | Catalogue | Pause | Resume | Replace | Rewind


def _version_of(record: ModelRecord) -> int:
    """Returns the format version. Older replicas must stop at version 2, as skipping it would split the model."""
    if isinstance(record, Catalogue):
        is_new = any(isinstance(arm.features, dict) or arm.starts_at or arm.ends_at or arm.pin for arm in record.arms)
        return 2 if is_new else 1
    if isinstance(record, Genesis):
        return 2 if has_vector(record.layout) else 1
    return 2 if isinstance(record, NewTopic | Rewind | ArmLayout) else 1


FORMAT: Format[ModelRecord] = Format("update", b"LU", 2, msgspec.msgpack.Decoder(ModelRecord), _version_of)
