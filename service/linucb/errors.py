"""Every error that the package raises on purpose. Each message names the cause, and the remedy if there is one."""

import reprlib
from typing import Literal

Code = Literal[
    "invalid_json",
    "unknown_schema",
    "invalid_encoding",
    "invalid_field",
    "wrong_dimension",
    "out_of_range",
    "unknown_features",
    "unknown_arm",
    "no_arms",
    "expired",
    "too_large",
    "catalogue_full",
]

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 60, 2
quoted = _brief.repr  # quotes a user's value in a message, however long or deep it is


class Refusal(ValueError):
    """One input cannot be used. The message names the field and the cause."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message


class Failure(Exception):
    """The work cannot be done as things stand. A command ends with status 1."""


class Misuse(Exception):
    """The settings or the arguments are wrong. A command ends with status 2."""


class Damaged(ValueError):
    """Stored bytes are not what any release writes."""


class TooNew(ValueError):
    """Stored bytes come from a later release. Skipping them would lose data, so nothing carries on past them."""
