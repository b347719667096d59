"""Shows a simulation's click rate beside those of random choice and of a perfect chooser."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from linucb.simulation.traffic import Score

_TRACK = 30
_ROWS = 15


class _Period(NamedTuple):
    """The click rates between two scores. `expected` is the true rate of the arms that were chosen."""

    seconds: float
    answers: int
    ctr: float
    expected: float
    random: float
    perfect: float


def watch(scores: Iterator[Score]) -> Score:
    """Prints a live table on a terminal or plain lines in a pipe, then a summary, and returns the last score."""
    console, last = Console(highlight=False), Score()
    periods: deque[_Period] = deque(maxlen=_ROWS)
    with Live(console=console, auto_refresh=False) as live:
        for score in scores:
            if score.answers > last.answers:
                periods.append(period := _between(last, score))
                if console.is_terminal:
                    live.update(_table(periods), refresh=True)
                else:
                    rates = f"CTR {period.ctr:6.2%}  random {period.random:6.2%}  perfect {period.perfect:6.2%}"
                    print(f"{period.seconds:5.1f} s  {period.answers:9,} answers  {rates}", flush=True)
            last = score
    answered = f"{last.answers:,} of {last.contexts:,} contexts answered"
    print(f"{answered}, {last.refusals:,} refused; {last.clicks:,} clicks.")
    if last.new_arms:
        print(f"New stories, each in the place of the oldest: {last.new_arms:,}.")
    if periods:
        whole, final = _between(Score(), last), periods[-1]
        print(f"CTR {whole.ctr:.2%} overall; random gets {whole.random:.2%}, a perfect chooser {whole.perfect:.2%}.")
        print(f"By the end, the service's choices were worth {final.expected / final.perfect:.0%} of the perfect ones.")
    return last


def _between(earlier: Score, later: Score) -> _Period:
    answers = later.answers - earlier.answers
    totals = (getattr(later, name) - getattr(earlier, name) for name in ("clicks", "chosen", "random", "perfect"))
    return _Period(later.seconds, later.answers, *(total / answers for total in totals))


def _table(periods: deque[_Period]) -> Table:
    numbers = [Column(title, justify="right") for title in ("time", "answers", "CTR", "random")]
    table = Table(*numbers, "how good the choices are", Column("perfect", justify="right"), box=None)
    for period in periods:
        share = (period.expected - period.random) / (period.perfect - period.random or 1)
        filled = round(min(max(share, 0), 1) * _TRACK)
        track = Text.assemble(("━" * filled, "green"), ("─" * (_TRACK - filled), "dim"))
        cells = f"{period.seconds:.1f} s", f"{period.answers:,}", Text(f"{period.ctr:.1%}", "bold")
        table.add_row(*cells, f"{period.random:.1%}", track, f"{period.perfect:.1%}")
    return table
