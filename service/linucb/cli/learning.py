"""`linucb learning pause` and `resume`."""

from contextlib import closing
from pathlib import Path

import typer

from linucb.cli.common import Config, connect
from linucb.core.model.updates import ModelRecord, Pause, Resume
from linucb.kafka.changelog import Changelog
from linucb.kafka.restore import restore

app = typer.Typer(name="learning", no_args_is_help=True)


@app.command()
def pause(config: Config = None) -> None:
    """From now on, impressions and their rewards teach nothing. Restarts do not lift this."""
    print(f"Learning is paused from version {_commit(config, Pause('hand'))}; `linucb learning resume` lifts that.")


@app.command()
def resume(config: Config = None) -> None:
    """Learn again. After a pause by the dead-feed guard, this accepts the lower CTR as the usual one."""
    print(f"Learning goes on from version {_commit(config, Resume())}.")


def _commit(config: Path | None, record: ModelRecord) -> int:
    cluster = connect(config)
    with closing(Changelog(cluster, restore(cluster))) as changelog:
        changelog.append_and_wait(record)
        return changelog.model.version
