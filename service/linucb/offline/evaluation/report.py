"""Renders an evaluation as one self-contained HTML page. Text from the log appears only as escaped HTML."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from linucb.offline.evaluation.estimators import WEIGHT, WEIGHTED
from linucb.offline.evaluation.run import LOGGED, UNIFORM, Evaluation, LogPeriod
from linucb.offline.evaluation.verdict import TITLES, Verdict
from linucb.offline.extra import offline_extra

with offline_extra():
    from matplotlib import rc_context
    from matplotlib.axes import Axes
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b", "#bcbd22"]
_BLACK, _GREY, _PALE = "#222222", "#888888", "#d9d9d9"
_SHARE_PERIODS = 40
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 54rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem } h3 { margin-bottom: 0 } svg { width: 100%; height: auto }
.verdict { border-left: 4px solid #e69f00; background: #fdf6e7; padding: .1rem 1rem }
.verdict.won { border-color: #009e73; background: #e9f7f2 }
.wide { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap } :is(th, td):nth-child(-n+2) { text-align: left }
tr:has(td:first-child:not(:empty)) { border-top: 1px solid #ccc }
.key span { display: inline-block; margin-right: 1rem }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
"""


def report_of(evaluation: Evaluation, verdict: Verdict, log_name: str) -> str:
    colours = dict(zip(evaluation.names, [_BLACK, _GREY, *_COLOURS * len(evaluation.names)], strict=False))
    remarks = "".join(f"<p>{escape(text)}</p>" for text in (*verdict.doubts, *verdict.notes))
    rows = "".join(_row("td", cells) for cells in verdict.table())
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Evaluation of {escape(log_name)}</title><style>{_STYLE}</style>
<h1>Evaluation of {escape(log_name)}</h1>
<p>{verdict.impressions:,} impressions, {verdict.clicks:,} clicks.</p>
<div class="verdict{" won" if verdict.winner else ""}"><p><b>{escape(verdict.conclusion)}</b></p>{remarks}</div>
<h2>Estimates</h2><p>{escape(verdict.intervals)} The dotted line is the logged policy.</p>
{_intervals(verdict, colours)}
<div class="wide"><table>{_row("th", TITLES)}{rows}</table></div>
<h2>Learning curves</h2><p>The self-normalised estimate of the mean reward, from the start of the log to each point.</p>
{_key(colours.items())}{_curves(evaluation, list(colours.values()))}
<h2>Each arm's share</h2><p>What each policy chose over the course of the log, apart from its random share.</p>
{_shares(evaluation)}
</html>
"""


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _key(entries: Iterable[tuple[str, str]]) -> str:
    spans = (f'<span><i style="background: {colour}"></i>{escape(name)}</span>' for name, colour in entries)
    return f'<p class="key">{" ".join(spans)}</p>'


def _axes(height_inches: float) -> Axes:
    axes = Figure((9, height_inches), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: Axes, label: str) -> str:
    text, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return f'<svg role="img" aria-label="{escape(label)}"{text.getvalue().partition("<svg")[2]}'


def _intervals(verdict: Verdict, colours: dict[str, str]) -> str:
    rows = verdict.estimates()
    axes = _axes(0.8 + 0.24 * len(rows))
    for place, (policy, _, estimate) in enumerate(rows):
        axes.plot([estimate.low, estimate.high], [place, place], color=colours[policy], linewidth=2)
        axes.plot(estimate.value, place, "o", color=colours[policy])
    axes.axvline(rows[LOGGED][2].value, color=_BLACK, linestyle=":", linewidth=1)
    axes.set_yticks(range(len(rows)), [f"{policy}: {estimator}" for policy, estimator, _ in rows])
    axes.set(xlabel="mean reward per impression", ylim=(len(rows) - 0.5, -0.5))
    return _svg(axes, "Estimates with their intervals")


def _ends(axes: Axes, evaluation: Evaluation, periods: Sequence[LogPeriod]) -> np.ndarray:
    """Labels the x axis and returns each period's end on it: a time if the log is in order, or else a row count."""
    times = [period.end_seconds for period in periods]
    if None in times or evaluation.facts.out_of_order or times[0] == times[-1]:
        axes.set_xlabel("rows of the log")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        return np.cumsum([period.rows for period in periods])
    axes.set_xlabel("time (UTC)")
    axes.xaxis_date()
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    return np.array(np.array(times) * 1000, "datetime64[ms]")


def _curves(evaluation: Evaluation, colours: list[str]) -> str:
    axes, periods = _axes(3.6), evaluation.periods
    ends, sums = _ends(axes, evaluation, periods), np.cumsum([period.sums for period in periods], axis=0)
    curves = sums[..., WEIGHTED] / np.where(sums[..., WEIGHT] > 0, sums[..., WEIGHT], np.nan)
    for policy, colour in enumerate(colours):
        axes.plot(ends, curves[:, policy], "--" if policy == UNIFORM else "-", color=colour, marker=".", markevery=[-1])
    # The first few rows can give any estimate at all, and must not set the scale.
    axes.set(ylabel="mean reward so far", ylim=(0, 1.15 * np.nanmax(curves[len(curves) // 4 :]) or 1))
    return _svg(axes, "Learning curves")


def _shares(evaluation: Evaluation) -> str:
    periods, charts = evaluation.merged_periods(_SHARE_PERIODS), []
    for policy, name in enumerate(evaluation.names):
        totals = sum((period.choices[policy] for period in periods), Counter[str]())
        if not totals:
            continue
        arms = [arm for arm, _ in totals.most_common(len(_COLOURS))]
        shares = np.array([[period.choices[policy][arm] / period.rows for period in periods] for arm in arms])
        labels = [f"{arm} ({totals[arm] / totals.total():.0%})" for arm in arms]
        key = list(zip(labels, _COLOURS, strict=False))
        if others := len(totals) - len(arms):
            key.append((f"{others:,} other arms", _PALE))
        axes = _axes(2.4)
        axes.stackplot(_ends(axes, evaluation, periods), shares, colors=_COLOURS)
        axes.set(ylim=(0, 1), xmargin=0, facecolor=_PALE)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        charts.append(f"<h3>{escape(name)}</h3>{_key(key)}{_svg(axes, f'The share of each arm under {name}')}")
    return "\n".join(charts)
