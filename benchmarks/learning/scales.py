"""Lost clicks of the default policy when features are multiplied by 1,000, over those of the unscaled run."""

import numpy as np

from benchmarks.learning.players import ours
from benchmarks.learning.problems import CHARTED, episodes_of, rescaled
from benchmarks.tables import header, row


def main():
    header("problem", "all columns × 1,000", "one column × 1,000")
    for name in (CHARTED, "MovieLens, genres", "MAGIC, raw"):
        episodes = episodes_of(name)
        is_second = np.arange(episodes[0].batches[0].X.shape[1]) == 1
        unscaled, *scaled = (
            sum(ours({seed: rescaled(episode, factors) for seed, episode in episodes.items()})["lost"])
            for factors in (1, 1000, np.where(is_second, 1000, 1))
        )
        row(name, *(f"{each / unscaled:.3f}" for each in scaled))
