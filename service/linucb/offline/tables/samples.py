"""Reads the first rows of a table as events, for commands that have no settings to say what each column is."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from linucb.errors import Failure, Misuse
from linucb.offline.tables.cells import Column, is_missing, unpacked
from linucb.offline.tables.chunk import Chunk
from linucb.offline.tables.reader import read_chunks
from linucb.settings.features import NOT_AVAILABLE

_PADDED = re.compile(r"0\d")  # as a code is, and a number is not


def read_samples(path: Path, most: int, keys: Collection[str] = ()) -> list[dict[str, Any]]:
    """Returns up to `most` rows with the types of JSON, and without their empty cells. Raises Misuse.

    `keys` help to find a CSV's header below a title: it has at least one of them.
    """
    samples: list[dict[str, Any]] = []
    try:
        for chunk in read_chunks(path, keys, pads=True):
            columns = {name: _typed(chunk, name) for name in chunk.columns if name or chunk.is_json}
            if chunk.faults:
                raise Misuse(chunk.messages()[0])
            samples += [
                {name: values[row] for name, values in columns.items() if not is_missing(values[row])}
                for row in range(len(chunk.lines))
            ]
            if len(samples) >= most:
                break
    except Failure as error:
        raise Misuse(str(error)) from None
    return samples[:most]


def _typed(chunk: Chunk, name: str) -> Column:
    cells = chunk.cells_or_empty(name).values
    if chunk.is_json:
        return cells
    if not chunk.spelling:
        return list(map(unpacked, cells))
    words = {cell.lower() for cell in cells if cell} - NOT_AVAILABLE
    if words and words <= {"true", "false"}:
        return [{"true": True, "false": False}.get(cell.lower()) if cell else None for cell in cells]
    numbers = chunk.spelling.numbers(name, cells)
    if not words or any(map(math.isinf, numbers)) or any(word.isalpha() or _PADDED.match(word) for word in words):
        return list(map(unpacked, cells))
    return [int(cell) if cell and cell.isdecimal() else number for cell, number in zip(cells, numbers, strict=True)]
