"""The prior that `l2 = "auto"` learns from all arms (empirical Bayes), and what it adds to each arm's equations.

A reward is θᵀx plus noise of variance σ². An arm with features v has weights θ ~ N(Bᵀv, σ² Λ), so B says what such an
arm is expected to earn, and Λ how far arms stray from that. `prior_fit` estimates both. Given a prior, an arm is solved
from its own sums alone. All is in rewards, so a prior holds under any `click_value` and `no_click_value`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import msgspec
import numpy as np

from linucb.bandit.arrays import Floats, with_rows
from linucb.bandit.model.formats import Format, array_from
from linucb.bandit.model.statistics import COUNTS
from linucb.errors import Damaged
from linucb.limits import MAX_ARM_FEATURES


class _Stored(msgspec.Struct):
    feature_count: Annotated[int, msgspec.Meta(ge=0, le=MAX_ARM_FEATURES)]
    alpha: Annotated[float, msgspec.Meta(ge=0, le=1e300)]
    is_hybrid: bool
    arrays: dict[str, bytes]  # float64


_FORMAT = Format("prior", b"LinUCB prior\n", 1, msgspec.msgpack.Decoder(_Stored))


@dataclass(frozen=True, eq=False)
class Prior:
    """What all arms have shown about arms in general. It never changes, so threads and copies can share it.

    The matrix Z = diag(diagonal) + left @ right satisfies Z Zᵀ = Λ⁻¹. The entries of Zᵀθ are called whitened weights:
    they vary between arms independently, each with the variance σ². `_shapes` gives the shape of each array.
    """

    diagonal: Floats
    left: Floats
    right: Floats
    means: Floats  # a new arm's whitened weights are expected to be v @ means
    variances: Floats  # the variance of that expectation is σ² v² @ variances
    feature_centres: Floats  # the mean of each arm feature
    feature_gains: Floats  # 1 over its largest distance from that mean, or 0 if it never varied
    feature_axes: Floats  # rotates standardised arm features into v
    constant: Floats  # the weights for which constantᵀx is closest to 1
    mean_context: Floats
    influence: Floats  # by how much reward arms differ in the effect of one standard deviation of each column
    spreads: Floats  # λ, then τ, for the next fit to start from; zeros before the first fit
    counts: Floats  # the table's `counts` at the fit
    steps: Floats  # by how much one of them must change for the next fit to be due
    alpha: float  # for a click that is worth 1 more than a miss
    is_hybrid: bool  # whether the fit looked at the arms' features

    @classmethod
    def initial(cls, width: int) -> Self:
        """Returns the prior before any data, which is the textbook's `l2 = 1` and `alpha = 1`."""
        zeros = {name: np.zeros(shape) for name, shape in _shapes(width, 0).items()}
        ones = {"diagonal": np.ones(width), "feature_axes": np.eye(1), "steps": np.ones(COUNTS)}
        return cls(**zeros | ones, alpha=1.0, is_hybrid=False)

    @property
    def is_fitted(self) -> bool:
        return bool(self.spreads.any())

    @cached_property
    def root(self) -> Floats:
        """Z."""
        return np.diag(self.diagonal) + self.left @ self.right

    def terms(self, features: Floats) -> tuple[Floats, Floats]:
        """Returns P, which takes the place of l2·I, and P μ, for arms with these features. One row may serve all.

        What is unknown of an arm's expected weights μ widens its prior, so that an arm is still one inverse:

            P = Z diag(1 / (1 + v² @ variances)) Zᵀ      M = (S + P)⁻¹      theta = M (c + P μ)
        """
        return self._terms(features) if len(self.feature_centres) else self._common_terms

    def expected_weights(self, features: Floats) -> Floats:
        """Returns μ, the weights that a new arm with each row of `features` is expected to have."""
        weights: Floats = self._vectors(features) @ self._unwhitened_means
        return weights

    def to_bytes(self) -> bytes:
        count = len(self.feature_centres)
        arrays = {name: getattr(self, name).astype("<f8").tobytes() for name in _shapes(len(self.diagonal), count)}
        return _FORMAT.encode(_Stored(count, self.alpha, self.is_hybrid, arrays))

    @classmethod
    def from_bytes(cls, data: bytes, width: int) -> Self:
        """Reads a prior for contexts of this width. Raises Damaged or TooNew."""
        stored = _FORMAT.decode(data)
        shapes = _shapes(width, stored.feature_count)
        arrays = {name: array_from(stored.arrays.get(name, b""), "<f8", *shapes[name]).copy() for name in shapes}
        if arrays["diagonal"].min() <= 0 or arrays["variances"].min() < 0:
            raise Damaged("damaged prior: a variance is not positive")
        return cls(**arrays, alpha=stored.alpha, is_hybrid=stored.is_hybrid)

    @cached_property
    def _common_terms(self) -> tuple[Floats, Floats]:
        return self._terms(np.zeros((1, 0)))

    @cached_property
    def _unwhitened_means(self) -> Floats:
        return np.asarray(np.linalg.solve(self.root.T, self.means.T).T, np.float64)

    def _terms(self, features: Floats) -> tuple[Floats, Floats]:
        # `vecmat` rounds each row alike whatever else is in the batch, so new arms with equal features tie.
        V = self._vectors(features)
        scaled = self.root / (1 + np.vecmat(V**2, self.variances))[:, None]
        P = (scaled @ self.right.T) @ self.left.T
        P += scaled * self.diagonal
        return P, np.matvec(scaled, np.vecmat(V, self.means))

    def _vectors(self, features: Floats) -> Floats:
        V: Floats = np.vecmat(standardised(features, self.feature_centres, self.feature_gains), self.feature_axes)
        return V


def standardised(features: Floats, centres: Floats, gains: Floats) -> Floats:
    """Returns for each arm a 1, whether it lacks features, and its features, clipped to twice the range seen."""
    ones = np.ones((len(features), 1))
    if not len(centres):
        return ones
    features = with_rows(features.T, len(centres))[: len(centres)].T
    given = np.count_nonzero(features, axis=1, keepdims=True) > 0
    return np.hstack([ones, ~given, given * ((features - centres) * gains).clip(-2, 2)])


def _shapes(d: int, feature_count: int) -> dict[str, tuple[int, ...]]:
    m = feature_count + 2 if feature_count else 1
    return {
        **dict.fromkeys(["diagonal", "constant", "mean_context", "influence"], (d,)),
        **dict.fromkeys(["means", "variances"], (m, d)),
        **dict.fromkeys(["feature_centres", "feature_gains"], (feature_count,)),
        **dict.fromkeys(["counts", "steps"], (COUNTS,)),
        "left": (d, 2),
        "right": (2, d),
        "feature_axes": (m, m),
        "spreads": (m + 1, d + 1),
    }
