"""`linucb serve`."""

import typer

from linucb.cli.common import Config, settings_from, stop_on_signals
from linucb.errors import Damaged, Failure, Misuse, TooNew
from linucb.replica import main
from linucb.telemetry.health import Health
from linucb.telemetry.logs import log

app = typer.Typer()


@app.command()
def serve(config: Config = None) -> None:
    health = Health()
    stop_on_signals(health)
    settings = settings_from(config, quiet=False)
    health.enforce_stop()

    try:
        main.serve(settings, health)
    except Exception as error:
        # Logged, so that whatever collects the JSON lines gets the last one too.
        is_foreseen = isinstance(error, Failure | Misuse | Damaged | TooNew)
        log.error(str(error), exc_info=not is_foreseen)
        raise typer.Exit(2 if isinstance(error, Misuse) else 1) from None
