"""Prints the text of `linucb model show`. A column that says nothing of any listed arm is left out."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

from linucb.bandit.explain import TOP_FEATURES, strongest
from linucb.cli.common import printable
from linucb.core.model.summary import ArmSummary, Summary, ctr_interval

_ROUNDING = 1e-9
_NUMBERS = ("impressions", "mean reward", "CTR", "95% interval", "pin")
_OPTIONAL = ("mean reward", "starts", "ends", "pin")


def print_summary(summary: Summary, top: int) -> None:
    """Lists the `top` most shown arms, with the ended ones last."""
    shown = sorted(summary.arms.items(), key=lambda item: (item[1].status == "ended", -item[1].impressions))[:top]
    rows = [_cells(name, arm, summary) for name, arm in shown]
    titles = [title for title in next(iter(rows), ()) if title not in _OPTIONAL or any(row[title] for row in rows)]
    columns = (Column(title, justify="right" if title in _NUMBERS else "left", overflow="fold") for title in titles)
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(row[title] for title in titles))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(*_headlines(summary), sep="\n")
    console.print(table)
    if len(summary.arms) > top:
        console.print(f"and {len(summary.arms) - top:,} more; see --top and --json")


def _headlines(summary: Summary) -> Iterator[str]:
    paused = f", learning paused by {'the guard' if summary.paused == 'guard' else 'hand'}" if summary.paused else ""
    ended = f" ({summary.live_arms:,} live, {summary.ended_arms:,} ended)" if summary.ended_arms else ""
    yield f"Version {summary.version}: {len(summary.arms):,} arms{ended}, alpha {summary.alpha:.3g}{paused}"
    if prior := summary.prior:
        yield f"A new arm is expected to earn {prior['new_arm_reward']:.3g} an impression."
        if columns := _largest(prior["influence"]):
            yield f"Arms differ most in the effect of {columns}."
    if features := _largest(summary.arm_features):
        yield f"The arm features that matter most are {features}."


def _largest(sizes: Mapping[str, float]) -> str:
    named = [f"{printable(name)} ±{size:.2g}" for name, size in sizes.items() if size > _ROUNDING]
    return ", ".join(named[:TOP_FEATURES])


def _cells(name: str, arm: ArmSummary, summary: Summary) -> dict[str, str]:
    (weights,) = strongest(np.array([arm.theta]), summary.columns, 3)
    low, high = ctr_interval(arm.clicks, arm.impressions)
    return {
        "arm": printable(name),
        "status": arm.status,
        "starts": _minute(arm.starts_at),
        "ends": _minute(arm.ends_at),
        "pin": str(arm.pin or ""),
        "impressions": f"{arm.impressions:,}",
        "mean reward": f"{arm.mean_reward:.4g}" if arm.impressions and summary.has_amounts else "",
        "CTR": f"{arm.clicks / arm.impressions:.2%}" if arm.impressions else "",
        "95% interval": f"{low:.2%} to {high:.2%}" if arm.impressions else "",
        "strongest features": ", ".join(f"{printable(column)} {weight:+.3f}" for column, weight in weights.items()),
    }


def _minute(time_ms: int | None) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime("%Y-%m-%dT%H:%MZ") if time_ms else ""
