"""`linucb features fit`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from linucb.bandit.api import write_atomically
from linucb.cli.common import Config, Log, Output, SkipBad, printable, settings_from
from linucb.errors import Failure
from linucb.offline.logs.reader import read_log
from linucb.offline.output import check_output

app = typer.Typer(name="features", no_args_is_help=True)

_METHODS = "Principal components, or membership of clusters of readers who click alike."


@app.command()
def fit(
    log: Log,
    dimension: Annotated[int, typer.Option(min=2, help="How many columns to make, the constant included.")],
    config: Config = None,
    method: Annotated[Literal["components", "clusters"], typer.Option(help=_METHODS)] = "components",
    output: Output = Path("reduction.json"),
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Sets the sample and the first clusters.")] = 0,
    skip_bad: SkipBad = False,
) -> None:
    """Learn a reduction of the settings' features from a log, for `features.reduction`."""
    try:
        from linucb.offline.reduce import fitted
    except ModuleNotFoundError as error:
        raise Failure(f"this needs {error.name}; install it with: pip install 'linucb-service[offline]'") from None

    settings = settings_from(config)
    check_output(output, log)
    layout = settings.features.unreduced
    batches = read_log(log, settings.model_copy(update={"features": layout}), skip_bad=skip_bad, title="Sampling")
    write_atomically(output, fitted(batches, layout, dimension, method, seed).model_dump_json().encode())
    print(f"Wrote {printable(str(output))}: {layout.width:,} columns become {dimension}. Under [features], add:")
    print(f"reduction = {json.dumps(str(output), ensure_ascii=False)}")
