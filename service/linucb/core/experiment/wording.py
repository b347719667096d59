"""Puts a summary of the experiment into sentences, for a reader who is no statistician."""

from linucb.core.experiment.sequential import FEWEST_BUCKETS, SMALLEST_LIFT
from linucb.core.experiment.summary import Summary

_CROWDED_BUCKET, _CROWDED_FROM = 0.2, 1000  # a part of the contexts, once there are this many
_LOPSIDED = 0.25  # a share this far from a half needs a third more traffic
_HOUR_MS = 3_600_000


def headline(summary: Summary) -> str:
    if summary.verdict == "no_comparison":
        return f"There is no comparison: {_why_no_comparison(summary)}."
    if summary.verdict == "untrusted":
        return "No verdict: the groups have the wrong sizes, so the lift cannot be trusted."
    value, low, high = summary.lift.value, summary.lift.low, summary.lift.high
    interval = f"95% interval: {low:+.1%} {'or more' if high is None else f'to {high:+.1%}'}"
    if low == -1 and high is None:
        interval = "it is too early for an interval"
    if value is None and summary.verdict == "undecided":
        return "No verdict yet: the holdout has had no click."
    finding = _finding(summary)
    if summary.verdict == "undecided":
        return f"No verdict yet: the bandit has earned {finding}, but that may be chance ({interval})."
    return f"The bandit is {summary.verdict}: it earns {finding} ({interval})."


def notes(summary: Summary) -> list[str]:
    """Returns the warnings, and then what a verdict still needs."""
    found = [
        f"With {percent(period.share)} held out, the holdout had {period.holdout.contexts:,} contexts and the bandit "
        f"{period.bandit.contexts:,}, which chance does not explain. See LinucbGroupSizes in the runbook."
        for period in summary.periods
        if period.mismatch
    ]
    contexts, outside = summary.holdout.contexts + summary.bandit.contexts, summary.outside.contexts
    if summary.largest_bucket > _CROWDED_BUCKET and contexts >= _CROWDED_FROM:
        found.append(
            f"A single user id seems to bring {summary.largest_bucket:.0%} of the contexts. If it is a robot's, or "
            'stands for "anonymous", send those contexts without a user_id.'
        )
    if summary.verdict != "no_comparison" and summary.share in (0, 1):
        found.append(f"This comparison has ended: every user now gets the {'baseline' if summary.share else 'bandit'}.")
    elif summary.verdict == "undecided":
        found.append(_next_step(summary))
    if outside and contexts:
        found.append(
            f"{outside:,} contexts ({outside / (outside + contexts):.1%}) had no user_id or no baseline. The bandit "
            "answered them, outside the comparison."
        )
    return found


def has_amounts(summary: Summary) -> bool:
    return any(group.reward != group.clicks for group in (summary.holdout, summary.bandit))


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def _finding(summary: Summary) -> str:
    if (value := summary.lift.value) is None:
        return "clicks while the baseline earns none"
    less, what = ("less", "reward") if has_amounts(summary) else ("fewer", "clicks")
    return f"{abs(value):.1%} {'more' if value >= 0 else less} {what} for each context than the baseline"


def _why_no_comparison(summary: Summary) -> str:
    if summary.share is None:
        return "no context has been answered with experiment.holdout set"
    if summary.outside.contexts and not summary.holdout.contexts + summary.bandit.contexts:
        return f"none of the {summary.outside.contexts:,} contexts had both a user_id and a baseline"
    if summary.share == 1:
        return "this is a shadow run, in which every user gets the baseline. Lower experiment.holdout to start one"
    return (
        "experiment.holdout is 0, so every user gets the bandit" if summary.share == 0 else "one group is still empty"
    )


def _next_step(summary: Summary) -> str:
    if not summary.has_enough_users:
        return f"A verdict needs more users: over {FEWEST_BUCKETS} in each group, and usually thousands."
    if summary.contexts_needed is None:
        return "How much traffic a verdict needs can be told once there are clicks."
    is_slight = summary.lift.value is not None and abs(summary.lift.value) < SMALLEST_LIFT
    case = f"To tell a lift of {SMALLEST_LIFT:.0%} from none," if is_slight else "If the lift stays as it is,"
    advice = " It comes soonest with experiment.holdout = 0.5." if abs((summary.share or 0) - 0.5) > _LOPSIDED else ""
    return f"{case} a verdict needs about {summary.contexts_needed:,} more contexts{_time_for(summary)}.{advice}"


def _time_for(summary: Summary) -> str:
    period = next(each for each in summary.periods if each.share == summary.share)
    contexts, elapsed_ms = period.holdout.contexts + period.bandit.contexts, period.last_ms - period.first_ms
    if elapsed_ms < _HOUR_MS or contexts <= 0:
        return ""
    hours = max((summary.contexts_needed or 0) / contexts * elapsed_ms / _HOUR_MS, 1)
    time = f"{hours / 24:,.0f} days" if hours >= 48 else f"{hours:.0f} hours" if hours >= 2 else "an hour or two"
    return f", which is {time} at the pace so far"
