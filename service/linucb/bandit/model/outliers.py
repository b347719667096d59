"""Bounds what one impression can teach.

Least squares weighs a row by the square of its features, so a single bot that sends 1,000,000 where readers send 1
would outweigh all readers for good. A row far larger than those learned so far is therefore scaled down.
"""

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.statistics import IMPRESSIONS, WEIGHT
from linucb.settings.policy import Policy

_LEARNED_AT = 3.0  # an outlier is learned at this many times the usual size, so a lasting change becomes usual
_ENOUGH_ROWS = 100  # to know the usual size
_EARLY_LENIENCE = 100  # before that, a row must be this many times larger still to count as an outlier


class OutlierLimit:
    """Scales down oversized rows. A row's size is the RMS of its columns, each divided by its own usual RMS."""

    def __init__(self, arms: Arms, policy: Policy, factor: float) -> None:
        self._arms, self._factor = arms, factor
        self._position_square = float(np.square(policy.position_weights or [1.0]).mean())
        self._column_weights: Floats | None = None

    def scales(self, X: Floats) -> Floats | None:
        """Returns what to multiply each row by before it is learned, or None if no row is an outlier."""
        if self._arms.layout.named or not len(X):  # named features are clipped to their declared ranges
            return None
        squares, limit = X * X, self._factor**2
        # The usual size changes slowly, so it is worked out again only to confirm an outlier.
        if self._column_weights is not None and (squares @ self._column_weights).max() <= limit:
            return None
        usual, is_known = self._usual_squares(squares)
        if not usual.any():
            return None
        # A column that is nearly always 0, such as a rare category, is measured like a typical column.
        weights = 1 / (np.maximum(usual, min(usual.mean(), 1)) * len(usual))
        self._column_weights, limit = (weights, limit) if is_known else (None, limit * _EARLY_LENIENCE**2)
        if (sizes := squares @ weights).max() <= limit:
            return None
        return np.where(sizes > limit, _LEARNED_AT / np.sqrt(np.maximum(sizes, limit)), 1)

    def _usual_squares(self, squares: Floats) -> tuple[Floats, bool]:
        """Returns each column's mean square, in the model or else in the batch, and whether enough rows tell it."""
        sums = self._arms.sums
        weight, impressions = sums.totals[:, [WEIGHT, IMPRESSIONS]].sum(axis=0)
        usual: Floats = np.einsum("kii->i", sums.S).clip(0) / (max(weight, 1) * self._position_square)
        if impressions >= _ENOUGH_ROWS and weight >= 1:
            return usual, True
        if len(squares) >= _ENOUGH_ROWS:
            lengths = squares.sum(axis=1)
            return squares[lengths <= self._factor**2 * np.quantile(lengths, 0.9)].mean(axis=0), True
        return np.full(len(usual), max(usual.max(), 1) if impressions else 0), False
