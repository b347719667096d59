"""Draws docs/images/clicks.svg from benchmarks/learning/results.jsonl. Run as `python -m tools.chart`."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from benchmarks.learning import results
from benchmarks.learning.problems import CHARTED, REPORTING

IMAGE = Path(__file__).parents[1] / "docs/images/clicks.svg"
LINES = {
    "ours": ("linucb-service, untuned", "#08519c"),
    "vw": ("Vowpal Wabbit, tuned", "#d95f02"),
    "fixed": ("textbook LinUCB, tuned", "#1b9e77"),
    "thompson": ("Thompson sampling", "#7570b3"),
    "default": ("textbook LinUCB, l2 = 1", "#666666"),
}
LABEL_GAP = 0.06  # of the height


def main() -> None:
    outcomes, figure = results.load()[CHARTED], Figure(figsize=(9, 3.4), layout="constrained")
    axes, readers = figure.subplots(), REPORTING[CHARTED].contexts
    totals = {player: outcomes[player]["earned"][-1] for player in LINES}
    height = np.inf
    for player in sorted(totals, key=totals.__getitem__, reverse=True):
        (label, colour), earned, is_ours = LINES[player], [0, *outcomes[player]["earned"]], player == "ours"
        axes.plot(np.linspace(0, readers, len(earned)), earned, color=colour, linewidth=3 if is_ours else 1.3)
        height = min(totals[player], height - LABEL_GAP * max(totals.values()))
        text, weight = f"{totals[player]:,.0f}  {label}", "bold" if is_ours else "normal"
        axes.text(1.01 * readers, height, text, color=colour, weight=weight, va="center")
    axes.set_title("A simulated front page: 20 stories with topics, and a new one every 400 readers", loc="left")
    axes.set(xlabel="readers", ylabel="clicks earned", xlim=(0, readers), ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.hashsalt": "linucb"}):
        figure.savefig(IMAGE, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
