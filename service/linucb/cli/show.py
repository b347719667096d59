"""`linucb model show`."""

from typing import TYPE_CHECKING, Annotated

import typer

from linucb.cli.common import AsJson, Config, connect, print_json, printable

if TYPE_CHECKING:
    from linucb.core.model.summary import Summary

model_app = typer.Typer()


@model_app.command()
def show(
    config: Config = None,
    as_json: AsJson = False,
    top: Annotated[int, typer.Option(min=1, help="How many of the most shown arms the table lists.")] = 30,
) -> None:
    """Print the current model, read from Kafka, whether or not a replica is running."""
    from linucb.core.model.summary import summary_of
    from linucb.kafka.restore import restore

    cluster = connect(config)
    summary = summary_of(restore(cluster), cluster.settings.policy)
    if as_json:
        print_json(summary)
    else:
        _print_table(summary, top)


def _print_table(summary: "Summary", top: int) -> None:
    import numpy as np
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from linucb.bandit.explain import strongest
    from linucb.core.model.summary import ctr_interval

    numbers = (Column(title, justify="right") for title in ("impressions", "CTR", "95% interval"))
    table = Table(Column("arm", overflow="fold"), "status", *numbers, "strongest features", box=box.SIMPLE_HEAD)
    shown = sorted(summary.arms.items(), key=lambda item: -item[1].impressions)[:top]
    for name, arm in shown:
        (weights,) = strongest(np.array([arm.theta]), summary.columns, 3)
        low, high = ctr_interval(arm.clicks, arm.impressions)
        rates = (f"{arm.clicks / arm.impressions:.2%}", f"{low:.2%} to {high:.2%}") if arm.impressions else ("", "")
        features = ", ".join(f"{printable(column)} {weight:+.3f}" for column, weight in weights.items())
        table.add_row(printable(name), arm.status, f"{arm.impressions:,}", *rates, features)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    paused = f", learning paused by {'the guard' if summary.paused == 'guard' else 'hand'}" if summary.paused else ""
    console.print(f"Version {summary.version}: {len(summary.arms):,} arms, alpha {summary.alpha:.3g}{paused}")
    console.print(table)
    if len(summary.arms) > top:
        console.print(f"and {len(summary.arms) - top:,} more; see --top and --json")
