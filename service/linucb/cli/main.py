"""Lists the commands, loads the one that is called, and turns failures into messages and exit statuses."""

import os
import signal
import sys
from importlib import import_module, metadata
from typing import Annotated, Any, NoReturn

import typer
from confluent_kafka import KafkaException
from typer.core import TyperCommand
from typer.main import get_group

from linucb.errors import Damaged, Failure, Misuse, Refusal, TooNew

# For each command, the module of this package that defines it, and its help text.
_COMMANDS = {
    "demo": ("simulate", "Watch the service learn from simulated readers, on an embedded broker."),
    "dev": ("dev", "Run an embedded broker, a replica and the HTTP gateway, to try them out. Nothing is kept."),
    "simulate": (
        "simulate",
        "Send simulated readers to a running service. It learns from them, so keep this away from production.",
    ),
    "init": ("init", "Write commented settings, with features and `[fields]` proposed from sample events."),
    "check": (
        "check",
        "Check the settings, connection, topics, rights, groups and model, and name a remedy for each problem.",
    ),
    "serve": ("serve", "Run one replica of the service, until SIGTERM."),
    "gateway": ("gateway", "Serve the HTTP API in front of Kafka, until SIGTERM."),
    "ask": ("ask", "Send one context and print its answer. The service learns from it, as from any other."),
    "reward": ("ask", "Send one reward, and print it as it was sent."),
    "arms": ("arms", "List the catalogue, or edit it through the arms topic."),
    "lift": ("lift", "Compare the bandit with the holdout, which gets the application's own baseline."),
    "snapshots": ("model", "List the snapshots, newest first. Each can be exported or rolled back to."),
    "learning": ("learning", "Pause or resume learning. Recommendations go on."),
    "log": ("log", "Work with the log of impressions."),
    "evaluate": (
        "evaluate",
        "Estimate from a log how a policy would have done, beside the logged policy and random choice.",
    ),
    "train": ("train", "Learn a log into a model file, for `linucb model import` or `Bandit.load`."),
    "features": ("features", "Turn many features into a few."),
    "model": ("model", "Look at the model, save it, or replace it."),
}
_SERVERS = {"serve", "gateway", "dev"}

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


class _LazyCommand(TyperCommand):
    """Stands in for a command until it is called, so that `linucb --help` imports no command's module."""

    def make_context(self, info_name: str | None, *arguments: Any, **options: Any) -> Any:
        name = str(self.name)
        if name in _SERVERS:
            # Until the server installs its own handlers it has nothing to finish, so it can stop at once.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: os._exit(0))
        parent = typer.Typer(rich_markup_mode=None)
        parent.add_typer(import_module(f"linucb.cli.{_COMMANDS[name][0]}").app)
        command = get_group(parent).commands[name]
        command.help = self.help
        return command.make_context(info_name, *arguments, **options)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("linucb-service"))
        raise typer.Exit


@app.callback()
def _linucb(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A LinUCB recommendation service on Apache Kafka. `linucb demo` shows it at work."""


def main() -> None:
    group = get_group(app)
    group.commands = {name: _LazyCommand(name, help=text) for name, (_, text) in _COMMANDS.items()}
    try:
        group(prog_name="linucb")
    except Misuse as error:
        _exit(str(error), 2)
    except KafkaException as error:
        _exit(f"Kafka: {error.args[0].str()}", 1)
    except (Failure, Refusal, Damaged, TooNew, OSError) as error:
        _exit(str(error), 1)


def _exit(message: str, status: int) -> NoReturn:
    for line in message.splitlines():
        print(f"error: {line}", file=sys.stderr)
    sys.exit(status)
