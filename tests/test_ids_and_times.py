from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from linucb.errors import Refusal
from linucb.ids import as_id
from linucb.times import as_time_ms

DAY_MS = 1_738_281_600_000  # 31 January 2025
MOMENT_MS = DAY_MS + 34_200_000  # at 09:30


@pytest.mark.parametrize("seven", [7, 7.0, "7", np.int8(7), np.float32(7), np.str_("7"), Decimal("7.00")], ids=repr)
def test_a_whole_number_of_any_type_is_one_id(seven):
    assert type(as_id(seven)) is str and as_id(seven) == "7"


@pytest.mark.parametrize("text", ["007", "1.10", "1.0", "nan", " a "])
def test_text_stays_as_it_is(text):
    assert as_id(text) == text


@pytest.mark.parametrize("value", [None, True, np.True_, np.nan, np.inf, pd.NA, 1.5, 1e17, "", "x" * 257, [1]])
def test_what_is_no_id_is_refused_by_its_field(value):
    with pytest.raises(Refusal, match=r"^event_id is "):
        as_id(value, "event_id")


@pytest.mark.parametrize(
    "moment",
    [
        *("2025-01-31T09:30:00Z", "2025-01-31 10:30:00+01", "2025-01-31 09:30:00 UTC", "2025/01/31 09:30"),
        *("31.01.2025 09:30", "31/01/2025 09:30", "1/31/2025 9:30 AM", "Fri Jan 31 2025 10:30:00 GMT+0100"),
        *(MOMENT_MS // 1000, MOMENT_MS, str(MOMENT_MS), MOMENT_MS * 10**3, MOMENT_MS * 10**6, 2025_01_31_093000),
        datetime(2025, 1, 31, 9, 30, tzinfo=UTC),
        pd.Timestamp("2025-01-31 09:30"),
        np.datetime64("2025-01-31T09:30", "ns"),
    ],
    ids=repr,
)
def test_a_moment_is_the_same_in_every_form(moment):
    assert as_time_ms(moment) == MOMENT_MS


@pytest.mark.parametrize(
    "day", ["20250131", 20250131, 20250131.0, "2025-01-31", "31 Jan 2025", date(2025, 1, 31)], ids=repr
)
def test_a_day_starts_at_midnight_in_utc(day):
    assert as_time_ms(day) == DAY_MS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("01/02/2025", "2025-01-02 or 2025-02-01"),
        ("2025-01-31 09:30 EST", "an offset"),
        *((incomplete, "a time like") for incomplete in ("Mar 2025", "31 Jan", "09:30", "31/01/25")),
    ],
)
def test_a_spelling_that_leaves_the_time_in_doubt_is_refused(text, expected):
    with pytest.raises(Refusal, match=f"expected {expected}"):
        as_time_ms(text)


@pytest.mark.parametrize("value", [None, True, "", -1, np.nan, 1e30, pd.NaT, np.datetime64("NaT", "s")])
def test_what_is_no_time_is_refused_by_its_field(value):
    with pytest.raises(Refusal, match=r"^starts_at is "):
        as_time_ms(value, "starts_at")
