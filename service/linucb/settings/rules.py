"""The settings that the core reads: all but those of Kafka, HTTP and logging."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from linucb.limits import MAX_ID_LENGTH, MAX_MAGNITUDE
from linucb.settings.catalogue import ArmFeatures, Ranking
from linucb.settings.experiment import Experiment
from linucb.settings.features import Boolean, Category
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy
from linucb.settings.section import Section
from linucb.settings.streams import Path, RewardEvent, When

DEFAULT_OUTLIER_FACTOR, MIN_OUTLIER_FACTOR = 10.0, 4.0
_OPEN_BYTES = 2 * 10**9
_BYTES_PER_OPEN_EVENT = 72
_LEAST_RATE, _MOST_GROWTH = 550, 8  # a long window gets room for this many slots a second, in up to 8 times the memory

ArmId = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH, coerce_numbers_to_str=True)]


class Fields(Section):
    """Where an application's events and logs keep each field. A path is keys joined by dots; `.` is the whole event."""

    event_id: Path = "event_id"
    """The id of a context, and of a reward unless `reward_event_id` is set."""
    features: Path = "features"
    """A context's features."""
    candidates: Path = "candidates"
    """A context's candidates."""
    exclude: Path = "exclude"
    """The arms that a context excludes."""
    count: Path = "count"
    """How many arms a context asks for."""
    deadline_ms: Path = "deadline_ms"
    """A context's deadline."""
    explain: Path = "explain"
    """Whether a context asks for an explanation."""
    user_id: Path = "user_id"
    """A context's user. It is read only during an experiment."""
    baseline: Path = "baseline"
    """What the application would have shown. It is read only during an experiment."""
    where: Path = "where"
    """A context's filter on the arms. It is read only if `arm_features.named` is set."""
    reward_event_id: Path | None = None
    """The id of the context that a reward is for."""
    reward: Path = "reward"
    """A reward's value."""
    arm: Path = "arm"
    """The arm that a reward is for, or that a row of a log showed."""
    fallback: Path = "fallback"
    """Whether a reward of -1 says that something else was shown under its id."""
    probability: Path = "probability"
    """In a log, the probability that the logged policy showed that arm."""
    position: Path = "position"
    """In a log, the slot in which the arm was shown."""
    first_position: int = Field(0, ge=0, le=1)
    """What a log calls the first slot: 0 or 1."""
    time: Path = "time_ms"
    """In a log, when the arm was shown: ISO 8601, or Unix seconds or milliseconds."""

    def path_of(self, name: str, *, is_reward: bool) -> str:
        path: str = getattr(self, name)
        return self.reward_event_id or path if is_reward and name == "event_id" else path


class Contexts(Section):
    when: When = Field(default_factory=dict)
    """The value that a context has at each path; a list means any of its values. Other records are skipped."""
    max_age_seconds: float = Field(30, gt=0)
    """An older context without a deadline is answered and counted, and teaches nothing: its reader has left."""
    outlier_factor: float = Field(DEFAULT_OUTLIER_FACTOR, ge=MIN_OUTLIER_FACTOR, le=1e100)
    """A list of features that is this many times the usual size is scaled down before it is learned, and counted."""
    keep_expired: bool = False
    """Whether contexts that are refused as `expired` are copied to the dead letters too, which is slow."""

    @property
    def max_age_ms(self) -> float:
        return self.max_age_seconds * 1000


class Rewards(Section):
    window_seconds: float = Field(600, ge=0.1, le=90 * 86_400)
    """How long an impression waits for its reward."""
    silence: Literal["no_click", "ignore"] = "no_click"
    """What an impression without a reward teaches: that nobody clicked, or nothing."""
    max: float = Field(1.0, ge=1, le=MAX_MAGNITUDE)
    """A larger reward is refused, since one mistyped price would own an arm for good."""
    default: float | None = Field(None, ge=0)
    """The reward of an event that has no reward field. Unless it is set, such an event is refused."""
    pause_when: Literal["few_clicks", "no_rewards", "never"] = "few_clicks"
    """When the guard pauses learning: at under a fifth of the expected clicks, only at no rewards at all, or never."""
    events: tuple[RewardEvent, ...] = ()
    """The [types of event](../guides/streams.md#rewards) that are rewards. They replace the paths under `[fields]`."""

    @model_validator(mode="after")
    def _values_are_allowed(self) -> Self:
        if self.default is not None and self.default > self.max:
            raise ValueError("default must not be above max")
        for event in self.events:
            if not isinstance(event.value, str) and event.value > self.max:
                raise ValueError(f"an event has the value {event.value:g}, which is above max; raise rewards.max")
        return self

    @property
    def window_ms(self) -> int:
        return round(self.window_seconds * 1000)


class Journal(Section):
    partitions: int = Field(12, ge=1, le=256)
    """How many replicas can share the learning. Fixed when the bandit first starts."""
    retention_days: float = Field(7, gt=0)
    """How long the journal is kept, for recovery and for offline work. Applied when the topic is created."""
    max_open_events: int | None = Field(None, ge=1, le=2**31 - 1)
    """The cap on open impressions; the oldest close early. Its [default](limits.md#open-events) follows the window."""


class Snapshots(Section):
    interval_seconds: float = Field(60, ge=0.1)
    """How often a snapshot is written."""
    keep: int = Field(10, ge=1)
    """How many of the newest are kept, with the updates since the oldest of them."""
    keep_hourly: int = Field(48, ge=0)
    """For how many hours one more is kept, the first of each."""


class Rules(Section):
    arms: tuple[ArmId, ...] = ()
    """The starting catalogue. The arms topic adds to it and overrides it."""
    unknown_arms: Literal["add", "refuse"] = "add"
    """Whether a candidate that is not in the catalogue is a new arm, or gets its context refused."""
    features: Layout = Layout()
    arm_features: ArmFeatures = ArmFeatures()
    fields: Fields = Fields()
    policy: Policy = Policy()
    ranking: Ranking = Ranking()
    experiment: Experiment = Experiment()
    contexts: Contexts = Contexts()
    rewards: Rewards = Rewards()
    journal: Journal = Journal()

    @model_validator(mode="after")
    def _journal_outlasts_recovery(self) -> Self:
        if self.journal.retention_days * 86_400 < 3 * self.rewards.window_seconds:
            raise ValueError("journal.retention_days must cover three times rewards.window_seconds")
        return self

    @model_validator(mode="after")
    def _arm_features_are_used(self) -> Self:
        if self.arm_features.named and "model" not in self.policy.model_fields_set:
            self.__dict__["policy"] = self.policy.changed(model="hybrid")
        return self

    @model_validator(mode="after")
    def _limits_name_categories(self) -> Self:
        for name in self.ranking.at_most:
            if not isinstance(self.arm_features.named.get(name), Category | Boolean):
                raise ValueError(
                    f"ranking.at_most names {name!r}, which is no category or boolean of arm_features.named"
                )
        return self

    def reward_events(self, topic: str | None = None) -> list[RewardEvent]:
        """Returns the reward events of one topic. None stands for the rewards topic."""
        return [event for event in self.rewards.events if event.topic == topic]

    @property
    def unread_fields(self) -> set[str]:
        """The fields of a context that no setting needs. Events may use their names for anything else."""
        of_experiments = {"user_id", "baseline"} if self.experiment.holdout is None else set()
        return of_experiments if self.arm_features.named else {*of_experiments, "where"}

    @property
    def cap(self) -> int:
        """The most open events in one journal partition."""
        fitting = _OPEN_BYTES // (_BYTES_PER_OPEN_EVENT + 8 * self.features.width)
        usual = min(max(fitting, int(_LEAST_RATE * self.rewards.window_seconds)), _MOST_GROWTH * fitting)
        return max(1, (self.journal.max_open_events or usual) // self.journal.partitions)
