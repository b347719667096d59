"""The one rule for ids, at every entrance: in Python, in files and on the command line."""

from numbers import Number
from typing import Any

from linucb.errors import Refusal, quoted
from linucb.limits import MAX_ID_LENGTH

_EXACT_BELOW = 2**53  # from here on, one float stands for several whole numbers


def as_id(value: Any, field: str = "arm") -> str:
    """Returns the same id for 7, 7.0, "7" and their NumPy forms. `field` names the value in a refusal.

    Text stays as it is, so "007" and "1.10" are ids of their own. Only the reader of a table can tell that "7.0"
    stands in a column of numbers, and it hands such a cell over as a number.
    """
    if hasattr(value, "dtype") and getattr(value, "ndim", None) == 0:
        value = value.item()
    text = str.__str__(value) if isinstance(value, str) else _digits(value)
    if 0 < len(text) <= MAX_ID_LENGTH:
        return text
    if isinstance(value, float) and value.is_integer():
        cause = "a float of this size has lost digits; keep ids as text or as integers"
    else:
        cause = f"expected a whole number, or text of 1 to {MAX_ID_LENGTH} characters"
    raise Refusal("invalid_field", f"{field} is {quoted(value)}; {cause}")


def _digits(value: Any) -> str:
    """Returns a whole number in decimal, and the empty string for anything else."""
    if isinstance(value, bool) or not isinstance(value, Number):
        return ""
    number: Any = value
    try:
        whole = int(number)
    except (ValueError, OverflowError, TypeError):
        return ""
    is_rounded = isinstance(value, float) and abs(whole) >= _EXACT_BELOW
    return str(whole) if whole == number and not is_rounded else ""
