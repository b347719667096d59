"""Each arm's sufficient statistics, which are raw sums over its impressions.

Sums add across batches and partitions, and a row with negative amounts takes an impression back.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from linucb.bandit.arrays import CACHED_VALUES, Floats, Ints, grouped, portions, triangle

# The columns of `totals`, and of the amounts that a row adds to them. Forgetting decays the first three.
WEIGHT, REWARD, SQUARE, IMPRESSIONS, CLICKS = range(5)
TOTALS = 5
DECAYING = slice(0, 3)
COUNTS = 4  # the length of `counts_of`


def amounts_of(shown: Floats | float, rewards: Floats) -> Floats:
    """Returns what impressions add to the totals. `shown` is 1 or 0, and the reward is 0 where it is 0."""
    amounts = np.empty((len(rewards), TOTALS))
    amounts[:, WEIGHT] = amounts[:, IMPRESSIONS] = shown
    amounts[:, REWARD] = rewards
    amounts[:, SQUARE] = rewards * rewards
    amounts[:, CLICKS] = rewards > 0
    return amounts


@dataclass(frozen=True)
class Sums:
    """The sums of k arms. Indexing selects arms."""

    moments: Floats  # (k, d + 2, d): the rows of S, then s, then c
    totals: Floats  # (k, TOTALS)

    @classmethod
    def zeros(cls, arms: int, width: int) -> "Sums":
        return cls(np.zeros((arms, width + 2, width)), np.zeros((arms, TOTALS)))

    @classmethod
    def of_rows(cls, arms: Ints, X: Floats, amounts: Floats, only: Ints | None = None) -> tuple[Ints, "Sums"]:
        """Returns the distinct `arms`, and what the rows, or `only` some of them, add to each."""
        order, distinct, bounds = grouped(arms if only is None else arms[only])
        order = order if only is None else only[order]
        amounts, d = amounts.take(order, axis=0), X.shape[1]
        moments = np.empty((len(distinct), d + 2, d))
        for some in portions(np.diff(bounds), CACHED_VALUES // d):  # so that the copies stay in the cache
            edges = bounds[some.start : some.stop + 1]
            x, own = X.take(order[edges[0] : edges[-1]], axis=0), amounts[edges[0] : edges[-1]]
            weighted = np.empty((len(x), d + 2))
            np.multiply(x, own[:, WEIGHT, None], out=weighted[:, :d])
            weighted[:, d], weighted[:, d + 1] = own[:, WEIGHT], own[:, REWARD]
            for out, (start, end) in zip(moments[some], pairwise((edges - edges[0]).tolist()), strict=True):
                weighted[start:end].T.dot(x[start:end], out)
        return distinct, cls(moments, np.add.reduceat(amounts, bounds[:-1]))

    def __getitem__(self, arms: Ints | slice) -> "Sums":
        return Sums(self.moments[arms], self.totals[arms])

    def __setitem__(self, arms: Ints | slice, sums: "Sums") -> None:
        self.moments[arms], self.totals[arms] = sums.moments, sums.totals

    @property
    def S(self) -> Floats:
        return self.moments[:, :-2]

    @property
    def s(self) -> Floats:
        return self.moments[:, -2]

    @property
    def c(self) -> Floats:
        return self.moments[:, -1]

    def shown(self) -> Ints:
        """Returns the arms that have impressions."""
        return (self.totals[:, IMPRESSIONS] > 0).nonzero()[0]

    def decay(self, factor: float) -> None:
        self.moments[:] *= factor
        self.totals[:, DECAYING] *= factor

    def packed(self) -> Floats:
        """Returns a row for each arm: the upper triangle of S, then s, c and the totals."""
        i, j = triangle(self.moments.shape[2])
        return np.concatenate([self.S[:, i, j], self.s, self.c, self.totals], axis=1)

    @classmethod
    def unpacked(cls, packed: Floats, width: int) -> "Sums":
        if not len(packed):
            return cls.zeros(0, width)
        i, j = triangle(width)
        source = np.empty((width + 2, width), np.int64)
        source[i, j] = source[j, i] = np.arange(len(i))
        source[width:] = np.arange(len(i), len(i) + 2 * width).reshape(2, width)
        return cls(packed.take(source, axis=1), packed[:, -TOTALS:].copy())


def counts_of(sums: Sums, features: Floats) -> Floats:
    """Counts the impressions, the clicks, the arms that were shown, and those of them that have features."""
    shown, (impressions, clicks) = sums.shown(), (sums.totals[:, column].sum() for column in (IMPRESSIONS, CLICKS))
    return np.array([impressions, clicks, len(shown), np.count_nonzero(features[shown].any(axis=1))])


def packed_length(width: int) -> int:
    return width * (width + 1) // 2 + 2 * width + TOTALS
