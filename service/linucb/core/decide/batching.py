"""Estimates the memory that a context needs, so that a batch can be answered in portions that fit.

A short record can need a lot, because each candidate and each slot takes a whole row of features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linucb.bandit.arrays import Ints
from linucb.bandit.explain import TOP_ARMS
from linucb.bandit.requests import are_strings, has_own_features
from linucb.core.journal.records import MAX_BATCH_BYTES
from linucb.errors import Refusal
from linucb.events import Context

PORTION_BYTES = 2**23  # bytes of JSON, which can take 25 times as much memory once decoded
PORTION_NUMBERS = 2**21
MAX_OWN_NUMBERS = MAX_BATCH_BYTES // 8
MAX_REPEATED_VALUES = 1_000_000
_ROW_OVERHEAD = 32  # what a row's ids, scores and Python objects take, in numbers
_CANDIDATE_OVERHEAD = 16  # the same for a candidate that shares its context's features


def loads_of(contexts: Sequence[Context], width: int, raw_width: int) -> tuple[Ints, dict[int, Refusal]]:
    """Returns about how many numbers each context needs, and refuses the largest. `raw_width` is before reduction."""
    a_row, refusals = raw_width + _ROW_OVERHEAD, {}
    loads = [a_row * ((each.count or 1) + (TOP_ARMS if each.explain else 0)) for each in contexts]
    for row, context in enumerate(contexts):
        if not (candidates := context.candidates):
            continue
        if are_strings(candidates) or not has_own_features(candidates):
            loads[row] += len(candidates) * _CANDIDATE_OVERHEAD
            continue
        n = len(candidates)
        repeated = n * _values_in(context.features) if type(context.features) is dict else 0
        loads[row] += n * a_row + repeated
        if n * width > MAX_OWN_NUMBERS:
            cause = f"make {n * width:,} numbers; the limit is {MAX_OWN_NUMBERS:,}"
        elif repeated > MAX_REPEATED_VALUES:
            cause = f"repeat {repeated:,} values of the context's; the limit is {MAX_REPEATED_VALUES:,}"
        else:
            continue
        refusals[row] = Refusal("too_large", f"{n:,} candidates with features of their own {cause}")
    return np.array(loads, np.int64), refusals


def _values_in(features: dict[str, Any]) -> int:
    total, objects = 0, [features]
    for found in objects:
        total += len(found)
        for value in found.values():
            if type(value) is dict:
                objects.append(value)
            elif type(value) is list:
                total += len(value)
    return total
