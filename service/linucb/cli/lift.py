"""`linucb lift`, which compares the bandit with the holdout."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.table import Column, Table

from linucb.cli.common import AsJson, Config, connect, print_json
from linucb.core.experiment.counts import Counts
from linucb.core.experiment.summary import PeriodSummary, history_of, summary_of
from linucb.core.experiment.wording import has_amounts, headline, notes, percent
from linucb.kafka.restore import restore
from linucb.offline.output import check_output
from linucb.offline.report import Line, Palette, line_chart, page, paragraph, section, table

app = typer.Typer()

_METHOD = (
    "The band is a 95% confidence sequence: it holds the true lift at all times at once, so you may look as often as "
    "you like, and stop as soon as it leaves out 0. It allows for users who come again and again."
)
_PERIODS = "The groups are compared only within a period, so a change of the share cannot make a false lift."


@app.command()
def lift(
    config: Config = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="FILE", help="Also draw the lift over time, in HTML.")
    ] = None,
) -> None:
    if report:
        check_output(report)
    cluster = connect(config)
    counts = restore(cluster).state.experiment
    summary = summary_of(counts)
    if report:
        report.write_text(report_of(cluster.settings.name, counts), "utf-8")
    if as_json:
        print_json(summary)
        return
    print(headline(summary), *notes(summary), sep="\n")
    console = Console(markup=False, highlight=False)
    for period in summary.periods:
        titles, *rows = _rows(period, with_amounts=has_amounts(summary))
        shown = Table(titles[0], *(Column(title, justify="right") for title in titles[1:]), box=None)
        for row in rows:
            shown.add_row(*row)
        console.print(f"\n{_caption(period)}", shown)


def report_of(name: str, counts: Counts) -> str:
    summary, (times_ms, values, low, high) = summary_of(counts), history_of(counts)
    seconds = np.array(times_ms) / 1000
    now_ms = max((period.last_ms for period in summary.periods if 0 < period.share < 1), default=0)
    if times_ms and now_ms > times_ms[-1]:
        now = summary.lift
        latest = np.array([now.value, now.low, np.inf if now.high is None else now.high], float)
        seconds = np.append(seconds, now_ms / 1000)
        values, low, high = map(np.append, (values, low, high), latest)
    chart = line_chart(
        "The lift over the baseline, from all contexts up to each time",
        seconds,
        [Line("lift, with its 95% interval", values, low, high)],
        Palette(),
        percent=True,
        empty="There is no curve until both groups have had contexts, and the holdout a click, for some time.",
    )
    parts = [section("Over time", chart, paragraph(_METHOD))]
    for period in summary.periods:
        titles, *rows = _rows(period, with_amounts=has_amounts(summary))
        parts.append(section(_caption(period), table(titles, rows)))
    if len(summary.periods) > 1:
        parts.append(paragraph(_PERIODS))
    return page(
        f"The lift of {name}",
        headline(summary),
        *parts,
        notes=notes(summary),
        tone="good" if summary.verdict == "winning" else "bad" if summary.verdict == "losing" else "open",
    )


def _caption(period: PeriodSummary) -> str:
    began = datetime.fromtimestamp(period.first_ms / 1000, UTC)
    return f"{percent(period.share)} held out, from {began:%d %b %Y, %H:%M} UTC"


def _rows(period: PeriodSummary, *, with_amounts: bool) -> list[list[str]]:
    """Returns the titles, and a row for each group that had contexts."""
    rows = [["group", "contexts", "clicks", "CTR", "mean reward"]]
    for name, group in (("holdout", period.holdout), ("bandit", period.bandit), ("outside", period.outside)):
        if group.contexts > 0:
            rows.append(
                [name, f"{group.contexts:,}", f"{group.clicks:,}", f"{group.ctr:.2%}", f"{group.mean_reward:.4g}"]
            )
    return rows if with_amounts else [row[:-1] for row in rows]
