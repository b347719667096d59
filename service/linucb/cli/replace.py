"""`linucb model import`, `rollback` and `rebuild`. Each says what will change, asks, and says how to undo it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linucb.cli.common import Config, connect, printable
from linucb.failures import Failure, Misuse

if TYPE_CHECKING:
    from linucb.bandit.arms import Arms
    from linucb.kafka.cluster import Cluster
    from linucb.kafka.rebuilding import Rebuilding
    from linucb.loop.model import Model
    from linucb.loop.relearning import Period

model_app = typer.Typer()

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_LISTED = 10


@model_app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="From `linucb model export`, `linucb train` or `Bandit.save`.")],
    config: Config = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Replace what the model has learned with a file's. The service need not have started yet."""
    from linucb.bandit.modelfile import ModelFile
    from linucb.kafka.starting import found_or_blank, founded
    from linucb.kafka.topics import prepare
    from linucb.loop.carrying import columns_left, misfit

    source, cluster = ModelFile.from_bytes(file.read_bytes()).arms, connect(config)
    model = found_or_blank(cluster)
    if cause := misfit(source, model.arms, model.state.arm_limit):
        raise Failure(f"{file} cannot be imported: {cause}")
    print(f"Importing {file} into {cluster.settings.name}.")
    dropped, new = columns_left(source.layout, model.arms.layout)
    for columns, fate in ((dropped, "Dropped, since the settings lack them"), (new, "New, so starting at zero")):
        if columns:
            print(f"{fate}: {printable(', '.join(columns))}.")
    # A rollback leaves the catalogue alone, so it could not take back arms that had joined one in use.
    with_catalogue = not model.arms.status.any()
    _agree(model, source, dry_run, yes, with_catalogue=with_catalogue)
    prepare(cluster)
    founded(cluster)
    _replace(cluster, model, source, with_catalogue=with_catalogue)


@model_app.command()
def rollback(
    version: Annotated[int, typer.Argument(min=0, help="From `linucb snapshots`, or a recent `model_version`.")],
    config: Config = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Go back to what had been learned at a version. The catalogue stays as it is."""
    from linucb.kafka.restoring import restore

    cluster = connect(config)
    source, model = restore(cluster, version).arms, restore(cluster)
    print(f"Rolling {cluster.settings.name} back from version {model.version} to {version}.")
    _agree(model, source, dry_run, yes)
    _replace(cluster, model, source)


@model_app.command()
def rebuild(
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="FROM..TO", help="A period to leave out, in ISO 8601; UTC unless it says. Repeatable."),
    ] = None,
    forget_older: Annotated[
        bool, typer.Option("--forget-older", help="Go on even if what is older than the journal would be lost.")
    ] = False,
    config: Config = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Learn again from the journal, without the contexts that were answered in some periods."""
    from linucb.kafka.rebuilding import Rebuilding
    from linucb.kafka.restoring import restore

    periods, cluster = list(map(period_from, exclude or [])), connect(config)
    model = restore(cluster)
    rebuilding = Rebuilding(cluster, model, periods, forget_older=forget_older)
    source, spans = rebuilding.caught_up(), ", ".join("..".join(map(_utc, period)) for period in periods)
    if periods and not rebuilding.relearning.left_out:
        raise Failure(f"the journal has no impression in {spans}; check the dates and the time zone")
    print(*_account_of(rebuilding, spans), sep="\n")
    _agree(model, source, dry_run, yes)
    _replace(cluster, model, rebuilding.caught_up())


def period_from(text: str) -> "Period":
    from linucb.loop.relearning import Period

    try:
        times = [datetime.fromisoformat(part.strip().upper()) for part in text.split("..")]
        start, end = (round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000) for time in times)
    except ValueError:
        raise Misuse(f"--exclude is {text!r}; expected two times such as 2026-03-01T14:00..2026-03-01T15:00") from None
    if start >= end:
        raise Misuse(f"--exclude is {text!r}, which does not end after it starts")
    return Period(start, end)


def _utc(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="seconds")


def _account_of(rebuilding: "Rebuilding", spans: str) -> Iterator[str]:
    base, relearning = rebuilding.base, rebuilding.relearning
    yield f"Relearning the journal on top of {f'snapshot {base.version}' if base else 'a blank model'}."
    if spans:
        yield f"Left out: {relearning.left_out:,} impressions in {spans}."
    if rebuilding.forgets:
        yield "Warning: all that was learned before the journal's oldest record is lost."
    if relearning.undone:
        yield (
            f"Warning: this undoes the rollback, import or rebuild at version {', '.join(map(str, relearning.undone))}"
            ", and an arm that was retired and has come back since regains what it had learned. "
            "To keep an earlier rebuild, repeat its --exclude."
        )


def _agree(model: "Model", source: "Arms", dry_run: bool, yes: bool, *, with_catalogue: bool = False) -> None:
    """Prints the change, and returns only if it is to be made."""
    from linucb.loop.carrying import carried_over

    _print_change(model.arms, carried_over(source, model.arms, with_catalogue=with_catalogue))
    if dry_run:
        print("Nothing was changed (--dry-run).")
        raise typer.Exit
    if not yes:
        typer.confirm("Replace the model? (--yes skips this question)", abort=True, err=True)


def _print_change(before: "Arms", after: "Arms") -> None:
    import numpy as np

    from linucb.bandit.arms import Status
    from linucb.bandit.sums import CLICKS, IMPRESSIONS

    ids = list(after.index)
    old, new = (arms.sums.totals[arms.find(ids)][:, [IMPRESSIONS, CLICKS]].astype(np.int64) for arms in (before, after))

    def line(name: str, was: list[int], will_be: list[int]) -> str:
        return f"{name}: {was[0]:,} -> {will_be[0]:,} impressions, {was[1]:,} -> {will_be[1]:,} clicks"

    print(line("All arms", old.sum(axis=0).tolist(), new.sum(axis=0).tolist()))
    moves = np.abs(new - old).sum(axis=1)
    changed = (-moves).argsort(kind="stable")[: np.count_nonzero(moves)].tolist()
    for arm in changed[:_LISTED]:
        print(line(f"  {printable(ids[arm])}", old[arm].tolist(), new[arm].tolist()))
    if len(changed) > _LISTED:
        print(f"  and {len(changed) - _LISTED:,} more")
    if joining := np.count_nonzero(after.status != Status.UNLISTED) - np.count_nonzero(
        before.status != Status.UNLISTED
    ):
        print(f"Arms that join the catalogue: {joining:,}.")
    if outside := np.count_nonzero(after.status[len(before) : len(after)] == Status.UNLISTED):
        print(f"New arms outside the catalogue, chosen only as candidates until `linucb arms` adds them: {outside:,}.")


def _replace(cluster: "Cluster", shown: "Model", source: "Arms", *, with_catalogue: bool = False) -> None:
    from linucb.kafka.replacing import replace_model

    done = replace_model(cluster, shown, source, with_catalogue=with_catalogue)
    print(f"Replaced at version {done.version}. To undo: linucb model rollback {done.undo_version}")
