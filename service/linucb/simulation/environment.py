"""Models readers whose true click rates are known.

A reader is a mix of interests, and an arm has a click rate for each interest, seeded by the arm's id. The
environment therefore fits any catalogue and any feature layout.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.hashing import hashes_of
from linucb.settings.features import Boolean, Cross, Number, Plain, Vector
from linucb.settings.layout import Layout

_NAMED_INTERESTS = 6
_FOCUS = 2.0  # the number of interests that a typical reader has


class Environment:
    def __init__(self, layout: Layout, seed: int = 0, mean_ctr: float = 0.05) -> None:
        layout = layout.unreduced
        self.random = np.random.default_rng(seed)
        self._layout, self._seed, self._mean_ctr = layout, seed, mean_ctr
        self._interests = _NAMED_INTERESTS if layout.named else layout.dimension
        self._leanings = self.random.normal(0, 3 / np.sqrt(len(layout.named) or 1), (layout.width, self._interests))
        self._rates: dict[str, Floats] = {}

    def readers(self, count: int) -> tuple[Sequence[Any] | Floats, Floats]:
        """Draws readers, and returns their features as contexts carry them and their interests, which sum to 1."""
        if not self._layout.named:
            interests = self.random.dirichlet(np.full(self._interests, _FOCUS / self._interests), count).round(4)
            return interests, interests
        plain = {name: each for name, each in self._layout.named.items() if not isinstance(each, Cross)}
        columns = [self._values(feature, count) for feature in plain.values()]
        features = [dict(zip(plain, values, strict=True)) for values in zip(*columns, strict=True)]
        liking = np.exp(Encoder(self._layout)(features)[0] @ self._leanings)
        return features, liking / liking.sum(axis=1, keepdims=True)

    def click_rates(self, arms: Sequence[str]) -> Floats:
        """Returns rates in the shape (arms, interests). Their product with a reader's interests is a click rate."""
        for arm in set(arms) - self._rates.keys():
            own = np.random.default_rng([self._seed, int(hashes_of([arm])[0])])
            self._rates[arm] = own.exponential(self._mean_ctr, self._interests).clip(max=1)
        return np.array([self._rates[arm] for arm in arms]).reshape(-1, self._interests)

    def _values(self, feature: Plain, count: int) -> list[Any]:
        if isinstance(feature, Number):
            return list(self.random.uniform(feature.min, feature.max, count).tolist())
        if isinstance(feature, Boolean):
            return list((self.random.random(count) < 0.5).tolist())
        if isinstance(feature, Vector):
            return list(self.random.normal(size=(count, feature.size)).round(3).tolist())
        labels = feature.values or [f"value-{bucket}" for bucket in range(feature.buckets or 0)]
        return list(self.random.choice(labels, (count, 2) if feature.type == "categories" else count).tolist())
