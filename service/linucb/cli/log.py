"""`linucb log export`."""

import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from linucb.cli.common import AsJson, Config, connect, print_json, printable
from linucb.core.history.impression_log import Impression, ImpressionLog
from linucb.core.history.period import Period
from linucb.errors import Misuse
from linucb.kafka import journal
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.offline.logs.export import write_log
from linucb.times import as_time_ms

app = typer.Typer(name="log", no_args_is_help=True)

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_TIMES = "2026-03-01, 2026-03-01T14:00+01:00 (UTC unless it says otherwise), or an age such as 90m, 24h or 7d"
_REASONS = {
    "open": "still in their window (--open includes them)",
    "cancelled": "cancelled by a reward of -1",
    "stale": "answered after contexts.max_age_seconds, when their readers had left",
    "void": "void, since their answers named different arms",
    "unrewarded": 'without a reward under silence = "ignore"',
}


@app.command()
def export(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Ends in .parquet, .jsonl, .csv, .jsonl.gz or .csv.gz.")],
    config: Config = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"The first context's time: {_TIMES}.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only contexts before this time.")] = None,
    with_open: Annotated[bool, typer.Option("--open", help="Include impressions that may yet get a reward.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the journal joined with its rewards, one row an impression."""
    period = Period(
        _time_ms("--since", since) if since else 0, _time_ms("--until", until) if until else Period().end_ms
    )
    if period.start_ms >= period.end_ms:
        raise Misuse("--since must be earlier than --until")
    cluster = connect(config)
    layout = restore(cluster).arms.layout
    log = ImpressionLog(layout.width, period, cluster.settings.rewards.window_ms, with_open=with_open)
    count = write_log(file, layout, _impressions(cluster, log))
    if log.damaged_records:
        print(f"warning: skipped {log.damaged_records:,} damaged journal records", file=sys.stderr)
    if as_json:
        print_json({"impressions": count, "left_out": {reason: log.left_out[reason] for reason in _REASONS}})
        return
    print(f"Wrote {count:,} impressions to {printable(str(file))}.")
    for reason, number in log.left_out.items():
        print(f"Left out {number:,} {_REASONS[reason]}.")


def _impressions(cluster: Cluster, log: ImpressionLog) -> Iterator[list[Impression]]:
    extents, console = journal.extents(cluster, int(log.stamps.start_ms)), Console(stderr=True)
    shown = track(extents.items(), "Reading the journal", console=console, disable=not console.is_terminal)
    for partition, offsets in shown:
        yield from log.impressions(journal.in_slices(journal.read_journal(cluster, partition, offsets)))


def _time_ms(option: str, text: str) -> int:
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text):
        return round((time.time() - float(age[1]) * _UNIT_SECONDS[age[2]]) * 1000)
    try:
        return as_time_ms(text)
    except ValueError:
        raise Misuse(f"{option} is {text!r}; expected a time such as {_TIMES}") from None
