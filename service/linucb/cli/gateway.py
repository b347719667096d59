"""`linucb gateway`."""

import typer

from linucb.cli.common import Config, settings_from
from linucb.gateway.server import Server

app = typer.Typer()


@app.command()
def gateway(config: Config = None) -> None:
    settings = settings_from(config, quiet=False)
    Server(settings.gateway).run(settings)
