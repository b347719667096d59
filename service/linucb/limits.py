"""Bad input: the reasons for refusing it, and the limits that it must keep to."""

import reprlib
from typing import Literal

Code = Literal[
    "invalid_json",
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

MAX_DIMENSION = 1024
MAX_ARM_FEATURES = 64
MAX_SHARED_WEIGHTS = 4096  # the hybrid model inverts a matrix with this many rows
MAX_ID_LENGTH = 256
MAX_CANDIDATES = 10_000
MAX_COUNT = 100
MAX_LIST_ITEMS = 10_000
# Adding a feature of 1e8 to the sums and taking it back leaves more rounding error than `l2` absorbs.
MAX_MAGNITUDE = 1e6

_brief = reprlib.Repr()
_brief.maxstring = 60
_brief.maxlevel = 2
quoted = _brief.repr


class Refusal(ValueError):
    """One input cannot be used. The message names the field and the cause."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
