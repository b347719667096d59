"""`linucb serve`."""

import typer

from linucb.cli.common import Config, settings_from, stop_on_signals
from linucb.errors import Damaged, Failure, Misuse, TooNew
from linucb.replica import main
from linucb.replica.scheduler import exit_if_at_work
from linucb.telemetry.health import Health
from linucb.telemetry.logs import log

app = typer.Typer()


@app.command()
def serve(config: Config = None) -> None:
    health = Health()
    stop_on_signals(health)
    settings = settings_from(config, quiet=False)
    health.enforce_stop()

    status = 0
    try:
        main.serve(settings, health)
    except Exception as error:
        # Logged, so that whatever collects the JSON lines gets the last one too.
        is_foreseen = isinstance(error, Failure | Misuse | Damaged | TooNew)
        log.error(str(error), exc_info=not is_foreseen)
        status = 2 if isinstance(error, Misuse) else 1
    exit_if_at_work(status)
    raise typer.Exit(status)
