"""The settings that pick contexts and rewards out of topics that hold other events too."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from linucb.settings.features import label_of
from linucb.settings.section import Section

RECORD = "$."  # a path that starts so is read from the whole record, and not from the item of a list

Path = Annotated[str, Field(min_length=1)]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,220}$")]


def _conditions(given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[str | None]]]:
    """Yields each path with the labels that it may have. TOML makes nested tables of a dotted key."""
    for key, value in given.items():
        if isinstance(value, Mapping) and value:
            yield from _conditions(value, f"{prefix}{key}.")
            continue
        labels = list(map(label_of, value if isinstance(value, list | tuple) else [value]))
        if not labels or None in labels:
            raise ValueError(f"{prefix}{key} must be text, a number or a boolean, or a list of one or more of those")
        yield f"{prefix}{key}", labels


def _as_conditions(given: Any) -> Any:
    return dict(_conditions(given)) if isinstance(given, Mapping) else given


When = Annotated[dict[Path, tuple[str, ...]], BeforeValidator(_as_conditions)]


class RewardEvent(Section):
    """One type of event that is a reward, or that lists several."""

    topic: TopicName | None = None
    """The topic that has these events. Unless set, the rewards topic."""
    when: When = Field(default_factory=dict)
    """The value that such a record has at each path. A list means any of its values."""
    each: Path | None = None
    """A list, each item of which is a reward. The other paths are read inside the item, unless they start with `$.`."""
    event_id: Path = "event_id"
    """The id of the context that the reward is for. An event or an item without it is skipped."""
    arm: Path = "arm"
    """The arm that the reward is for."""
    value: float | Path = 1.0
    """The reward: a number, or a path."""

    @field_validator("value", mode="before")
    @classmethod
    def _quoted_number_is_a_number(cls, given: Any) -> Any:
        is_number = isinstance(given, str) and given.removeprefix("-").replace(".", "", 1).isdecimal()
        return float(given) if is_number else given

    @model_validator(mode="after")
    def _value_is_a_reward(self) -> Self:
        if not isinstance(self.value, str) and self.value < 0 and self.value != -1:
            raise ValueError("value must be a path, -1, or a number from 0 to rewards.max")
        return self
