"""Some rows of a table, held as columns, and how a column is found by its name."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar
from unicodedata import normalize

import numpy as np

from linucb.bandit.arrays import portions
from linucb.errors import quoted
from linucb.offline.tables.cells import Cells, Column, unpacked
from linucb.offline.tables.spelling import Spelling
from linucb.settings.layout import ABSENT, at_path

ROWS, CHARACTERS = 2048, 2**22  # a chunk ends at whichever comes first

Item = TypeVar("Item")


@dataclass
class Chunk:
    path: Path
    lines: list[int]
    columns: dict[str, Column]
    names: Sequence[str] = ()  # of all columns, even those that were not wanted
    unit: Literal["line", "row", "item"] = "line"  # what `lines` counts
    spelling: Spelling | None = None  # only in a CSV, where every cell is text
    is_json: bool = False  # its rows have their own keys, so another chunk may have other columns
    faults: dict[int, str] = field(default_factory=dict)  # by line: why it is no usable row
    undecoded: dict[str, list[int]] = field(default_factory=dict)  # by column: rows that are bad once it is used
    lines_before: int = 0  # in the earlier files of a table that has several
    done: float | None = None  # the share of the table that has been read, where that is known

    def name_of(self, name: str) -> str | None:
        """Returns the file's own spelling of a column's name."""
        if name in self.columns:
            return name
        return next((each for each in self.columns if folded(each) == folded(name)), None)

    def get(self, path: str) -> Column | None:
        """Returns the column of that name in any spelling, or the values at a dotted path inside a column."""
        if (name := self.name_of(path)) is not None:
            for row in self.undecoded.get(name, ()):
                shown = quoted(self.columns[name][row])
                self.refuse(row, f"column {name} is {shown}, in an unknown encoding; save the file as CSV UTF-8")
            return self.columns[name]
        head, _, rest = path.partition(".")
        if not rest or (outer := self.get(head)) is None:
            return None
        values = [at_path(unpacked(cell), rest) for cell in outer]
        is_absent = all(value is ABSENT for value in values)
        return None if is_absent else [None if value is ABSENT else value for value in values]

    def cells(self, path: str) -> Cells | None:
        """Returns a column that is ready to be converted, and that notes its bad cells among this chunk's faults."""
        values = self.get(path)
        return None if values is None else Cells(path, values, self.refuse, self.spelling, self.is_json)

    def cells_or_empty(self, path: str) -> Cells:
        return self.cells(path) or Cells(path, [None] * len(self.lines), self.refuse)

    def refuse(self, row: int, cause: str) -> None:
        self.faults.setdefault(self.lines[row], cause)

    def messages(self) -> list[str]:
        return [f"{self.path}, {self.unit} {line}: {cause}" for line, cause in sorted(self.faults.items())]


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """Returns the form in which column names are compared, so that "Item ID" and itemId match item_id."""
    return re.sub(r"[\s_]|(?<=\w)-", "", normalize("NFKC", name).casefold())


def heads_of(paths: Collection[str]) -> set[str]:
    """Returns the folded names of the columns that may hold these paths."""
    return {folded(name) for path in paths for name in (path, path.partition(".")[0])}


def among(names: Sequence[str], wanted: Collection[str]) -> list[str]:
    """Returns the columns that may hold the wanted paths, or all columns if none does."""
    heads = heads_of(wanted)
    return [name for name in names if folded(name) in heads] or list(names)


def runs(items: Iterator[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Yields as many items at a time as make a chunk."""
    while block := list(islice(items, ROWS)):
        yield from (block[part] for part in portions(np.array(list(map(size_of, block))), CHARACTERS))
