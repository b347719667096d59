"""`linucb lift`, which compares the bandit with the holdout."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from linucb.cli.common import AsJson, Config, connect, print_json
from linucb.core.experiment.counts import Counts
from linucb.core.experiment.summary import Summary, Totals, history_of, summary_of
from linucb.core.experiment.wording import has_amounts, headline, notes, percent
from linucb.kafka.restore import restore
from linucb.offline.files import check_output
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
    if summary.periods:
        titles, rows = _table(summary)
        shown = Table(*titles[:2], *(Column(title, justify="right") for title in titles[2:]), box=box.SIMPLE_HEAD)
        for row in rows:
            shown.add_row(*row)
        Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(shown)


def report_of(name: str, counts: Counts) -> str:
    summary, (times_ms, values, low, high) = summary_of(counts), history_of(counts)
    seconds = np.array(times_ms) / 1000
    if times_ms and (now_ms := max(period.last_ms for period in summary.periods)) > times_ms[-1]:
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
    if summary.periods:
        parts.append(section("The groups", table(*_table(summary), text_columns=2), paragraph(_PERIODS)))
    is_decided = summary.verdict in ("winning", "losing") and not summary.mismatch
    return page(
        f"The lift of {name}",
        headline(summary),
        *parts,
        notes=notes(summary),
        tone="open" if not is_decided else "good" if summary.verdict == "winning" else "bad",
    )


def _table(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """Returns the titles, and a row for each group of each period."""
    titles = ["period", "group", "contexts", "clicks", "CTR", *["reward a context"] * has_amounts(summary)]
    rows = []
    for period in summary.periods:
        began = datetime.fromtimestamp(period.first_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M")
        name = f"{percent(period.share)} held out, from {began} UTC"
        for group in ("holdout", "bandit", "outside"):
            if (totals := getattr(period, group)).contexts > 0:
                rows.append([name, group, *_cells(totals)][: len(titles)])
                name = ""
    return titles, rows


def _cells(totals: Totals) -> list[str]:
    return [f"{totals.contexts:,}", f"{totals.clicks:,}", f"{totals.ctr:.2%}", f"{totals.mean_reward:.4g}"]
