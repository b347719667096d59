"""`linucb arms`."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from msgspec.structs import replace

from linucb.admin.arms import check_edits, current_catalogue, is_taken_in, publish
from linucb.admin.catalogue.listing import Listing, counted
from linucb.admin.catalogue.plan import Plan, has_ended, plan_import
from linucb.bandit.arguments.catalogue import unscaled_column
from linucb.cli.common import AsJson, Config, connect, print_json, printable
from linucb.core.codec.checks import to_event
from linucb.errors import Failure, Misuse, Refusal, quoted
from linucb.events import PLACEMENT, Arm
from linucb.kafka.bootstrap import load_or_blank
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import NoModel, restore
from linucb.kafka.topics.checks import prepare
from linucb.limits import MAX_COUNT
from linucb.offline.catalogue import read_catalogue
from linucb.offline.tables.chunk import folded

app = typer.Typer(name="arms", no_args_is_help=True)

Ids = Annotated[list[str], typer.Argument(metavar="ARM...", show_default=False)]
Wait = Annotated[float, typer.Option(min=0, help="Seconds to wait for a running service to take the edit in.")]
Time = Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601 or Unix time; `none` clears it.")]

_NAMES_SHOWN = 20


@app.command()
def add(
    arms: Ids,
    config: Config = None,
    features: Annotated[str | None, typer.Option(help="""JSON: '{"category": "sport"}', or '[0.3, 0.7]'.""")] = None,
    starts_at: Time = None,
    ends_at: Time = None,
    pin: Annotated[int | None, typer.Option(min=1, max=MAX_COUNT, help="The slot to pin to, from 1.")] = None,
    wait: Wait = 10,
) -> None:
    """Add or change arms, and make paused or retired ones active. What is not given stays as it is."""
    given = {"features": features and _from_json(features), "starts_at": starts_at, "ends_at": ends_at, "pin": pin}
    fields = {name: None if value == "none" else value for name, value in given.items() if value is not None}
    edits, editor = _records(arms, **fields), _Editor(connect(config), arms)
    editor.send(edits := editor.whole(edits), wait)
    _warn_of_no_effect(editor, edits)


@app.command()
def pause(arms: Ids, config: Config = None, wait: Wait = 10) -> None:
    """Stop choosing arms, and keep what they have learned."""
    _set_status(arms, "paused", config, wait)


@app.command()
def retire(arms: Ids, config: Config = None, wait: Wait = 10) -> None:
    """Stop choosing arms, and drop what they have learned."""
    _set_status(arms, "retired", config, wait)


@app.command()
def pin(
    arm: str,
    slot: Annotated[int, typer.Argument(min=1, max=MAX_COUNT, help="From 1.")] = 1,
    config: Config = None,
    wait: Wait = 10,
) -> None:
    """Pin an arm to a slot of every ranking."""
    _set_pin([arm], slot, config, wait)


@app.command()
def unpin(arms: Ids, config: Config = None, wait: Wait = 10) -> None:
    """Let pinned arms be ranked by their scores again."""
    _set_pin(arms, None, config, wait)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="A table or JSON, with a row for each arm.")],
    config: Config = None,
    id_column: Annotated[str, typer.Option(help="The column or key that holds the arm's id.")] = "arm",
    feature: Annotated[list[str] | None, typer.Option(help="A column of unnamed arm features; repeat it.")] = None,
    sync: Annotated[bool, typer.Option("--sync", help="Retire arms that the file lacks; clear empty cells.")] = False,
    max_retired: Annotated[
        int | None, typer.Option(min=0, help="The most arms that --sync may retire; unless given, a tenth.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and send nothing.")] = False,
    wait: Wait = 10,
) -> None:
    """Add or change the arms in a file; what it leaves out stays as it is. Nothing is sent unless every row is good."""
    cluster = connect(config)
    found = read_catalogue(file, cluster.settings, id_column, feature or ())
    all_used = [] if found.ignored else [f"used all columns: {', '.join(found.used)}"]
    for note in (*all_used, *found.notes):
        print(f"note: {printable(note)}", file=sys.stderr)
    editor, used = _Editor(cluster, [str(row.arm) for row in found.arms]), set(map(folded, found.used))
    columns = [name for name in ("features", *PLACEMENT, *cluster.settings.arm_features.named) if folded(name) in used]
    try:
        plan = plan_import(
            editor.model.arms,
            editor.catalogue,
            found.arms,
            columns=columns,
            without_status=found.without_status,
            sync=sync,
            time_ms=editor.time_ms,
        )
    except Refusal as refusal:
        raise Failure(f"{printable(refusal.message)}. Nothing was sent.") from None
    _warn_of_no_effect(editor, plan.edits)
    print(_changes(plan, dry_run), file=sys.stdout if dry_run else sys.stderr)
    if len(plan.missing) > (most := math.ceil(plan.live / 10) if max_retired is None else max_retired):
        raise Failure(
            f"the file lacks {len(plan.missing):,} of {plan.live:,} live arms, and --sync may retire {most:,}. "
            f"If the file is whole, pass --max-retired {len(plan.missing)}. Nothing was sent."
        )
    if dry_run:
        check_edits(editor.model, plan.edits, editor.time_ms)
        print("Nothing was sent.")
    else:
        editor.send(plan.edits, wait)


@app.command("list")
def list_(
    config: Config = None,
    as_json: AsJson = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Also retired arms and those only ever candidates.")
    ] = False,
) -> None:
    """Print the catalogue as the model has it. `arms import` reads the JSON back."""
    cluster = connect(config)
    listing = Listing(restore(cluster).arms, cluster.clock.now_ms(), everything)
    if as_json:
        print_json(listing.entries)
    else:
        print(*map(printable, listing.lines()), sep="\n")


class _Editor:
    """The catalogue as it stands, and the way to send edits of it."""

    def __init__(self, cluster: Cluster, edited: Sequence[str]) -> None:
        self.cluster, self.time_ms = cluster, cluster.clock.now_ms()
        try:
            self.model, self._has_started = restore(cluster), True
        except NoModel:
            _warn(f"no service named {cluster.settings.name} has started yet")
            self.model, self._has_started = load_or_blank(cluster), False
        if declared := cluster.settings.arm_features.layout:  # perhaps no replica has started with it yet
            self.model.describe_arms(declared)
        self.catalogue = current_catalogue(cluster, self.model, set(edited))

    def whole(self, edits: Sequence[Arm]) -> list[Arm]:
        """Returns the edits with all that they leave unchanged, since compaction keeps only an arm's last record."""
        return [edit.after(before) if (before := self.catalogue.get(str(edit.arm))) else edit for edit in edits]

    def send(self, edits: Sequence[Arm], wait_seconds: float) -> None:
        """Before the service's first start, it creates the topics."""
        cluster = self.cluster
        check_edits(self.model, edits, self.time_ms)
        if not self._has_started and not cluster.has(cluster.topic("arms")):
            prepare(cluster)
        standings = ("ended" if has_ended(edit, self.time_ms) else edit.status for edit in edits)
        ends, counts = publish(cluster, edits), counted(Counter(standings))
        if self._has_started and is_taken_in(cluster, self.model, ends, wait_seconds):
            print(f"{counts}: in effect")
        else:
            print(f"{counts}: written to {cluster.topic('arms')}, and in effect once a running service has read it")


def _set_status(arms: Sequence[str], status: str, config: Path | None, wait_seconds: float) -> None:
    edits, editor = _records(arms, status=status), _Editor(connect(config), arms)
    for arm in arms:
        if arm not in editor.model.arms.index:
            _warn(f"the model has no arm {arm!r} so far; the edit holds if one comes")
    editor.send(editor.whole(edits), wait_seconds)


def _set_pin(arms: Sequence[str], slot: int | None, config: Path | None, wait_seconds: float) -> None:
    editor, edits = _Editor(connect(config), arms), []
    for arm in dict.fromkeys(arms):
        if not (entry := editor.catalogue.get(arm)) or entry.status == "retired":
            raise Failure(f"the catalogue has no arm {quoted(arm)}; see `linucb arms list`. Nothing was sent.")
        if slot and (entry.status == "paused" or has_ended(entry, editor.time_ms)):
            _warn(f"arm {quoted(arm)} is paused or has ended, and is not shown until that changes")
        edits.append(replace(entry, pin=slot))
    editor.send(edits, wait_seconds)


def _records(arms: Sequence[str], **fields: Any) -> list[Arm]:
    try:
        return [to_event({"arm": arm, **fields}, Arm) for arm in dict.fromkeys(arms)]
    except Refusal as refusal:
        raise Misuse(printable(refusal.message)) from None


def _from_json(features: str) -> Any:
    try:
        return msgspec.json.decode(features, type=list[Any] | dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise Misuse(f"""features must be JSON, such as '{{"category": "sport"}}' or '[0.3, 0.7]': {error}""") from None


def _warn_of_no_effect(editor: _Editor, edits: Sequence[Arm]) -> None:
    """Warns of what the service takes, but what will not do as its sender probably expects."""
    layout, kept = editor.model.arms.arm_layout, [edit for edit in edits if edit.status != "retired"]
    if ended := [str(edit.arm) for edit in kept if has_ended(edit, editor.time_ms)]:
        _warn(f"ends_at has passed, so these are not shown: {_names(ended)}")
    names = {name for edit in kept if isinstance(edit.features, dict) for name in edit.features}
    if undeclared := sorted(names - layout.keys if layout else names):
        _warn(f"these features have no effect until [arm_features.named] declares them: {_names(undeclared)}")
    for edit in kept:
        if isinstance(edit.features, list) and (column := unscaled_column(edit.features)) is not None:
            _warn(
                f"features[{column}] of arm {quoted(edit.arm)} is {edit.features[column]:g}. Large numbers put their "
                "arms on top; scale them to about -1 to 1, or declare them under [arm_features.named]"
            )
            break


def _changes(plan: Plan, is_dry_run: bool) -> str:
    groups = {"add": plan.added, "change": plan.changed, "retire": [*plan.retired, *plan.missing]}
    lines = [
        f"{'would' if is_dry_run else 'to'} {verb} {len(arms):,}: {_names(arms, len(arms) if is_dry_run else None)}"
        for verb, arms in groups.items()
        if arms
    ]
    return "\n".join([*lines, f"{plan.unchanged:,} unchanged"])


def _names(names: Sequence[str], most: int | None = None) -> str:
    shown = names[: most or _NAMES_SHOWN]
    return printable(", ".join(shown)) + (f", and {len(names) - len(shown):,} more" if len(shown) < len(names) else "")


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
