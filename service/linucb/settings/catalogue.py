"""The settings that describe arms, and the rule that diversifies a ranking."""

from typing import Annotated

from pydantic import Field

from linucb.settings.features import Feature
from linucb.settings.section import Section


class ArmFeatures(Section):
    named: dict[str, Feature] = Field(default_factory=dict)
    """The arms' named features, of the types of `features.named`. With them, `policy.model` is `hybrid` unless set."""


class Ranking(Section):
    at_most: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """For a category among the arm features, how many arms of one answer may share a value."""
