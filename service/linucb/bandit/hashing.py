"""Random draws made by hashing ids, so that every replica, and every repeat of a context, draws alike."""

from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from linucb.bandit.arrays import Floats, Hashes

_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


def hashes_of(ids: Sequence[str]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))


def mixed(bits: Hashes) -> Hashes:
    """Scrambles the bits one-to-one, so that related inputs look independent."""
    bits = bits * _ODD[0]
    bits ^= bits >> _HALF
    bits *= _ODD[1]
    return bits


def uniform(seeds: Hashes) -> Floats:
    """Returns a number in [0, 1) for each seed."""
    return (mixed(seeds) >> np.uint64(11)) * 2.0**-53
