"""`linucb train`."""

from pathlib import Path
from typing import Annotated

import typer

from linucb.bandit.api import write_atomically
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS
from linucb.cli.common import Config, printable, settings_from
from linucb.errors import Misuse
from linucb.offline.logs.reader import read_log
from linucb.offline.train import trained

app = typer.Typer()

Log = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Parquet, JSON Lines, CSV or Yahoo! R6A lines.")]
Output = Annotated[Path, typer.Option("--output", "-o", dir_okay=False, metavar="FILE", help="The file to write.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad-rows", help="Count bad rows and go on, instead of stopping.")]


@app.command()
def train(log: Log, config: Config = None, output: Output = Path("model.linucb"), skip_bad: SkipBad = False) -> None:
    settings = settings_from(config)
    check_output(output, log)
    table = trained(read_log(log, settings, skip_bad=skip_bad, title="Training"), settings)
    write_atomically(output, ModelFile(table, settings.policy).to_bytes())
    impressions, clicks = table.sums.totals[:, [IMPRESSIONS, CLICKS]].sum(axis=0)
    learned = f"{len(table):,} arms, {impressions:,.0f} impressions, {clicks:,.0f} clicks"
    print(f"Wrote {printable(str(output))}: {learned}.")


def check_output(output: Path, log: Path) -> None:
    """Before the log is read, which may take minutes."""
    if not output.parent.is_dir():
        raise Misuse(f"cannot write {output}: there is no folder {output.parent}")
    if output.exists() and output.samefile(log):
        raise Misuse(f"--output is the log itself, {log}; choose another name")
