"""The settings of the comparison between the bandit and the application's own baseline."""

from pydantic import Field

from linucb.settings.section import Section


class Experiment(Section):
    holdout: float | None = Field(None, ge=0, le=1)
    """The share of users who get their `baseline`, to four decimals. 1 is a shadow run; unset is no experiment."""
    seed: int = Field(0, ge=0, le=255)
    """Another seed draws new groups and starts a new comparison. Bandits with one seed hold out the same users."""
