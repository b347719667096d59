"""Proposes a named feature for each column of samples, or gives the reason why it should not be one."""

import re
from collections import Counter
from typing import Any

from linucb.admin.proposal.columns import Columns, are, items_of, numbers_in, words_of
from linucb.bandit.features.encoder import Encoder
from linucb.limits import MAX_DIMENSION
from linucb.settings.features import label_of
from linucb.settings.layout import Layout

Feature = dict[str, Any]  # as the settings declare it

_MOST_LISTED, _BUCKETS = 12, 16
_ENOUGH_TO_JUDGE = 20
_UNIX_TIMES = (10**9, 4 * 10**9), (10**12, 4 * 10**12)

_ID = re.compile(r"(.*_)?(id|uuid|email|ip|ip_?address|(first|last|full|user)_?name|phone|token|password|secret)")
_FREE_TEXT = re.compile(r"(.*_)?(url|uri|href|link|referr?er|user_?agent|title|description)")
_CODE = re.compile(r"(.*_)?(code|zip|zipcode|postcode|version)")
_TIME = re.compile(r"(.*_)?(timestamp|ts|at|date|datetime)(_ms)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def propose_features(columns: Columns, most_listed: int = _MOST_LISTED) -> tuple[dict[str, Feature], dict[str, str]]:
    """Returns the features, and why other columns are none. A category of over `most_listed` values is hashed."""
    width, named, left_out = 1, {}, {}
    for path, values in columns.items():
        feature = _feature(path, values, most_listed)
        if isinstance(feature, dict) and width + (own := _width(feature, values)) <= MAX_DIMENSION:
            named[path], width = feature, width + own
        else:
            left_out[path] = feature if isinstance(feature, str) else "its values do not fit one feature"
    return named, left_out


def usual_length(lists: list[Any]) -> int:
    return Counter(map(len, lists)).most_common()[0][0]


def _feature(path: str, values: list[Any], most_listed: int) -> Feature | str:
    words = words_of(path)
    if any(isinstance(value, list) for value in values):
        items = items_of(values)
        if are(values, list) and float in map(type, items) and numbers_in(items):
            return {"type": "vector", "size": usual_length(values)}
        return _labelled("categories", items, most_listed) if are(items, str, int) else "not a list of categories"
    if are(values, bool) or {str(value).lower() for value in values} <= {"true", "false"}:
        return {"type": "boolean"}
    numbers = sorted(numbers_in(values))
    is_unix_time = numbers and any(low < numbers[0] and numbers[-1] < high for low, high in _UNIX_TIMES)
    if _ID.fullmatch(words) and len(set(values)) > min(most_listed, len(values) / 2):
        return "an identifier"
    if _FREE_TEXT.fullmatch(words) and not numbers and len(set(values)) > min(most_listed, len(values) / 2):
        return "free text"
    if _TIME.fullmatch(words) or is_unix_time or all(_DATE.match(str(value)) for value in values):
        return "a time; send its hour or weekday instead"
    if len(set(values)) == 1 and len(values) >= _ENOUGH_TO_JUDGE:
        return "the same in every sample"
    if numbers and not _ID.fullmatch(words) and not _CODE.fullmatch(words):
        tail = len(numbers) // 100  # so that an outlier does not squeeze all the rest together
        low, high = numbers[tail], numbers[-1 - tail]
        low, high = (low, high) if low < high else (min(numbers[0], 0), max(numbers[-1], 1))
        return {"type": "number", "min": low, "max": high}
    if not numbers and not _CODE.fullmatch(words) and _are_mostly_numbers(set(values), most_listed):
        return 'numbers mixed with text; send null or "n/a" for a missing one'
    if len(values) >= _ENOUGH_TO_JUDGE and len(set(values)) > 0.9 * len(values):
        return "different in nearly every sample"
    return _labelled("category", values, most_listed)


def _are_mostly_numbers(distinct: set[Any], most_listed: int) -> bool:
    return sum(bool(numbers_in([value])) for value in distinct) > max(most_listed, 0.8 * len(distinct))


def _labelled(kind: str, values: list[Any], most_listed: int) -> Feature:
    """Lists a category's values if the samples seem to show them all, and hashes them into buckets if not."""
    labels = sorted({label_of(value) or str(value) for value in values})
    if len(labels) <= min(most_listed, len(values) / 2):
        return {"type": kind, "values": labels}
    return {"type": kind, "buckets": _BUCKETS}


def _width(feature: Feature, values: list[Any]) -> int:
    """Returns how many columns a feature takes, or a width that cannot fit if many values would be refused."""
    try:
        layout = Layout.model_validate({"named": {"it": feature}})
    except ValueError:
        return MAX_DIMENSION
    _, findings = Encoder(layout)([{"it": value} for value in values])
    return MAX_DIMENSION if len(findings.refusals) > len(values) / 10 else layout.width - 1
