"""The settings of the comparison between the bandit and the application's own baseline."""

from pydantic import Field

from linucb.settings.section import Section


class Experiment(Section):
    holdout: float | None = Field(None, ge=0, le=1)
    """The share of users who get their context's `baseline`. 1 is a shadow run; unless set, there is no experiment."""
