"""Assigns users to groups, and packs all that is kept of an assignment into a 32-bit *label*.

From its high bits down, a label holds the seed (8 bits), the share (14), the group (2) and the *bucket* (8). The seed
and the share together name a *period*. A bucket is a 256th of the users, which says nothing about who they are. All of
a user's contexts fall in one bucket, so buckets are independent of each other however often their users come.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from linucb.bandit.arrays import Strings
from linucb.settings.experiment import Experiment

Labels = NDArray[np.uint32]

LABEL = np.dtype("<u4")
BUCKETS = 256
NO_EXPERIMENT, HOLDOUT, BANDIT, OUTSIDE = GROUPS = range(4)  # a label of 0 means that there is no experiment
CELLS = len(GROUPS) * BUCKETS  # the labels of one period

_STEPS, _SHARES = 10_000, 2**14
_NAMES = np.array([None, "holdout", "bandit", None], object)
_SALT = 0x6C696E756362  # keeps the groups apart from the draws that are made from event ids


def labels_of(user_ids: Sequence[str], experiment: Experiment) -> Labels:
    """Returns each user's label. Users keep their order, so a lower share only shrinks the holdout."""
    hashing = map(xxh3_64_intdigest, map(str.encode, user_ids), repeat(_SALT + experiment.seed))
    places, buckets = np.divmod(np.fromiter(hashing, np.uint64, len(user_ids)), np.uint64(BUCKETS))
    groups = np.where(places % np.uint64(_STEPS) < _steps(experiment), HOLDOUT, BANDIT)
    labels: Labels = (_period(experiment) * CELLS + groups * BUCKETS).astype(LABEL) + buckets.astype(LABEL)
    return labels


def outside_label(experiment: Experiment) -> int:
    """Returns the label of a context that lacks a user or a baseline."""
    return _period(experiment) * CELLS + OUTSIDE * BUCKETS


def groups_of(labels: Labels) -> Labels:
    return labels % CELLS // BUCKETS


def group_names(labels: Labels) -> Strings:
    """Returns each label's group as answers and exports name it, or None outside the comparison."""
    return _NAMES[groups_of(labels)]


def seed_and_share(period: int) -> tuple[int, float]:
    """Reads the number of a period, which is a label divided by CELLS."""
    seed, steps = divmod(period, _SHARES)
    return seed, steps / _STEPS


def _steps(experiment: Experiment) -> int:
    return round((experiment.holdout or 0) * _STEPS)


def _period(experiment: Experiment) -> int:
    return experiment.seed * _SHARES + _steps(experiment)
