"""`linucb train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from linucb.bandit.api import write_atomically
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS
from linucb.cli.common import Config, Log, Output, SkipBad, printable, settings_from
from linucb.offline.catalogue import CatalogueFile, read_catalogue
from linucb.offline.logs.reader import read_log
from linucb.offline.output import check_output
from linucb.offline.train import trained
from linucb.settings.rules import Rules

app = typer.Typer()

IdColumn = Annotated[str | None, typer.Option(help="The catalogue's column of ids, if not that of the log.")]


@app.command()
def train(
    log: Log,
    config: Config = None,
    output: Output = Path("model.linucb"),
    arm_features: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A catalogue file: the arms, with their features.")
    ] = None,
    id_column: IdColumn = None,
    skip_bad: SkipBad = False,
) -> None:
    settings = settings_from(config)
    check_output(output, log)
    catalogue = catalogue_in(arm_features, settings, id_column) if arm_features else None
    table = trained(read_log(log, settings, skip_bad=skip_bad, title="Training"), settings, catalogue)
    write_atomically(output, ModelFile(table, settings.policy).to_bytes())
    impressions, clicks = table.sums.totals[:, [IMPRESSIONS, CLICKS]].sum(axis=0)
    learned = f"{len(table):,} arms, {impressions:,.0f} impressions, {clicks:,.0f} clicks"
    print(f"Wrote {printable(str(output))}: {learned}.")


def catalogue_in(path: Path, rules: Rules, id_column: str | None, *, every_column: bool = False) -> CatalogueFile:
    """Reads the file of `--arm-features`, and prints what was assumed about it."""
    catalogue = read_catalogue(path, rules, id_column or rules.fields.arm, every_column=every_column)
    sys.stderr.writelines(f"note: {printable(note)}\n" for note in catalogue.notes)
    return catalogue
