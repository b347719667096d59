"""Draws charts as inline SVG that stretches with the page. The labels are HTML, so they keep their size on a phone."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from linucb.bandit.arrays import Floats
from linucb.offline.report.axes import Axis, number_axis, time_axis
from linucb.offline.report.document import Html

# The first six are Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#6a3d9a", "#8c564b", "#bcbd22", "#17605f", "#f4a6a0", "#222255"),
)
_INK, _PALE = "#222222", "#d9d9d9"
_TOO_SHORT = "There is too little data for a curve."


class Palette:
    """Gives each name a colour when it is first used. Charts that share a palette agree on the colours."""

    SIZE = len(_COLOURS)  # further names repeat the colours

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._places = {name: place for place, name in enumerate(dict.fromkeys(names))}

    def __getitem__(self, name: str) -> str:
        return _COLOURS[self._places.setdefault(name, len(self._places)) % self.SIZE]


class Line(NamedTuple):
    """A curve with an optional band. A value that is not finite leaves a gap, and a band may be infinite."""

    name: str
    values: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None


class Range(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    label: str  # the figures in words, shown after the name


def line_chart(
    title: str,
    x: ArrayLike,
    lines: Sequence[Line],
    palette: Palette,
    *,
    x_unit: str | None = None,
    percent: bool = False,
    empty: str = _TOO_SHORT,
    flat: str = "The value never changed.",
) -> Html:
    """Draws lines over a rising `x`, which is Unix seconds unless `x_unit` names what it counts.

    The text `empty` stands in for a chart with no two points to join, and `flat` for one whose values are all equal.
    """
    x, values = np.asarray(x, float), [np.asarray(line.values, float) for line in lines]
    known = [each[np.isfinite(each)] for each in values]
    if all(len(each) < 2 for each in known) or x[0] == x[-1]:
        return _instead(title, empty)
    if not np.ptp(np.concatenate(known)):
        return _instead(title, flat)
    # The first points can lie anywhere, and must not set the scale. A band sets it only by its middle and its end.
    settled = [each[len(each) // 4 :] for each in known]
    edges = [np.asarray(edge, float) for line in lines for edge in (line.low, line.high) if edge is not None]
    ends = [edge[[len(edge) // 2, -1]] for edge in edges]
    across, up = _x_axis(x, x_unit), _value_axis(np.concatenate([*settled, *ends]), percent=percent)
    xs, shapes = across.percent(x), []
    for line in lines:
        if line.low is not None and line.high is not None:
            shapes.append(_area(xs, up.percent(line.low), up.percent(line.high), palette[line.name], opacity=0.18))
    for line, own in zip(lines, values, strict=True):
        ys = np.where(np.isfinite(own), up.percent(own), np.nan)
        path = "".join(f"M{_points(xs[run], ys[run])}h0" for run in _runs(ys))
        shapes.append(_stroke(path, palette[line.name], width=2))
    key = [(line.name, palette[line.name]) for line, own in zip(lines, known, strict=True) if len(own)]
    return _plot(title, key, across, up, shapes)


def share_chart(
    title: str, x: ArrayLike, shares: Mapping[str, ArrayLike], palette: Palette, *, rest: str, x_unit: str | None = None
) -> Html:
    """Stacks shares of a whole over `x`, as in `line_chart`. What they leave is grey, and is called `rest`."""
    x = np.asarray(x, float)
    if len(x) < 2 or x[0] == x[-1]:
        return _instead(title, _TOO_SHORT)
    across, floor = _x_axis(x, x_unit), np.zeros(len(x))
    shapes, key = [_area(across.percent(x), floor, floor + 100, _PALE)], []
    for name, share in shares.items():
        top = floor + 100 * np.asarray(share, float)
        shapes.append(_area(across.percent(x), floor, top, palette[name]))
        key.append((name, palette[name]))
        floor = top
    return _plot(title, key + [(rest, _PALE)] * bool(rest), across, number_axis(0, 1, percent=True), shapes)


def range_chart(title: str, ranges: Sequence[Range], palette: Palette, *, percent: bool = False) -> Html:
    """Draws each value with its interval, against a line at 0. A very wide interval runs off the chart."""
    values, edges = np.array([each.value for each in ranges]), np.array([(each.low, each.high) for each in ranges])
    reach = 2 * max(abs(values).max(), np.ptp(edges, axis=1).min())
    axis, rows = _value_axis(np.append(values, edges.clip(-reach, reach)), percent=percent), []
    for name, value, low, high, label in ranges:
        zero, at, start, end = (f"{place:.1f}%" for place in axis.percent([0, value, low, high]))
        rows.append(
            f"<div><b>{escape(name)}</b> {escape(label)}</div>"
            f'<svg aria-hidden="true" stroke="{palette[name]}" fill="{palette[name]}">'
            f'<line x1="{zero}" x2="{zero}" y2="16" stroke="{_INK}"/>'
            f'<line x1="{start}" x2="{end}" y1="8" y2="8" stroke-width="3"/><circle cx="{at}" cy="8" r="5"/></svg>'
        )
    return _figure(title, f'<div class="ranges">{"".join(rows)}{_x_labels(axis)}</div>')


def _x_axis(x: Floats, unit: str | None) -> Axis:
    return time_axis(x[0], x[-1]) if unit is None else number_axis(x[0], x[-1], unit=unit)


def _value_axis(values: Floats, *, percent: bool) -> Axis:
    values = values[np.isfinite(values)]
    return number_axis(1.1 * values.min(initial=0), 1.1 * values.max(initial=0), percent=percent)


def _runs(values: Floats) -> list[slice]:
    """Returns the stretches between the NaNs."""
    edges = np.flatnonzero(np.diff(~np.isnan(values), prepend=False, append=False))
    return list(map(slice, edges[::2], edges[1::2]))


def _points(xs: Floats, ys: Floats) -> str:
    return " ".join(f"{x:.1f},{100 - y:.1f}" for x, y in zip(xs, ys, strict=True))


def _area(xs: Floats, low: Floats, high: Floats, colour: str, opacity: float = 1) -> str:
    parts = (f"M{_points(xs[run], high[run])} {_points(xs[run][::-1], low[run][::-1])}z" for run in _runs(low + high))
    return f'<path d="{"".join(parts)}" fill="{colour}" opacity="{opacity}"/>'


def _stroke(path: str, colour: str, width: int = 1) -> str:
    return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _x_labels(axis: Axis) -> str:
    return "".join(
        f'<span class="x" style="left:{axis.percent(at):.1f}%">{text}</span>' for at, text in axis.ticks.items()
    )


def _plot(title: str, key: Iterable[tuple[str, str]], across: Axis, up: Axis, shapes: Sequence[str]) -> Html:
    tops = {at: f"{100 - up.percent(at):.1f}" for at in up.ticks}
    grid = "".join(_stroke(f"M0,{top}H100", _PALE if at else _INK) for at, top in tops.items())
    labels = "".join(f'<span class="y" style="top:{tops[at]}%">{text}</span>' for at, text in up.ticks.items())
    names = " ".join(f'<span><i style="background:{colour}"></i>{escape(name)}</span>' for name, colour in key)
    svg = f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 100 100" preserveAspectRatio="none">'
    plot = f'<div class="plot">{svg}{grid}{"".join(shapes)}</svg>{labels}{_x_labels(across)}</div>'
    return _figure(title, f'<div class="key">{names}</div>{plot}<div class="unit">{escape(across.unit)}</div>')


def _instead(title: str, explanation: str) -> Html:
    return _figure(title, f'<p class="instead">{escape(explanation)}</p>')


def _figure(title: str, content: str) -> Html:
    return Html(f"<figure><figcaption>{escape(title)}</figcaption>{content}</figure>\n")
