"""`linucb init`."""

import shlex
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from linucb.admin.proposal.catalogue import propose_arm_features
from linucb.admin.proposal.event_types import Source
from linucb.admin.proposal.proposal import Proposal
from linucb.admin.proposal.streams import Streams
from linucb.admin.proposal.toml import toml_lines
from linucb.admin.proposal.trial import Trial
from linucb.admin.sampling import sample_topic
from linucb.cli.common import printable
from linucb.errors import Failure, Misuse
from linucb.kafka.cluster import Cluster
from linucb.offline.tables.samples import read_samples
from linucb.settings.loading import with_variables
from linucb.settings.service import Settings
from linucb.telemetry.logs import configure_logs

app = typer.Typer()

_MOST_SAMPLES = 10_000
_REFUSALS_SHOWN = 3
_HEADING = """\
# Settings for linucb-service. A setting that is commented out shows its default, or has none.
# Variables override this file: LINUCB_POLICY__ALPHA=0.5.
"""


@app.command()
def init(
    samples: Annotated[
        Path | None, typer.Argument(help="A file of sample contexts, or of events of all types.")
    ] = None,
    config: Annotated[
        Path, typer.Option("--config", "-c", metavar="FILE", help="The file to write; - for standard output.")
    ] = Path("linucb.toml"),
    rewards: Annotated[Path | None, typer.Option(metavar="FILE", help="Sample rewards.")] = None,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Sample this topic's latest records; repeat it.")
    ] = None,
    catalogue: Annotated[Path | None, typer.Option(metavar="FILE", help="Arms, to propose their features.")] = None,
    name: Annotated[str, typer.Option(help="Prefixes every topic and consumer group.")] = "linucb",
    bootstrap_servers: Annotated[str, typer.Option(help="Where Kafka is.")] = "localhost:9092",
    schema_registry: Annotated[str | None, typer.Option(metavar="URL", help="For Avro and Protobuf.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    if rewards and not (samples or topic):
        raise Misuse("--rewards needs sample contexts too")
    if config.exists() and not force:
        raise Misuse(f"{config} exists; pass --force to overwrite it, or --config to name another file")
    if schema_registry and "@" in schema_registry:
        raise Misuse("--schema-registry holds a password; give it in LINUCB_SCHEMA_REGISTRY__BASIC_AUTH_USER_INFO")
    registry = {"url": schema_registry} if schema_registry else {}
    given = {"name": name, "kafka": {"bootstrap.servers": bootstrap_servers}, "schema_registry": registry}
    sources = [Source(None, read_samples(file, _MOST_SAMPLES), file is rewards) for file in (samples, rewards) if file]
    if topic:
        configure_logs("error")
        cluster = Cluster(with_variables(given))  # credentials come from variables, and so stay out of the file
        sources += [_source_of(cluster, each) for each in dict.fromkeys(topic)]

    streams = Streams(sources) if sources else None
    proposal = streams.propose() if streams else Proposal()
    id_column = catalogue and propose_arm_features(proposal, read_samples(catalogue, _MOST_SAMPLES))
    text, settings = settings_text(proposal, given)
    for doubt in proposal.doubts:
        print(f"warning: {printable(doubt)}", file=sys.stderr)
    if streams:
        _report(streams.try_out(settings))
    if str(config) == "-":
        sys.stdout.buffer.write(text.encode())
        return
    config.write_text(text, "utf-8")
    print(f"Wrote {config}. Read it through, then run: {_command('serve', '--config', config)}")
    if id_column:
        print(f"And then: {_command('arms', 'import', catalogue, '--id-column', id_column, '--config', config)}")


def settings_text(proposal: Proposal, given: Mapping[str, Any]) -> tuple[str, Settings]:
    """Returns the file's text, and the settings that are read back from it."""
    notes = [f"To check: {doubt}" for doubt in proposal.doubts]
    notes += [f"Not a feature: {path} ({why})" for path, why in proposal.left_out.items()]
    heading = _HEADING + "".join(f"# {printable(note)}\n" for note in notes)
    text = "\n".join([heading, *toml_lines({**given, **proposal.tables})]) + "\n"
    return text, _validated(tomllib.loads(text))


def _source_of(cluster: Cluster, topic: str) -> Source:
    if not cluster.has(topic):
        raise Failure(f"topic {topic} does not exist")
    events, unreadable = sample_topic(cluster, topic, _MOST_SAMPLES)
    if events:
        return Source(topic, events, unreadable=unreadable)
    if not unreadable:
        raise Failure(f"topic {topic} has no events to sample")
    hint = "" if cluster.settings.schema_registry else "; if it needs a registry, name it with --schema-registry"
    raise Failure(f"topic {topic} cannot be read ({unreadable[0].message}){hint}")


def _validated(settings: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Misuse(f"{'.'.join(map(str, fault['loc'])) or 'settings'}: {fault['msg']}") from None


def _report(trial: Trial) -> None:
    unmatched = f" ({trial.unmatched:,} more were for contexts outside the samples)" if trial.unmatched else ""
    print(
        f"With these settings, {trial.answered:,} samples were answered, {trial.credited:,} rewards credited"
        f"{unmatched}, {trial.skipped:,} samples skipped and {len(trial.refusals):,} refused.",
        file=sys.stderr,
    )
    for count, message in trial.commonest_refusals(_REFUSALS_SHOWN):
        print(f"warning: {count:,} refused, such as: {printable(message)}", file=sys.stderr)


def _command(*words: object) -> str:
    return printable(shlex.join(["linucb", *map(str, words)]))
