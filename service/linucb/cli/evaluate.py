"""`linucb evaluate`."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from textwrap import fill
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from linucb.bandit.api import write_atomically
from linucb.bandit.model.file import ModelFile
from linucb.cli.common import AsJson, Config, Log, SkipBad, print_json, settings_from
from linucb.cli.train import IdColumn, catalogue_in
from linucb.errors import Misuse
from linucb.offline.catalogue import CatalogueFile
from linucb.offline.evaluation.listing import Listing
from linucb.offline.evaluation.offers import Offers
from linucb.offline.evaluation.replay import Pace
from linucb.offline.evaluation.report import report_of
from linucb.offline.evaluation.run import FIXED_RANKING, Evaluation, Plan
from linucb.offline.evaluation.verdict import LIFT_TITLES, TITLES, Verdict, verdict_of
from linucb.offline.logs.reader import arm_spans, arms_in, read_log
from linucb.offline.output import check_output
from linucb.settings.policy import Policy

app = typer.Typer()

_KINDS = ("disjoint", "hybrid", "uniform")
_file = partial(typer.Option, metavar="FILE", dir_okay=False)


@app.command()
def evaluate(
    log: Log,
    config: Config = None,
    policy: Annotated[str, typer.Option(metavar="LIST", help="Any of disjoint,hybrid,uniform.")] = "",
    alpha: Annotated[str, typer.Option(metavar="LIST", help="Values to compare, such as 0.1,0.5,auto.")] = "",
    l2: Annotated[str, typer.Option(metavar="LIST", help="Values to compare, such as 1,30,auto.")] = "",
    ranking: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Judge this fixed ranking too: a,b,c, or a file with an id a line."),
    ] = None,
    model: Annotated[Path | None, _file(help="Judge this trained model, with its own features and policy.")] = None,
    keep_learning: Annotated[bool, typer.Option("--keep-learning", help="Let --model go on learning.")] = False,
    arm_features: Annotated[Path | None, _file(help="A catalogue file, with features and schedules.")] = None,
    id_column: IdColumn = None,
    click_delay: Annotated[float, typer.Option(min=0, help="The mean seconds from an answer to its click.")] = 0,
    step: Annotated[int, typer.Option(min=1, help="Rows of the log between refreshes of the model.")] = 100,
    uniform_log: Annotated[
        bool, typer.Option("--uniform-log", help="The log has no probabilities, but chose uniformly at random.")
    ] = False,
    skip_bad_rows: SkipBad = False,
    seed: Annotated[int, typer.Option(min=0, help="Sets ties and delays.")] = 0,
    report: Annotated[Path | None, _file(help="Write an HTML page with charts.")] = None,
    as_json: AsJson = False,
) -> None:
    if not math.isfinite(click_delay):
        raise Misuse(f"--click-delay is {click_delay}; expected a number of seconds")
    if report:
        check_output(report, log)
    rules, start = settings_from(config), None
    if model:
        file = ModelFile.from_bytes(model.read_bytes())
        rules, start = rules.model_copy(update={"features": file.arms.layout, "policy": file.policy}), file.arms
    policies, pace = _policies(rules.policy, policy, alpha, l2), Pace(step, click_delay, seed)
    arms = catalogue_in(arm_features, rules, id_column, every_column=True) if arm_features else CatalogueFile()
    plan = Plan(policies, start, keep_learning or not model, pace, arms.features, uniform_log, _ranking(ranking))
    listing = Listing(arms.arms, rules, unlisted=arms.unlisted) if arm_features else None
    offers = Offers(partial(arms_in, log, rules), partial(arm_spans, log, rules), listing)
    notes: Counter[str] = Counter()
    batches = read_log(log, rules, skip_bad=skip_bad_rows, title="Evaluating", notes=notes)
    with threadpool_limits(1):
        verdict = verdict_of(evaluation := Evaluation(rules, plan).run(batches, offers), notes)
    if as_json:
        print_json(verdict.as_json(FIXED_RANKING if plan.ranking else next(iter(policies), "uniform")))
    else:
        _print(verdict)
    if report:
        write_atomically(report, report_of(evaluation, verdict, log.name).encode(errors="replace"))


def _policies(configured: Policy, kinds: str, alphas: str, l2s: str) -> dict[str, Policy]:
    """Returns a named policy for each kind, alpha and l2. Uniform choice is always judged, so it gets no entry."""
    policies = {}
    lists = _items(kinds or configured.model), _items(alphas or str(configured.alpha)), _items(l2s)
    for kind, alpha, l2 in product(*lists):
        if kind not in _KINDS:
            raise Misuse(f"--policy has {kind!r}; expected {', '.join(_KINDS)}")
        if kind != "uniform":
            policy = _changed(configured.changed(model=kind), "alpha", alpha, "0 to 1,000,000")
            name = f"{kind} alpha={str(policy.alpha).removesuffix('.0')}"
            if l2s:
                policy = _changed(policy, "l2", l2, "1e-6 to 1e12")
                name += f" l2={str(policy.l2).removesuffix('.0')}"
            policies[name] = policy
    return policies


def _changed(policy: Policy, setting: str, value: str, limits: str) -> Policy:
    try:
        return policy.changed(**{setting: value})
    except ValueError:
        raise Misuse(f"--{setting} has {value!r}; expected auto, or a number from {limits}") from None


def _ranking(given: str | None) -> list[str]:
    if given is None:
        return []
    try:
        is_file = os.path.isfile(given)  # noqa: PTH113 (unlike Path.is_file, it accepts a list of any length)
        arms = _items(Path(given).read_text("utf-8-sig"), "\n") if is_file else _items(given)
    except (OSError, ValueError) as error:
        raise Misuse(f"--ranking: cannot read {given}: {error}") from None
    if not any(arms):
        raise Misuse("--ranking names no arm; expected ids such as a,b,c, or a file with an id a line")
    return list(filter(None, arms))


def _items(text: str, separator: str = ",") -> list[str]:
    return [item.strip() for item in text.split(separator)]


def _print(verdict: Verdict) -> None:
    print(verdict.summary)
    _print_table([TITLES, *verdict.table()], "<<>>>")
    if lifted := verdict.lifted():
        _print_table([LIFT_TITLES, *((result.name, *result.lift_cells) for result in lifted)], "<>>")
    ending = verdict.conclusion, f"Next step: {verdict.next_step}"
    for text in (verdict.intervals, *verdict.notes, *verdict.doubts, *ending):
        print(f"\n{fill(text, 100, break_on_hyphens=False)}")


def _print_table(rows: Sequence[Sequence[str]], sides: str) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)))
