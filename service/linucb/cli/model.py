"""`linucb model` and `linucb snapshots`. A command that replaces the model shows the change and asks first."""

import dataclasses
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from msgspec.structs import replace

from linucb.admin.arms import check_edits
from linucb.admin.handover import refresh_bookmarks, take_over_inputs
from linucb.admin.rebuild import RebuildReader
from linucb.admin.replace import replace_model
from linucb.admin.rollback import rolled_back
from linucb.bandit.api import write_atomically
from linucb.bandit.features.arm_encoder import as_given
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS
from linucb.cli.common import AsJson, Config, connect, existing_topic, print_json, printable
from linucb.cli.summary import print_summary
from linucb.core.history.period import Period
from linucb.core.model.migration import catalogue_changes, columns_left, migrated, misfit, with_catalogue_of
from linucb.core.model.model import Model
from linucb.core.model.snapshots import restorable
from linucb.core.model.summary import summary_of
from linucb.errors import Failure, Misuse
from linucb.events import Arm
from linucb.kafka.bootstrap import arm_layout_record, load_or_blank, load_or_create
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.kafka.snapshot_store import SnapshotStore
from linucb.kafka.topics.checks import prepare
from linucb.times import as_time_ms

app, model_app = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(model_app, name="model")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_LINE = "{:>12}  {:20}  {:8}  {:>7}  {:>11}"
_LISTED = 10


@model_app.command()
def show(
    config: Config = None,
    as_json: AsJson = False,
    top: Annotated[int, typer.Option(min=1, help="How many of the most shown arms the table lists.")] = 30,
) -> None:
    """Print the current model, read from Kafka, whether or not a replica is running."""
    cluster = connect(config)
    summary = summary_of(restore(cluster), cluster.settings.policy, _now_ms())
    if as_json:
        print_json(summary)
    else:
        print_summary(summary, top)


def _now_ms() -> int:
    return round(time.time() * 1000)


@app.command()
def snapshots(config: Config = None, as_json: AsJson = False) -> None:
    cluster = connect(config)
    existing_topic(cluster, "snapshots")
    rows = [
        {
            "version": manifest.version,
            "time": datetime.fromtimestamp(manifest.time_seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "kind": manifest.kind,
            "arms": manifest.arms,
            "bytes": manifest.size,
        }
        for manifest in restorable(SnapshotStore(cluster).manifests())
    ]
    if as_json:
        print_json(rows)
    elif not rows:
        print("There is no snapshot yet.")
    else:
        print(_LINE.format(*rows[0]), *(_LINE.format(*row.values()) for row in rows), sep="\n")


@model_app.command()
def export(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The file to write.")],
    config: Config = None,
    version: Annotated[int | None, typer.Option(min=0, help="An earlier version; see `linucb snapshots`.")] = None,
) -> None:
    """Save the model to a file, which `linucb model import` and `Bandit.load` read."""
    cluster = connect(config)
    model = restore(cluster, version)
    if version is None:
        refresh_bookmarks(cluster, model)
    contents, settings = model.to_file(cluster.settings.policy), cluster.settings
    if not arm_layout_record(settings, model):  # otherwise the limits may name features that this model lacks
        contents = dataclasses.replace(contents, at_most=settings.ranking.at_most)
    try:
        write_atomically(file, contents.to_bytes())
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}") from None
    print(f"Wrote version {model.version}, with {len(model.arms):,} arms, to {file}.")


@model_app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="From `linucb model export`, `linucb train` or `Bandit.save`.")],
    config: Config = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Replace what the model has learned with a file's. The service need not have started yet."""
    contents, cluster = ModelFile.from_bytes(file.read_bytes()), connect(config)
    source, model = contents.arms, load_or_blank(cluster)
    exported = Model.from_file(contents).state if contents.progress else None
    if cause := misfit(source, model.arms, model.state.arm_limit, _now_ms()):
        raise Failure(f"{file} cannot be imported: {cause}")
    print(f"Importing {file} into {cluster.settings.name}.")
    dropped, new = columns_left(source.layout, model.arms.layout)
    for columns, fate in ((dropped, "Dropped, since the settings lack them"), (new, "New, so starting at zero")):
        if columns:
            print(f"{fate}: {printable(', '.join(columns))}.")
    # A rollback leaves the catalogue alone, so it could not take back arms that had joined one in use.
    with_catalogue = not model.arms.status.any()
    _confirm(model.arms, migrated(source, model.arms, with_catalogue=with_catalogue), dry_run, yes)
    prepare(cluster)
    current = load_or_create(cluster)
    if exported and not any(current.state.positions):
        take_over_inputs(cluster, current, exported)
    _replace(cluster, model, source, with_catalogue=with_catalogue)


@model_app.command()
def rollback(
    version: Annotated[int, typer.Argument(min=0, help="From `linucb snapshots`, or a recent `model_version`.")],
    catalogue: Annotated[
        bool, typer.Option("--catalogue", help="Also give that version's arms back their catalogue entries.")
    ] = False,
    config: Config = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Go back to what had been learned at a version. Without --catalogue, the catalogue stays as it is."""
    cluster = connect(config)
    model = restore(cluster)
    planned = rolled_back(cluster, version, model)
    source = planned.model.arms
    edits = _catalogue_edits(source, model) if catalogue else None
    target = with_catalogue_of(source, model.arms) if catalogue else model.arms
    then, now = (arms.status_of(list(source.index)) for arms in (source, model.arms))
    print(f"Rolling {cluster.settings.name} back from version {model.version} to {version}.")
    if edits is not None:
        print(f"Arms that get back their catalogue entries, also on {cluster.topic('arms')}: {len(edits):,}.")
    elif empty := np.count_nonzero((then != Status.RETIRED) & (now == Status.RETIRED)):
        print(f"Warning: {empty:,} arms were retired since, and stay empty. Add --catalogue to bring them back.")
    if not planned.is_settled:
        print("Warning: the journal no longer has the rewards of the impressions that were open at that version.")
    _confirm(model.arms, migrated(source, target, with_catalogue=False), dry_run, yes)
    if not yes:  # computed again, to also leave out what was learned while the prompt waited
        planned = rolled_back(cluster, version, restore(cluster))
    _replace(cluster, model, planned.model, with_catalogue=catalogue, edits=edits)


def _catalogue_edits(source: Arms, model: Model) -> list[Arm]:
    """Returns the records that bring the arms topic back to `source`, except for arms outside the catalogue."""
    changes = sorted(catalogue_changes(source, model.arms), key=lambda change: change[1] != Status.RETIRED)
    edits = [
        replace(entry, status=status.word, features=as_given(entry.features))
        for entry, status in changes
        if status != Status.UNLISTED
    ]
    check_edits(model, edits)
    return edits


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
    periods, cluster = list(map(period_from, exclude or [])), connect(config)
    model = restore(cluster)
    reader = RebuildReader(cluster, model, periods, forget_older=forget_older)
    source, spans = reader.caught_up().arms, ", ".join("..".join(map(_utc, period)) for period in periods)
    if periods and not reader.relearning.left_out:
        raise Failure(f"the journal has no impression in {spans}; check the dates and the time zone")
    print(*_account_of(reader, spans), sep="\n")
    _confirm(model.arms, migrated(source, model.arms, with_catalogue=False), dry_run, yes)
    _replace(cluster, model, reader.caught_up())


def period_from(text: str) -> Period:
    try:
        start, end = map(as_time_ms, text.split(".."))
    except ValueError:
        raise Misuse(f"--exclude is {text!r}; expected two times such as 2026-03-01T14:00..2026-03-01T15:00") from None
    if start >= end:
        raise Misuse(f"--exclude is {text!r}, which does not end after it starts")
    return Period(start, end)


def _utc(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="seconds")


def _account_of(reader: RebuildReader, spans: str) -> Iterator[str]:
    base, relearning = reader.base, reader.relearning
    yield f"Relearning the journal on top of {f'snapshot {base.version}' if base else 'a blank model'}."
    if spans:
        yield f"Left out: {relearning.left_out:,} impressions in {spans}."
    if reader.forgets:
        yield "Warning: all that was learned before the journal's oldest record is lost."
    if reader.crosses_gap:
        yield "Warning: the journal has a gap, so what was learned between that snapshot and the gap is lost."
    if relearning.undone:
        yield (
            f"Warning: this undoes the rollback, import or rebuild at version {', '.join(map(str, relearning.undone))}"
            ", and an arm that was retired and has come back since regains what it had learned. "
            "To keep an earlier rebuild, repeat its --exclude."
        )


def _confirm(before: Arms, after: Arms, dry_run: bool, yes: bool) -> None:
    """Prints the change, and ends the command on a dry run or if the user declines."""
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
    if (joining := np.count_nonzero(after.status) - np.count_nonzero(before.status)) > 0:
        print(f"Arms that join the catalogue: {joining:,}.")
    if outside := np.count_nonzero(after.status[len(before) : len(after)] == Status.UNLISTED):
        print(f"New arms outside the catalogue, chosen only as candidates until `linucb arms` adds them: {outside:,}.")
    if dry_run:
        print("Nothing was changed (--dry-run).")
        raise typer.Exit
    if not yes:
        typer.confirm("Replace the model? (--yes skips this question)", abort=True, err=True)


def _replace(
    cluster: Cluster, shown: Model, source: Arms | Model, with_catalogue: bool = False, edits: list[Arm] | None = None
) -> None:
    done = replace_model(cluster, shown, source, with_catalogue=with_catalogue, edits=edits or ())
    option = "" if edits is None else " --catalogue"
    print(f"Replaced at version {done.version}. To undo: linucb model rollback {done.undo_version}{option}")
