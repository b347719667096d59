"""`linucb check`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from linucb.admin import check as checks
from linucb.admin.capacity import cap_problems
from linucb.admin.filters import filter_problems
from linucb.cli.common import AsJson, Config, print_json, settings_from
from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.topics.acls import acls_of
from linucb.kafka.topics.checks import Problem, problems
from linucb.kafka.topics.specs import others_topics, topics_of
from linucb.registry import registry_problems
from linucb.settings.service import Settings

app = typer.Typer()


@app.command()
def check(
    config: Config = None,
    print_requirements: Annotated[
        bool, typer.Option("--print-requirements", help="Print the topics and rights to ask for; no connection.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    settings = settings_from(config)
    if print_requirements:
        _print_requirements(settings, as_json)
        return
    found = {}
    for subject, own in _findings(settings):
        found[subject] = own
        if not as_json:
            lines = [f"{'error' if each.is_fatal else 'warning':8}{subject}: {each.message}" for each in own]
            print(*lines or [f"{'ok':8}{subject}"], sep="\n", flush=True)
    if as_json:
        print_json(found)
    if fatal := [subject for subject, own in found.items() if any(each.is_fatal for each in own)]:
        raise Failure(f"the check failed on: {', '.join(fatal)}")


def _findings(settings: Settings) -> Iterator[tuple[str, list[Problem]]]:
    """Yields each subject's problems, but skips checks that an earlier problem or the embedded broker rules out."""
    try:
        cluster = Cluster(settings)
    except Failure as error:
        yield from (("settings", []), ("connection", [Problem(str(error))]))
        return
    producer = checks.check_clients(cluster)
    yield from (("settings", []), ("connection", []))
    if not cluster.is_embedded:
        yield "topics", list(problems(cluster, create=False))
        missing = list(checks.missing_rights(cluster))
        if not any(problem.is_fatal for problem in missing):
            missing += checks.producer_problems(producer)
        yield "rights", missing
        if any(problem.is_fatal for problem in missing):
            return
        yield "groups", list(checks.join_problems(cluster))
        if skew := list(checks.clock_problems(cluster)):  # never "ok", since it cannot always tell
            yield "clock", skew
    if settings.schema_registry:
        yield "registry", list(map(Problem, registry_problems(settings)))
    if settings.contexts.when or settings.rewards.events:
        yield "events", list(filter_problems(cluster))
    yield "model", list(checks.model_problems(cluster))
    if not cluster.is_embedded and (cut := list(cap_problems(cluster))):
        yield "window", cut


def _print_requirements(settings: Settings, as_json: bool) -> None:
    topics, rights = topics_of(settings), acls_of(settings)
    if as_json:
        print_json({"topics": list(map(asdict, topics)), "rights": list(map(asdict, rights))})
        return
    print("# Add --bootstrap-server to each command, and --command-config on a secured cluster.")
    print("# Topics. On three brokers or more, add --replication-factor 3 --config min.insync.replicas=2.")
    print("# Where a policy refuses segment.*, unclean.leader.election.enable or min.insync.replicas, leave it out.")
    print(*(topic.command for topic in topics), sep="\n")
    if others := others_topics(settings):
        print(f"# These topics of the applications must exist too: {', '.join(others)}")
    print("\n# Rights. Put the service's user in place of PRINCIPAL.")
    print(*(right.command for right in rights), sep="\n")
