"""`linucb arms`."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from linucb.admin.arms import check_edits, is_taken_in, publish, with_current_status
from linucb.bandit.model.arms import Status, is_listed
from linucb.cli.common import AsJson, Config, connect, print_json, printable
from linucb.core.model.model import Model
from linucb.errors import Misuse
from linucb.events import Arm
from linucb.kafka.bootstrap import load_or_blank
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import NoModel, restore
from linucb.kafka.topics.checks import prepare
from linucb.offline.files import Located, csv_rows, json_objects, text_of
from linucb.offline.logs.cells import as_id

app = typer.Typer(name="arms", no_args_is_help=True)

Ids = Annotated[list[str], typer.Argument(metavar="ARM...", show_default=False)]
Wait = Annotated[float, typer.Option(min=0, help="Seconds to wait for a running service to take the edit in.")]

_FAULTS_SHOWN = 20


@app.command()
def add(
    arms: Ids,
    config: Config = None,
    features: Annotated[str | None, typer.Option(help="Arm features for the hybrid model: '[0.3, 0.7]'.")] = None,
    wait: Wait = 10,
) -> None:
    """Add arms, or make paused or retired ones active."""
    _edit(config, _checked((f"arm {arm!r}", {"arm": arm, "features": features}) for arm in arms), wait)


@app.command()
def pause(arms: Ids, config: Config = None, wait: Wait = 10) -> None:
    """Stop choosing arms, and keep what they have learned."""
    _edit(config, _checked((f"arm {arm!r}", {"arm": arm, "status": "paused"}) for arm in arms), wait, expected=arms)


@app.command()
def retire(arms: Ids, config: Config = None, wait: Wait = 10) -> None:
    """Stop choosing arms, and drop what they have learned."""
    _edit(config, _checked((f"arm {arm!r}", {"arm": arm, "status": "retired"}) for arm in arms), wait, expected=arms)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="CSV or JSON, with `arm` and optionally `status` and `features`.")],
    config: Config = None,
    id_column: Annotated[str, typer.Option(help="The column or key that holds the arm's id.")] = "arm",
    feature: Annotated[list[str] | None, typer.Option(help="A column that holds one arm feature; repeat it.")] = None,
    wait: Wait = 10,
) -> None:
    """Add or change the arms in a file; what it leaves out stays as it is. Nothing is sent unless every row is good."""
    arms, without_status = arms_in(file, id_column, feature or ())
    _edit(config, arms, wait, without_status=without_status)


@app.command("list")
def list_(
    config: Config = None,
    as_json: AsJson = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Also retired arms and those only ever candidates.")
    ] = False,
) -> None:
    """Print the catalogue as the model has it. `arms import` reads the JSON back."""
    table = restore(connect(config)).arms
    listed, arms = is_listed(table.status), []
    for arm, row in sorted(table.index.items()):
        if everything or listed[row]:
            features = {"features": table.features[row].tolist()} if table.features[row].any() else {}
            arms.append({"arm": arm, "status": Status(table.status[row]).word, **features})
    if as_json:
        print_json(arms)
        return
    for each in arms:
        print(f"{each['status']:<9}{printable(str(each['arm']))}  {each.get('features', '')}".rstrip())


def arms_in(file: Path, id_column: str, feature_columns: Sequence[str]) -> tuple[list[Arm], set[str]]:
    """Returns a file's arms, and the ids of those to which it gives no status."""
    text = text_of(file)
    rows = json_objects(text) if text.lstrip().startswith(("{", "[")) else csv_rows(text, id_column)
    located = [(place, _fields(place, row, id_column, feature_columns)) for place, row in rows]
    if not (arms := _checked(located)):
        raise Misuse(f"{file} holds no arms")
    has_status = {as_id(fields["arm"]): "status" in fields for _, fields in located}
    return arms, {str(arm.arm) for arm in arms if not has_status.get(str(arm.arm))}


def _fields(place: str, row: Mapping[str, Any], id_column: str, columns: Sequence[str]) -> dict[str, Any]:
    cells = {name.lower(): value for name, value in row.items()}
    if missing := [name for name in (id_column, *columns) if name.lower() not in cells]:
        raise Misuse(f"{place}: {missing[0]} is missing")
    features = [cells[name.lower()] for name in columns] or cells.get("features")
    status = {"status": str(cells["status"]).lower()} if cells.get("status") else {}
    return {"arm": cells[id_column.lower()], "features": features, **status}


def _checked(rows: Iterable[Located]) -> list[Arm]:
    """Converts rows to Arm records, or raises Misuse with every bad row. Features may be JSON text."""
    arms, faults = dict[str, Arm](), []
    for place, fields in rows:
        try:
            if isinstance(fields.get("features"), str):
                fields["features"] = msgspec.json.decode(fields["features"])
            arm = msgspec.convert(fields, Arm, strict=False)
        except msgspec.ValidationError as error:
            cause, _, field = str(error).partition(" - at `$.")
            hint = "; use active, paused or retired" if field.startswith("status") else ""
            faults.append(f"{place}: {field.rstrip('`')}: {printable(cause)}{hint}")
        except ValueError:
            faults.append(f"{place}: features must be a JSON list of numbers, such as [0.3, 0.7]")
        else:
            arms[as_id(arm.arm)] = Arm(as_id(arm.arm), arm.status, arm.features)
    if faults:
        raise Misuse("\n".join([*faults[:_FAULTS_SHOWN], f"nothing was sent; {len(faults):,} in all must be mended"]))
    return list(arms.values())


def _edit(
    config: Path | None,
    arms: Sequence[Arm],
    wait_seconds: float,
    expected: Sequence[str] = (),
    without_status: Collection[str] = (),
) -> None:
    """Publishes edits. It warns of `expected` arms that are unknown, and arms `without_status` keep their status."""
    cluster = connect(config)
    model = _model_if_started(cluster)
    arms = with_current_status(cluster, model, arms, without_status)
    check_edits(model or load_or_blank(cluster), arms)
    for arm in expected:
        if not model or arm not in model.arms.index:
            print(f"warning: the model has no arm {arm!r} so far; the edit holds if one comes", file=sys.stderr)
    ends = publish(cluster, arms)
    counts = ", ".join(f"{count:,} {status}" for status, count in sorted(Counter(a.status for a in arms).items()))
    if model and is_taken_in(cluster, model, ends, wait_seconds):
        print(f"{counts}: in effect")
    else:
        print(f"{counts}: written to {cluster.topic('arms')}, and in effect once a running service has read it")


def _model_if_started(cluster: Cluster) -> Model | None:
    """Returns the model. Before the service's first start it creates the topics instead, and returns None."""
    try:
        return restore(cluster)
    except NoModel:
        print(f"warning: no service named {cluster.settings.name} has started yet", file=sys.stderr)
        if not cluster.has(cluster.topic("arms")):
            prepare(cluster)
        return None
