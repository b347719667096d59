"""`linucb ask` and `linucb reward`."""

import logging
import sys
from contextlib import closing
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson
import typer

from linucb.cli.common import Config, connect, existing_topic, print_json, printable, settings_from
from linucb.client import Client
from linucb.core.codec.encode import shaped_reward
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.rewards import Forward
from linucb.errors import Failure, Misuse, Refusal, quoted
from linucb.kafka.producer import ReliableProducer

app = typer.Typer()


@app.command()
def ask(
    features: Annotated[str, typer.Argument(help="""JSON: '[0.1, 0.7]', or '{"age": 31}' for named ones.""")] = "{}",
    config: Config = None,
    candidate: Annotated[list[str] | None, typer.Option(help="An arm to choose from; repeat it.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="An arm not to choose; repeat it.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="How many arms to rank.")] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only such arms; repeat it.")] = None,
    user_id: Annotated[str | None, typer.Option(help="Who asks, for an experiment.")] = None,
    baseline: Annotated[list[str] | None, typer.Option(help="An arm that a holdout would get; repeat it.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say why the top arms score as they do.")] = False,
    event_id: Annotated[str | None, typer.Option(help="Made up unless given.")] = None,
    timeout: Annotated[float, typer.Option(min=0.001, help="Seconds to wait for the answer.")] = 10,
) -> None:
    try:
        given = msgspec.json.decode(features, type=list[Any] | dict[str, Any])
    except ValueError as error:
        raise Misuse(f"""features must be JSON, such as '[0.1, 0.7]' or '{{"age": 31}}': {error}""") from None
    logging.getLogger("linucb.client").addHandler(logging.NullHandler())  # the error names the last fault
    settings = settings_from(config)
    options: dict[str, Any] = {"candidates": candidate, "exclude": exclude, "explain": explain or None}
    options |= {"user_id": user_id, "baseline": baseline, "where": _filter(where) if where else None}
    for name in sorted(settings.unread_fields):
        if options[name] is not None:
            needed = "arm_features.named" if name == "where" else "experiment.holdout"
            print(f"warning: the service ignores {name} unless {needed} is set", file=sys.stderr)
    with closing(Client(settings)) as client:
        try:
            answer = client.recommend(given, timeout=timeout, event_id=event_id, count=count, **options)
        except Refusal as refusal:
            raise Failure(f"refused as {refusal.code}: {printable(refusal.message)}") from None
        except ValueError as error:
            raise Misuse(str(error)) from None
    print_json(msgspec.to_builtins(answer))


def _filter(conditions: list[str]) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for condition in conditions:
        name, equals, label = condition.partition("=")
        if not equals:
            raise Misuse(f"--where is {quoted(condition)}; expected NAME=VALUE, such as category=sport")
        labels.setdefault(name, []).append(label)
    return labels


# Unknown options are let through so that -1 can be an argument.
@app.command(context_settings={"ignore_unknown_options": True})
def reward(
    event_id: Annotated[str, typer.Argument(help="The `event_id` of the answer.")],
    value: Annotated[float, typer.Argument(help="1 for a click, 0 for none, an amount, or -1 for never shown.")] = 1,
    config: Config = None,
    arm: Annotated[str | None, typer.Option(help="The arm that was clicked; needed after a ranking.")] = None,
) -> None:
    cluster = connect(config)
    fields = {"event_id": event_id, "reward": value} | ({} if arm is None else {"arm": arm})
    event = shaped_reward(fields, cluster.settings)
    forward = Forward(cluster.settings, JsonCodec(cluster.settings))
    _, refusals = forward([orjson.dumps(event)], np.array([cluster.clock.now_ms()]))
    if refusals:
        raise Misuse(printable(refusals[0].message))
    producer = ReliableProducer(cluster)
    producer.send(existing_topic(cluster, "rewards"), orjson.dumps(event))
    producer.flush()
    print_json(event)
