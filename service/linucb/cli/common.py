"""What the commands share: options, settings, the connection and output."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import orjson
import typer

from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.settings.loading import load_settings
from linucb.settings.service import Settings
from linucb.telemetry.health import Health
from linucb.telemetry.logs import configure_logs

Config = Annotated[
    Path | None, typer.Option("--config", "-c", envvar="LINUCB_CONFIG", metavar="FILE", help="Settings in TOML.")
]
Log = Annotated[
    Path, typer.Argument(help="Parquet, JSON Lines, CSV, DSJSON or Yahoo! lines: a file, a folder, or a quoted glob.")
]
Output = Annotated[Path, typer.Option("--output", "-o", dir_okay=False, metavar="FILE", help="The file to write.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad-rows", help="Count bad rows and go on, instead of stopping.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def settings_from(config: Path | None, *, quiet: bool = True) -> Settings:
    """Loads the settings and sets up logging. A quiet command logs only errors, unless `log.level` is given."""
    settings = load_settings(config)
    configure_logs("error" if quiet and "level" not in settings.log.model_fields_set else settings.log.level)
    return settings


def connect(config: Path | None) -> Cluster:
    return Cluster(settings_from(config))


def existing_topic(cluster: Cluster, role: str) -> str:
    if not cluster.has(topic := cluster.topic(role)):
        raise Failure(f"topic {topic} does not exist. Run `linucb serve`, or check `name`.")
    return topic


def stop_on_signals(health: Health) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: health.stop())


def print_json(value: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
    sys.stdout.flush()


def printable(text: str) -> str:
    """Escapes the control characters in a user's text, since they could steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
