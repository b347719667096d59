"""Finds what keeps a log from supporting a verdict, and what else its reader should know."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from linucb.errors import quoted
from linucb.offline.evaluation.estimators import WEIGHT
from linucb.offline.evaluation.rounds import Fate
from linucb.offline.evaluation.run import Evaluation

FEWEST_CLICKS = 100
FEWEST_EFFECTIVE_ROWS, FEWEST_EFFECTIVE_CLICKS = 100, 20
_MOST_CERTAIN = 0.01
_WEIGHT_SLACK, _WEIGHT_ERRORS = 0.05, 4

_GIVE_ARMS = "Give the arms with their categories and schedules in --arm-features FILE, or log each row's candidates."
_NOT_JUDGED = {
    Fate.HOLDOUT: "they showed the holdout its baseline, with no chance of another arm. Policies may learn from them",
    Fate.PINNED: "a pin decided them, or no arm was eligible. Every policy is judged with the same pins",
    Fate.UNKNOWN_OFFER: "the arms that they had to choose from are not known, because of a filter, a schedule or a"
    " change to the catalogue",
    Fate.CAPPED: "ranking.at_most made their choice depend on the slots before. The estimates are for the first free"
    " slot alone",
}


class Doubt(NamedTuple):
    reason: str
    remedy: str | None = None  # None where more rows would do


def doubts_about_log(evaluation: Evaluation) -> list[Doubt]:
    """Returns the reasons why no policy can be judged, with those that more rows would not mend first."""
    return list(_flaws(evaluation)) or list(_wrong_weights(evaluation))


def doubt_about_policy(evaluation: Evaluation, policy: int) -> Doubt | None:
    if (rows := evaluation.tally.effective(policy, WEIGHT)) >= FEWEST_EFFECTIVE_ROWS:
        return None
    name = evaluation.names[policy]
    return Doubt(f"Too little overlap: the log holds in effect {rows:.0f} rows of what {name} would choose.")


def notes_on(evaluation: Evaluation, reader_notes: Mapping[str, int]) -> Iterator[str]:
    facts = evaluation.facts
    yield from (f"{count:,} {note}." for note, count in reader_notes.items() if count)
    for fate, reason in _NOT_JUDGED.items():
        if count := facts.fates[fate]:
            remedy = f" {_GIVE_ARMS}" if fate == Fate.UNKNOWN_OFFER and facts.judged else ""
            yield f"{count:,} rows are left out of every estimate: {reason}.{remedy}"
    if facts.orphans:
        yield (
            f"{facts.orphans:,} rows do not follow the earlier slots of their event. Each probability is taken as"
            " the chance of that arm in that slot, whatever came before."
        )
    if evaluation.ranking and not facts.without_propensity and (unused := evaluation.ranking.never_offered):
        yield f"The log never offered {quoted(sorted(unused))}, so the fixed ranking was judged without them."
    if facts.out_of_order and evaluation.players and evaluation.plan.learns:
        yield f"{facts.out_of_order:,} rows are older than the row before. Policies learn in the order of the file."


def _flaws(evaluation: Evaluation) -> Iterator[Doubt]:
    facts = evaluation.facts
    if not facts.judged:
        explore = "Log answers that the bandit chose, with experiment.holdout below 1 and a slot without a pin."
        yield Doubt("No row can be judged.", _GIVE_ARMS if facts.fates[Fate.UNKNOWN_OFFER] else explore)
        return
    if facts.without_propensity:
        yield Doubt(
            f"No probability is logged for {facts.without_propensity:,} rows.",
            "Name the column in fields.probability or, if the log chose uniformly at random, pass --uniform-log.",
        )
    if facts.certain > _MOST_CERTAIN * facts.judged:
        yield Doubt(
            f"No exploration: {facts.certain / facts.judged:.0%} of the rows have a probability of 1, and say"
            " nothing of other arms, so the estimates are biased.",
            "Set policy.epsilon = 0.1, and evaluate what is logged from then on.",
        )
    if facts.narrowed:
        yield Doubt(
            f"A rule narrowed {facts.narrowed:,} later slots, so the estimates are biased.",
            "Evaluate with the ranking.at_most under which the log was written.",
        )
    if facts.judged_clicks < FEWEST_CLICKS:
        clicks = facts.judged_clicks
        yield Doubt(f"Too few clicks: there are {clicks} to judge by, and a comparison needs at least {FEWEST_CLICKS}.")


def _wrong_weights(evaluation: Evaluation) -> Iterator[Doubt]:
    for policy, name in enumerate(evaluation.names):
        weight, error = evaluation.tally.mean_weight(policy)
        if abs(weight - 1) > max(_WEIGHT_SLACK, _WEIGHT_ERRORS * error) and not doubt_about_policy(evaluation, policy):
            yield Doubt(
                f"The weights of {name} average {weight:.2f}, not 1: the probabilities are wrong, or it chooses"
                " arms that were not on offer.",
                f"Check the probabilities. {_GIVE_ARMS}",
            )
