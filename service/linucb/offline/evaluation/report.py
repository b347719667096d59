"""Renders an evaluation as one HTML page, in the design that all reports share."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.offline.evaluation.estimators import ROWS, WEIGHT, WEIGHTED
from linucb.offline.evaluation.run import LOGGED, Evaluation, LogPeriod
from linucb.offline.evaluation.verdict import TITLES, Verdict
from linucb.offline.report import (
    Html,
    Line,
    Palette,
    Range,
    line_chart,
    page,
    paragraph,
    range_chart,
    section,
    share_chart,
    table,
)

_SHARE_PERIODS = 40
_LIFT = "The lift compares self-normalised estimates on the same rows. The intervals hold together with 95% confidence."
_SHARES = "What each policy chose over the course of the log, apart from its random share."


def report_of(evaluation: Evaluation, verdict: Verdict, log_name: str) -> str:
    palette = Palette(evaluation.names)
    return page(
        f"Evaluation of {log_name}",
        verdict.conclusion,
        section("Lift over the logged policy", *_lifts(verdict, palette)),
        section("Estimates", paragraph(verdict.intervals), table(TITLES, verdict.table(), text_columns=2)),
        section("Learning curves", *_curves(evaluation, palette)),
        section("Each arm's share", *_shares(evaluation)),
        summary=f"{verdict.summary}.",
        notes=[f"Next step: {verdict.next_step}", *verdict.doubts, *verdict.notes],
        tone="good" if any(result.beats_logged for result in verdict.results) else "open",
    )


def _lifts(verdict: Verdict, palette: Palette) -> list[Html]:
    ranges = [Range(each.name, *each.lift, "{} ({})".format(*each.lift_cells)) for each in verdict.lifted()]
    if not ranges:
        return [paragraph("No lift can be estimated: that needs rows with probabilities, and some reward.")]
    return [paragraph(_LIFT), range_chart("Lift in mean reward", ranges, palette, percent=True)]


def _ends(evaluation: Evaluation, periods: Sequence[LogPeriod]) -> tuple[Floats, str | None]:
    """Returns each period's end and their unit: a time if the log is in order, or else a count of rows."""
    times = [period.end_seconds for period in periods]
    if None in times or evaluation.facts.out_of_order or times[0] == times[-1]:
        return np.cumsum([period.rows for period in periods], dtype=float), "rows of the log"
    return np.array(times), None


def _curves(evaluation: Evaluation, palette: Palette) -> Iterator[Html]:
    ends, unit = _ends(evaluation, evaluation.periods)
    sums = np.cumsum([period.sums for period in evaluation.periods], axis=0)
    curves = sums[..., WEIGHTED] / np.where(sums[..., WEIGHT] > 0, sums[..., WEIGHT], np.nan)
    yield line_chart(
        "Mean reward from the start of the log to each point, self-normalised",
        ends,
        [Line(name, curve) for name, curve in zip(evaluation.names, curves.T, strict=True)],
        palette,
        x_unit=unit,
        empty="Too few rows were judged to draw a curve.",
        flat="Every judged row has the same reward, so there is no curve to draw.",
    )
    for name, (weight, reward) in zip(evaluation.names, sums[-1][:, [WEIGHT, WEIGHTED]], strict=True):
        if evaluation.facts.without_propensity and not weight:
            yield paragraph(f"There is no curve for {name}, because the log has no probabilities.")
        elif evaluation.facts.judged_clicks and not weight:
            yield paragraph(f"There is no curve for {name}, because no row showed what it would choose.")
        elif evaluation.facts.judged_clicks and not reward:
            yield paragraph(f"The curve of {name} stays at 0, because no row that showed its choice has a reward.")


def _shares(evaluation: Evaluation) -> list[Html]:
    periods = [period for period in evaluation.merged_periods(_SHARE_PERIODS) if period.choices[LOGGED]]
    if not periods:
        return [paragraph("No row was judged.")]
    (ends, unit), rows = _ends(evaluation, periods), np.array([period.sums[LOGGED, ROWS] for period in periods])
    totals = [sum(choices, Counter[str]()) for choices in zip(*(period.choices for period in periods), strict=True)]
    leading = [arm for arm, _ in sum(totals, Counter[str]()).most_common(Palette.SIZE)]
    palette, parts = Palette(leading), [paragraph(_SHARES)]
    for policy, (name, total) in enumerate(zip(evaluation.names, totals, strict=True)):
        if total:
            shares = {arm: [each.choices[policy][arm] for each in periods] / rows for arm in leading if arm in total}
            rest = f"{len(total) - len(shares):,} more" * (len(total) > len(shares))
            parts.append(share_chart(name, ends, shares, palette, rest=rest, x_unit=unit))
    return parts
