"""The settings that turn sums into choices. No setting here changes what the sums already hold."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from linucb.limits import MAX_COUNT
from linucb.settings.section import Section

Value = Annotated[float, Field(ge=-1e6, le=1e6)]
Penalty = Annotated[float, Field(ge=1e-6, le=1e12)]


class Policy(Section):
    model: Literal["disjoint", "hybrid"] = "disjoint"
    """`hybrid` also shares what is learned between arms, through their features in the catalogue."""
    alpha: Annotated[float, Field(ge=0, le=1e6)] | Literal["auto"] = "auto"
    """How much to explore. `auto` follows the standard deviation of the values learned so far."""
    l2: Penalty | Literal["auto"] = "auto"
    """The ridge penalty on each arm's weights. `auto` learns a prior from all arms instead.
    Unless set, it is 1 if `alpha` or `shared_l2` is a number."""
    shared_l2: Penalty | None = None
    """The ridge penalty on the hybrid model's shared weights, where `l2` is a number; `l2` unless set."""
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

    @model_validator(mode="after")
    def _a_tuned_policy_is_the_textbooks(self) -> Self:
        if "l2" not in self.model_fields_set and (self.alpha != "auto" or self.shared_l2):
            self.__dict__["l2"] = 1.0  # it still counts as unset, for `changed`
        return self

    def changed(self, **settings: Any) -> "Policy":
        """Returns the policy that would be declared by the settings of this one, overridden by these."""
        return Policy(**self.model_dump(exclude_unset=True) | settings)

    @property
    def gain(self) -> float:
        """How much more a click is worth than a miss."""
        return self.click_value - self.no_click_value

    @property
    def greedy(self) -> "GreedyPolicy":
        return GreedyPolicy(**self.model_dump() | {"alpha": 0.0, "no_click_value": 0.0, "click_value": self.gain})


class GreedyPolicy(Policy):
    """The policy during a pause. It has no bonus, and no arm scores high merely because nothing is known of it."""

    click_value: float = 1.0  # the gain, which can exceed the limit on either value
