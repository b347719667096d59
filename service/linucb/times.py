"""The one rule for times, at every entrance: in Python, in files and on the command line."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, cast

from linucb.errors import Refusal, quoted

# A Unix time's size tells its unit, since none of these ranges holds a likely time in another unit.
MILLISECONDS_FROM = 1e11  # the year 1973; in seconds, it is past the year 5000
MICROSECONDS_FROM = 1e14
NANOSECONDS_FROM = 1e17
# Whole numbers in these ranges may be yyyymmdd and yyyymmddhhmmss.
COMPACT_DATES = (1970_01_01, 2099_12_31)
COMPACT_TIMES = (1970_01_01_000000, 2099_12_31_235959)
_DOTTED = re.compile(r"^(\d\d?)\.(\d\d?)\.(\d{4})")  # the day comes first wherever dates are written so
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_LONGEST_SPELLING = 64
_EXPECTED = "a time like 2025-01-31T09:30:00Z or 20250131, or Unix seconds or milliseconds"


class _Ambiguous(ValueError):
    """The text could stand for more than one time. The message says what to write instead."""


def as_time_ms(value: Any, field: str = "time") -> int:
    """Returns Unix milliseconds. `field` names the value in a refusal.

    It takes ISO 8601, yyyymmdd, any other spelling that can mean only one day, a date or datetime of Python, pandas
    or NumPy, and a Unix time in seconds or in a smaller unit. A time without an offset is in UTC.
    """
    expected = _EXPECTED
    try:
        milliseconds = _milliseconds(value)
    except _Ambiguous as error:
        milliseconds, expected = -1, str(error)
    except (TypeError, ValueError, OverflowError):
        milliseconds = -1
    if 0 <= milliseconds < MICROSECONDS_FROM:
        return round(milliseconds)
    raise Refusal("invalid_field", f"{field} is {quoted(value)}; expected {expected}")


def _milliseconds(value: Any) -> float:
    if isinstance(value, str) and not value.strip().replace(".", "", 1).isdigit():
        value = _from_text(value)
    elif hasattr(value, "dtype") and not isinstance(value, str):
        value = (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).item()
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp() * 1000
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp() * 1000
    if isinstance(value, bool):
        raise TypeError
    return _from_number(float(value))


def _from_text(text: str) -> datetime:
    text = text.upper().replace("UTC", "").replace("GMT", "").strip()  # dateutil would turn the sign of GMT+1
    text = _DOTTED.sub(r"\3-\2-\1", text) if "." in text[:3] else text.replace("/", "-")
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _spelled_out(text)


def _spelled_out(text: str) -> datetime:
    """Dateutil guesses whatever the text leaves open. So it is asked twice, with other guesses, and must agree."""
    from dateutil.parser import parse  # only here, since few times need it

    if len(text) > _LONGEST_SPELLING or not _YEAR.search(text):
        raise ValueError
    one = parse(text, default=datetime(1, 1, 1), tzinfos=_zone)
    other = parse(text, default=datetime(2, 3, 2), tzinfos=_zone, dayfirst=not _YEAR.match(text))
    if one == other:
        return cast(datetime, one)
    if (one.year, one.month, one.day) == (other.year, other.day, other.month):
        raise _Ambiguous(f"{one:%Y-%m-%d} or {other:%Y-%m-%d}, whichever is meant")
    raise ValueError


def _zone(name: str | None, offset: int | None) -> int:
    if name not in (None, "UTC"):
        raise _Ambiguous(f"an offset such as -05:00 in place of {name}")
    return offset or 0


def _from_number(number: float) -> float:
    for first, last in (COMPACT_DATES, COMPACT_TIMES):
        if first <= number <= last and number.is_integer():
            digits = f"{number:.0f}".ljust(14, "0")
            with suppress(ValueError):
                return _milliseconds(datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}"))
    if number < MILLISECONDS_FROM:
        return number * 1000
    return number if number < MICROSECONDS_FROM else number / (1e3 if number < NANOSECONDS_FROM else 1e6)
