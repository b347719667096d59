"""Gathers the commands, and turns failures into messages and exit statuses."""

import sys
from typing import Annotated, NoReturn

import typer

from linucb.cli import (
    arms,
    ask,
    check,
    evaluate,
    features,
    init,
    learning,
    log,
    replace,
    serve,
    show,
    simulate,
    snapshots,
    train,
)
from linucb.errors import Failure, Misuse

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
model = typer.Typer(no_args_is_help=True, help="Look at the model, save it, or replace it.")

for _commands in (show.model_app, snapshots.model_app, replace.model_app):
    model.add_typer(_commands)
for _module in (simulate, init, check, serve, ask, arms, snapshots, learning, log, evaluate, train, features):
    app.add_typer(_module.app)
app.add_typer(model, name="model")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("linucb-service"))
        raise typer.Exit


@app.callback()
def _linucb(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A LinUCB recommendation service on Apache Kafka. `linucb demo` shows it at work."""


def main() -> None:
    try:
        app(prog_name="linucb")
    except Misuse as error:
        _exit(str(error), 2)
    except Exception as error:
        from confluent_kafka import KafkaException

        from linucb.errors import Damaged, Refusal, TooNew

        if isinstance(error, KafkaException):
            _exit(f"Kafka: {error.args[0].str()}", 1)
        if isinstance(error, Failure | Refusal | Damaged | TooNew | OSError):
            _exit(str(error), 1)
        raise


def _exit(message: str, status: int) -> NoReturn:
    for line in message.splitlines():
        print(f"error: {line}", file=sys.stderr)
    sys.exit(status)
