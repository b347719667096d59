"""Draws docs/images/speed.svg from the tables of docs/reference/performance.md. Run as `python -m tools.chart`."""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (\d+ x \d+) \| (\w+) \| [\d.,]+ \| [\d.,]+ \| ([\d.]+)x \|", re.MULTILINE)
PANELS = {
    "The engine, against contextualbandits": {"young": "young model", "mature": "mature model"},
    "A replica, against a plain loop around it": {"first": "first backlog", "best": "best backlog"},
}
COLOURS = "#9ecae1", "#2171b5"


def main() -> None:
    rows = ROW.findall((DOCS / "reference/performance.md").read_text())
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for axes, (title, series) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for nth, (kind, label) in enumerate(series.items()):
            ratios = {size: float(ratio) for size, found, ratio in rows if found == kind}
            places = [place + 0.4 * nth - 0.2 for place in range(len(ratios))]
            bars = axes.barh(places, list(ratios.values()), 0.38, label=label, color=COLOURS[nth])
            axes.bar_label(bars, fmt="%.1fx", padding=3)
        axes.set_yticks(range(len(ratios)), list(ratios))
        axes.set(title=title, xlabel="times as fast", ylabel="arms x features", xmargin=0.15)
        axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper right")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "linucb"}):
        figure.savefig(DOCS / "images/speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
