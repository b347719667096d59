"""The settings that describe arms, and the rule that diversifies a ranking."""

from functools import cached_property
from typing import Annotated

from pydantic import Field, field_validator

from linucb.settings.features import Feature
from linucb.settings.layout import Layout, check_named
from linucb.settings.section import Section


class ArmFeatures(Section):
    named: dict[str, Feature] = Field(default_factory=dict)
    """The arms' named features, of the types of `features.named`. With them, `policy.model` is `hybrid` unless set."""

    @field_validator("named")
    @classmethod
    def _make_a_layout(cls, named: dict[str, Feature]) -> dict[str, Feature]:
        check_named(Layout.model_construct(named=named))
        return named

    @cached_property
    def layout(self) -> Layout | None:
        """How named features become columns, or None if arms have plain lists."""
        return Layout(named=self.named) if self.named else None


class Ranking(Section):
    at_most: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """For a category among the arm features, how many arms of one answer may share a value."""
