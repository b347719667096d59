"""The public events. Codecs validate input against these types, and schemas/ is generated from them."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from linucb.errors import Code
from linucb.limits import MAX_ARM_FEATURES, MAX_CANDIDATES, MAX_COUNT, MAX_ID_LENGTH, MAX_MAGNITUDE
from linucb.times import MILLISECONDS_FROM, as_time_ms

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
Features = list[float] | dict[str, Any] | None
Label = str | int | float | bool
Group = Literal["holdout", "bandit"]
Bounded = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Time = Annotated[int | float | str, Meta(description="ISO 8601, or Unix milliseconds.")]

PLACEMENT = ("starts_at", "ends_at", "pin")  # the fields of an arm that say when and where it is shown
_NO_TIME_IN_GO = "0001-01-01T00:00:00Z"


class Candidate(TypedDict):
    """An arm with features of its own. A list replaces the context's; named features are laid over them."""

    arm: Id
    features: NotRequired[Features]


class Context(Struct, gc=False, omit_defaults=True):
    """A request for a recommendation."""

    event_id: Id
    features: Features = None
    candidates: Annotated[list[Id | Candidate], Meta(max_length=MAX_CANDIDATES)] | None = None
    exclude: Annotated[list[Id], Meta(max_length=MAX_CANDIDATES)] | None = None
    count: Annotated[int, Meta(ge=0, le=MAX_COUNT)] | None = None
    deadline_ms: float | None = None
    explain: bool | None = None
    user_id: Id | None = None
    baseline: Id | Annotated[list[Id], Meta(max_length=MAX_CANDIDATES)] | None = None
    where: dict[str, Label | Annotated[list[Label], Meta(max_length=MAX_CANDIDATES)]] | None = None


class Slot(Struct, gc=False):
    """One place in a ranking. `probability` is the chance that this arm took it, given the places before."""

    arm: str
    score: float
    probability: float


class Explanation(Struct, frozen=True, omit_defaults=True):
    """One arm's score, which is `estimate + bonus`. `features` holds the largest terms of the estimate.

    Under the learned prior, `new_arm_estimate` is what a new arm with this arm's features would be expected to earn
    here, and `influence` holds the features in whose effect arms differ most.
    """

    arm: str
    estimate: float
    bonus: float
    features: dict[str, float]
    new_arm_estimate: float | None = None
    influence: dict[str, float] | None = None
    rule: str | None = None


class Recommendation(Struct, gc=False, omit_defaults=True):
    """The answer to a context."""

    event_id: str
    arm: str
    score: float
    probability: float
    model_version: int
    random: bool = False
    ranking: list[Slot] | None = None
    explanation: list[Explanation] | None = None
    group: Group | None = None


class Reason(Struct):
    code: Code
    message: str


class Refused(Struct):
    """The answer to a context that gets no recommendation."""

    event_id: str
    error: Reason


class Reward(Struct, gc=False, omit_defaults=True):
    """Feedback on an impression: 1 or true, 0 or false, an amount up to `rewards.max`, or -1 for never shown."""

    event_id: Id
    reward: float | bool | None
    arm: Id | None = None
    # Of any type, so that an application's own field of this name never gets a reward refused.
    fallback: Annotated[Any, Meta(description="`true` on a -1 without `arm`: other rewards are then ignored.")] = None


class Arm(Struct, omit_defaults=True):
    """An entry of the catalogue. The arm keeps its features, schedule and pin unless they are given.

    Null or 0 clears a time or the pin, and empty `features` clear those.
    """

    arm: Id
    status: Literal["active", "paused", "retired"] = "active"
    features: Annotated[list[Bounded], Meta(max_length=MAX_ARM_FEATURES)] | dict[str, Any] | None = None
    starts_at: Time | UnsetType | None = UNSET
    ends_at: Time | UnsetType | None = UNSET
    pin: Annotated[int, Meta(ge=0, le=MAX_COUNT)] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        """Turns the times into Unix milliseconds, and never into so few that they would be read again as seconds.

        Go and Protobuf write a zero for "none", which must not end an arm in 1970.
        """
        for field in ("starts_at", "ends_at"):
            if (given := getattr(self, field)) is not None and given is not UNSET:
                time_ms = 0 if given == _NO_TIME_IN_GO else as_time_ms(given, field)
                setattr(self, field, max(time_ms, int(MILLISECONDS_FROM)) if time_ms else None)
        if self.pin == 0:
            self.pin = None

    def after(self, earlier: "Arm") -> "Arm":
        """Returns one record that does what `earlier` and then this one do. Compaction keeps only an arm's last."""
        if "retired" in (self.status, earlier.status):
            return self
        kept = {field: getattr(earlier, field) for field in PLACEMENT if getattr(self, field) is UNSET}
        return replace(self, features=earlier.features if self.features is None else self.features, **kept)


def event_ids_of(events: Iterable[Context | Reward]) -> list[str]:
    """Returns the ids as strings, so that 7 and "7" name the same event."""
    return [f"{event.event_id}" for event in events]


def baseline_page(context: Context) -> list[str]:
    """Returns the first `count` distinct arms of a context's baseline that are not excluded."""
    if (baseline := context.baseline) is None:
        return []
    arms = dict.fromkeys(map(str, baseline if isinstance(baseline, list) else [baseline]))
    for arm in context.exclude or ():
        arms.pop(str(arm), None)
    return list(arms)[: context.count or 1]
