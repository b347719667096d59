"""Confidence intervals for means of rare, unevenly weighted rewards, and for the ratio of two such means.

A mean gets the gamma interval, which was made for weighted sums of rare events. A normal interval
fails there, because the variance is estimated lowest just when the heavy rows happen to have no click. A ratio gets
the MOVER interval, which is built from those of its two means and so keeps their skew.
"""

import math
from typing import NamedTuple


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def gamma_interval(value: float, variance: float, fall: float, rise: float, z: float) -> Interval:
    """Returns the interval of a mean. Its ends allow for one unseen row that would make it `fall` or `rise` so far."""
    low = _gamma_quantile(value - fall, variance + fall**2, -z)
    high = _gamma_quantile(max(value, 0) + rise, variance + rise**2, z)
    return Interval(value, min(low, value), max(high, value))


def ratio_interval(above: Interval, below: Interval, correlation: float) -> Interval:
    """Returns the interval of `above` / `below`. Its upper end is infinite if `below` may be 0."""
    x, y = above.value, below.value

    def end(x_reach: float, y_reach: float, side: int) -> float:
        """Solves (x − R y)² = x_reach² + R² y_reach² − 2 R correlation x_reach y_reach for the ratio R."""
        a, b, c = y * y - y_reach**2, x * y - correlation * x_reach * y_reach, x * x - x_reach**2
        far = b + math.sqrt(max(b * b - a * c, 0))
        if side > 0:
            return far / a if a > 0 else math.inf
        return c / far if c > 0 else 0.0

    return Interval(x / y, end(x - above.low, below.high - y, -1), end(above.high - x, y - below.low, 1))


def _gamma_quantile(mean: float, variance: float, z: float) -> float:
    """Returns the quantile of a gamma distribution that matches the normal quantile z, by Wilson and Hilferty."""
    if mean <= 0:
        return 0.0
    spread = math.sqrt(variance) / mean / 3
    return mean * max(1 - spread**2 + z * spread, 0) ** 3
