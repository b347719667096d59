"""`linucb learning pause` and `resume`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from linucb.cli.common import Config, connect

if TYPE_CHECKING:
    from linucb.core.model.updates import Record

app = typer.Typer(name="learning", no_args_is_help=True, help="Pause or resume learning. Recommendations go on.")


@app.command()
def pause(config: Config = None) -> None:
    """From now on, impressions and their rewards teach nothing. Restarts do not lift this."""
    from linucb.core.model.updates import Pause

    print(f"Learning is paused from version {_commit(config, Pause('hand'))}; `linucb learning resume` lifts that.")


@app.command()
def resume(config: Config = None) -> None:
    """Learn again. After a pause by the dead-feed guard, this accepts the lower CTR as the usual one."""
    from linucb.core.model.updates import Resume

    print(f"Learning goes on from version {_commit(config, Resume())}.")


def _commit(config: Path | None, record: "Record") -> int:
    from linucb.kafka.changelog import Changelog
    from linucb.kafka.restore import restore

    cluster = connect(config)
    with closing(Changelog(cluster, restore(cluster))) as changelog:
        changelog.append_and_wait(record)
        return changelog.model.version
