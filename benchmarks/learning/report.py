"""Lost clicks of the default policy on the reporting problems, beside the peers' from results.jsonl.

It saves its own outcomes to that file too, for `make chart`. Nothing here is a timing.
"""

from statistics import geometric_mean

import numpy as np

from benchmarks.learning import results
from benchmarks.learning.players import ours, perfect
from benchmarks.learning.problems import REPORTING, episodes_of
from benchmarks.tables import header, row

PEERS = {"default": "`l2 = 1`", "fixed": "best fixed", "thompson": "Thompson", "vw": "VW"}
COMPARED = "default", "fixed", "vw"


def mean_and_error(losses):
    return f"{np.mean(losses):,.0f} ± {np.std(losses, ddof=1) / len(losses) ** 0.5:,.0f}"


def compare(problems):
    header("problem", "perfect", "ours", *PEERS.values(), *(f"ours / {PEERS[peer]}" for peer in COMPARED))
    with_turnover, with_features = [], []
    for name in problems:
        episodes = episodes_of(name)
        results.save(name, "ours", ours(episodes))
        known = results.load()[name]
        means = {player: np.mean(each["lost"]) for player, each in known.items()}
        ratios = {peer: means["ours"] / mean for peer, mean in means.items()}
        row(
            name,
            f"{np.mean([perfect(episode).sum() for episode in episodes.values()]):,.0f}",
            mean_and_error(known["ours"]["lost"]),
            *(f"{means[peer]:,.0f}" if peer in means else "" for peer in PEERS),
            *(f"{ratios[peer]:.2f}" if peer in ratios else "" for peer in COMPARED),
        )
        episode = episodes[min(episodes)]
        if episode.batches[-1].live.start:
            with_turnover.append(ratios["default"])
        if episode.features is not None:
            with_features.append(ratios["vw"])
    header("ours against", "geometric mean of the ratios")
    row("`l2 = 1`, where arms come and go", f"{geometric_mean(with_turnover):.2f}")
    row("VW, where arms have features", f"{geometric_mean(with_features):.2f}")


def main():
    compare(REPORTING)
