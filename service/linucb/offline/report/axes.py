"""Chooses the range of a chart's axis, and a few round ticks whose labels fit side by side on a phone."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from linucb.bandit.arrays import Floats

_MOST_STEPS = 4
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_TIME_STEPS = (1, 5, 15, 30, *(n * _MINUTE for n in (1, 2, 5, 15, 30)), *(n * _HOUR for n in (1, 2, 3, 6, 12)))
_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


class Axis(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]
    unit: str = ""

    def percent(self, values: ArrayLike) -> Floats:
        """Returns how far along the axis the values are. Those far outside it are drawn just past its ends."""
        percent: Floats = (np.asarray(values, float) - self.low) / (self.high - self.low) * 100
        return percent.clip(-100, 200)


def number_axis(low: float, high: float, *, percent: bool = False, unit: str = "") -> Axis:
    high = high if high > low else low + 1
    ticks = _multiples(_round_step(high - low), low, high)
    return Axis(low, high, {tick: f"{tick * 100:g}%" if percent else _short(tick) for tick in ticks}, unit)


def time_axis(first_seconds: float, last_seconds: float) -> Axis:
    span = last_seconds - first_seconds
    step = next((each for each in _TIME_STEPS if each * _MOST_STEPS >= span), 0)
    step = step or math.ceil(span / _MOST_STEPS / _DAY) * _DAY
    clock = "%H:%M" if step >= _MINUTE else "%H:%M:%S"
    ticks = _multiples(step, first_seconds, last_seconds)
    labels = {tick: f"{_moment(tick):{clock if tick % _DAY else '%d %b'}}" for tick in ticks}
    return Axis(first_seconds, last_seconds, labels, f"time in UTC, from {_moment(first_seconds):%d %b %Y}")


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _round_step(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / _MOST_STEPS))
    return next(factor * power for factor in (1, 2, 2.5, 5, 10, 20) if factor * power * _MOST_STEPS >= span)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [nth * step for nth in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _short(number: float) -> str:
    size, suffix = next((each for each in _SUFFIXES if abs(number) >= each[0]), (1, ""))
    return f"{number / size:g}{suffix}"
