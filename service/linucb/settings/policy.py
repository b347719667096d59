"""The settings that turn sums into choices. No setting here changes what the sums already hold."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from linucb.limits import MAX_COUNT
from linucb.settings.section import Section

Value = Annotated[float, Field(ge=-1e6, le=1e6)]
Penalty = Annotated[float, Field(ge=1e-6, le=1e12)]


class Policy(Section):
    model: Literal["disjoint", "hybrid"] = "disjoint"
    """`hybrid` also shares what is learned between arms, through their features in the catalogue."""
    alpha: Annotated[float, Field(ge=0, le=1e6)] | Literal["auto"] = "auto"
    """How much to explore. `auto` is 1.5 times the standard deviation of the values learned so far."""
    l2: Penalty = 1.0
    """The ridge penalty on each arm's weights."""
    shared_l2: Penalty | None = None
    """The ridge penalty on the hybrid model's shared weights; `l2` unless set."""
    epsilon: float = Field(0.0, ge=0, le=1)
    """The share of contexts that is answered uniformly at random."""
    click_value: Value = 1.0
    """A reward r is learned as `no_click_value + r * (click_value - no_click_value)`."""
    no_click_value: Value = 0.0
    """What a reward of 0 is learned as."""
    half_life_seconds: float | None = Field(None, ge=0.1)
    """An impression's weight halves in this time. Nothing is forgotten unless it is set."""
    position_weights: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((), max_length=MAX_COUNT)
    """How often each slot of a ranking is seen. Later slots take the last weight; all are 1 unless set."""

    @model_validator(mode="after")
    def _a_click_is_worth_more(self) -> Self:
        if self.click_value <= self.no_click_value:
            raise ValueError("click_value must be greater than no_click_value")
        return self

    @property
    def greedy(self) -> "Policy":
        """The same policy without a bonus, and with no arm scoring high merely because nothing is known of it."""
        gain = self.click_value - self.no_click_value
        return self.model_copy(update={"alpha": 0.0, "no_click_value": 0.0, "click_value": gain})
