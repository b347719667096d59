"""Says how much each arm feature matters, according to the learned prior."""

import numpy as np

from linucb.bandit.model.arms import Arms, is_listed
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.statistics import WEIGHT


def arm_effects(arms: Arms, prior: Prior) -> dict[str, float]:
    """Returns by how much reward each feature moves what is expected of an arm, largest first.

    That is the root mean square, over the catalogue and the contexts seen, of the change when the feature is averaged.
    """
    V, weight = arms.features[is_listed(arms.status) & arms.features.any(axis=1)], arms.sums.totals[:, WEIGHT].sum()
    if not (len(V) and len(prior.feature_centres) and weight > 0):
        return {}
    lists = {f"features[{column}]": slice(column, column + 1) for column in range(V.shape[1])}
    moments, expected, effects = arms.sums.S.sum(axis=0) / weight, prior.expected_weights(V), {}
    for name, span in (arms.encoder.spans if arms.arm_layout else lists).items():
        averaged = V.copy()
        averaged[:, span] = V[:, span].mean(axis=0)
        change = expected - prior.expected_weights(averaged)
        effects[name] = float(np.sqrt(np.vecdot(change @ moments, change).mean().clip(0)))
    return dict(sorted(effects.items(), key=lambda item: -item[1]))
