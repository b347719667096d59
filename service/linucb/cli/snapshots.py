"""`linucb snapshots` and `linucb model export`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from linucb.cli.common import AsJson, Config, connect, print_json
from linucb.errors import Failure

app, model_app = typer.Typer(), typer.Typer()

_LINE = "{:>12}  {:20}  {:8}  {:>7}  {:>11}"


@app.command()
def snapshots(config: Config = None, as_json: AsJson = False) -> None:
    """List the snapshots, newest first. Each can be exported or rolled back to."""
    from linucb.core.model.snapshots import restorable
    from linucb.kafka.snapshot_store import SnapshotStore

    cluster = connect(config)
    if not cluster.has(topic := cluster.topic("snapshots")):
        raise Failure(f"topic {topic} does not exist. Run `linucb serve`, or check `name`.")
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
    from linucb.admin.handover import refresh_bookmarks
    from linucb.bandit.api import write_atomically
    from linucb.kafka.restore import restore

    cluster = connect(config)
    model = restore(cluster, version)
    if version is None:
        refresh_bookmarks(cluster, model)
    try:
        write_atomically(file, model.to_file(cluster.settings.policy).to_bytes())
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}") from None
    print(f"Wrote version {model.version}, with {len(model.arms):,} arms, to {file}.")
