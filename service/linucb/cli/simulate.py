"""`linucb demo` and `linucb simulate`."""

import math
from collections import deque
from typing import Annotated

import typer

from linucb.bandit.model.arms import is_active
from linucb.cli.common import AsJson, Config, connect, print_json, settings_from, stop_on_signals
from linucb.core.experiment.summary import summary_of
from linucb.core.experiment.wording import headline
from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.simulation.embedded import embedded_service
from linucb.simulation.progress import watch
from linucb.simulation.traffic import Simulator, story

app = typer.Typer()

Rate = Annotated[float, typer.Option(min=1, help="Contexts a second.")]
Seed = Annotated[int, typer.Option(min=0, help="Sets the readers' tastes.")]

_STORIES = [story(number) for number in range(1, 21)]
_NEW_STORY_SECONDS = 1


@app.command()
def demo(
    config: Config = None,
    seconds: Annotated[float, typer.Option(min=1, help="How long the readers come for.")] = 15,
    rate: Rate = 2000,
    seed: Seed = 0,
) -> None:
    given = settings_from(config)
    new_arm_seconds = math.inf if given.arms else _NEW_STORY_SECONDS
    given = given.model_copy(update={"arms": given.arms or tuple(_STORIES)})
    size = f"{len(given.arms)} arms, {given.features.width} features"
    print(f"Starting the service on an embedded broker: {size}.", flush=True)
    with embedded_service(given) as settings:
        cluster = Cluster(settings)
        stop_on_signals(cluster.health)
        watch(Simulator(cluster, settings.arms, rate, seconds, seed, new_arm_seconds=new_arm_seconds).run(seconds / 15))
        if settings.experiment.holdout is not None:
            print(headline(summary_of(restore(cluster).state.experiment)))


@app.command()
def simulate(
    config: Config = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to run; 0 runs until stopped.")] = 60,
    rate: Rate = 500,
    click_delay: Annotated[float, typer.Option(min=0, help="The mean seconds from an answer to its click.")] = 1,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    cluster = connect(config)
    table = restore(cluster).arms
    catalogue = table.ids[is_active(table.status)].tolist()
    stop_on_signals(cluster.health)
    simulator = Simulator(cluster, catalogue or _STORIES, rate, seconds or math.inf, seed, click_delay, not catalogue)
    scores = simulator.run(min(seconds / 15 or 5, 5))
    if as_json:
        print_json(last := deque(scores, maxlen=1)[0])
    else:
        last = watch(scores)
    if last.contexts and not last.answers:
        raise Failure("no context got a recommendation; is `linucb serve` running with these settings?")
