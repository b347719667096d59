"""Reads the file of arm features that `evaluate --arm-features` gives to the hybrid model."""

from pathlib import Path

import numpy as np

from linucb.errors import Failure, quoted
from linucb.limits import MAX_ARM_FEATURES
from linucb.offline.logs.cells import Cells, as_arm_features
from linucb.offline.logs.tables import Chunk, read_chunks, unpacked


def read_arm_features(path: Path, arm_column: str = "arm") -> dict[str, list[float]]:
    """Reads one row for each arm, with a `features` list or a column for each feature. Text is one-hot encoded."""
    table = _whole(path, [arm_column, "arm"])
    if (ids := table.get(arm_column) or table.get("arm")) is None:
        raise Failure(f"{path} has no arms in a column {arm_column!r}")
    faults: dict[int, str] = {}
    arms = Cells(arm_column, ids, faults).ids()
    if (lists := table.get("features")) is not None:
        vectors = list(map(unpacked, lists))
    else:
        # Pandas writes its index as a column without a name.
        others = [Cells(name, cells, faults) for name, cells in table.columns.items() if name and cells is not ids]
        vectors = np.column_stack([np.empty((len(arms), 0)), *map(_encoded, others)]).tolist()
    for line, cause in sorted([*table.faults, *((table.lines[row], cause) for row, cause in faults.items())]):
        raise Failure(f"{path}, line {line}: {cause}")
    return {arm: as_arm_features(arm, vector) for arm, vector in zip(arms, vectors, strict=True)}


def _whole(path: Path, keys: list[str]) -> Chunk:
    chunks = list(read_chunks(path, keys))
    names = dict.fromkeys(name for chunk in chunks for name in chunk.columns)
    return Chunk(
        [line for chunk in chunks for line in chunk.lines],
        {name: [v for each in chunks for v in each.columns.get(name, [None] * len(each.lines))] for name in names},
        faults=[fault for chunk in chunks for fault in chunk.faults],
    )


def _encoded(cells: Cells) -> np.ndarray:
    trial = cells._replace(faults={})
    trial.numbers()
    if len(trial.faults) <= len(cells.values) / 2:
        return np.nan_to_num(cells.numbers())
    labels, codes = np.unique(list(map(str, cells.values)), return_inverse=True)
    if len(labels) > MAX_ARM_FEATURES:
        raise Failure(f"column {quoted(cells.name)} has {len(labels):,} categories; the limit is {MAX_ARM_FEATURES}")
    return np.eye(len(labels))[codes]
