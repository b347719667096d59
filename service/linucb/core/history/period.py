"""A range of time, by which exports select impressions and rebuilds leave them out."""

import sys
from typing import NamedTuple


class Period(NamedTuple):
    """The Unix times from `start_ms` up to, but not including, `end_ms`."""

    start_ms: int = 0
    end_ms: int = sys.maxsize
