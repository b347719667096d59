"""The base class of every table in the settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of settings. It is frozen, its numbers are finite, and it refuses keys that it does not know."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )
