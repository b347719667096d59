"""`linucb init`."""

import json
import re
import sys
import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel, ValidationError

from linucb.admin.proposal import Proposal, propose
from linucb.cli.common import printable
from linucb.errors import Misuse
from linucb.offline.files import json_objects, text_of
from linucb.settings.service import Settings

app = typer.Typer()

_MOST_SAMPLES = 10_000
_HEADING = """\
# Settings for linucb-service. A setting that is commented out shows its default, or has none.
# Variables override this file: LINUCB_POLICY__ALPHA=0.5.
"""
_NAMED_EXAMPLE = """
# Named features replace `dimension`. They are fixed once the service has started under this name.
# [features.named]
# age = { type = "number", min = 13, max = 90 }
# device = { type = "category", values = ["ios", "android", "web"] }
# city = { type = "category", buckets = 16 }"""


@app.command()
def init(
    samples: Annotated[Path | None, typer.Argument(help="Sample contexts, as JSON lines or a JSON list.")] = None,
    config: Annotated[
        Path, typer.Option("--config", "-c", metavar="FILE", help="The file to write; - for standard output.")
    ] = Path("linucb.toml"),
    rewards: Annotated[Path | None, typer.Option(metavar="FILE", help="Sample rewards.")] = None,
    name: Annotated[str, typer.Option(help="Prefixes every topic and consumer group.")] = "linucb",
    bootstrap_servers: Annotated[str, typer.Option(help="Where Kafka is.")] = "localhost:9092",
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    if rewards and not samples:
        raise Misuse("--rewards needs a file of sample contexts too")
    if config.exists() and not force:
        raise Misuse(f"{config} exists; pass --force to overwrite it, or --config to name another file")
    proposal = propose(_events(samples), _events(rewards) if rewards else []) if samples else Proposal()
    text = settings_text(proposal, {"name": name, "kafka": {"bootstrap.servers": bootstrap_servers}})
    for doubt in proposal.doubts:
        print(f"warning: {doubt}", file=sys.stderr)
    if str(config) == "-":
        sys.stdout.buffer.write(text.encode())
    else:
        config.write_text(text, "utf-8")
        print(f"Wrote {config}. Read it through, then run: linucb serve --config {config}")


def _events(path: Path) -> list[dict[str, Any]]:
    text = text_of(path)
    try:
        events = [event for _, event in islice(json_objects(text), _MOST_SAMPLES)]
        json.dumps(events, ensure_ascii=False).encode()  # half a surrogate pair can be read, but never written
    except (Misuse, UnicodeEncodeError) as error:
        raise Misuse(f"{path}: {error}") from None
    if not events:
        raise Misuse(f"{path} holds no events")
    return events


def settings_text(proposal: Proposal, given: Mapping[str, Any]) -> str:
    features = {"named": proposal.named} if proposal.named else {"dimension": proposal.dimension}
    chosen = {**given, "features": features, "fields": proposal.fields, "rewards": proposal.rewards}
    notes = [f"# To check: {doubt}\n" for doubt in proposal.doubts]
    notes += [f"# Not a feature: {printable(f'{path} ({why})')}\n" for path, why in proposal.left_out.items()]
    text = "\n".join([_HEADING + "".join(notes), *_lines(Settings, chosen, "")]) + "\n"
    try:
        Settings.model_validate(tomllib.loads(text))
    except ValidationError as error:
        fault = error.errors()[0]
        raise Misuse(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    return text


def _lines(section: type[BaseModel], chosen: Mapping[str, Any], path: str) -> Iterator[str]:
    """Yields a section as TOML, each setting under its own description, so that the file follows the code."""
    tables = []
    for key, field in section.model_fields.items():
        default, value = field.get_default(call_default_factory=True), chosen.get(key)
        comment = textwrap.wrap(field.description or "", 110, initial_indent="# ", subsequent_indent="# ")
        if isinstance(default, BaseModel):
            tables += ["", f"[{path}{key}]", *_lines(type(default), value or {}, f"{path}{key}.")]
        elif isinstance(default, dict) and value:
            tables += ["", *comment, f"[{path}{key}]", *(_pair(*item) for item in value.items())]
        elif key == "named":
            tables.append(_NAMED_EXAMPLE)
        elif value is not None:
            yield from (*comment, _pair(key, value))
        elif not (key == "dimension" and chosen.get("named")):
            yield from (*comment, f"# {key} =" if default is None else f"# {_pair(key, default)}")
    yield from tables


def _pair(key: str, value: object) -> str:
    name = key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key)
    return f"{name} = {_toml(value)}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair(*item) for item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
