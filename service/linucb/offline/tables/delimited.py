"""Reads CSV and its kin. DuckDB works out the delimiter, and Python's reader, which counts lines, reads the rows.

DuckDB sees only the first lines. Left to read the file, it would skip every line above a ragged one without a word.
"""

import csv
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, pairwise, takewhile
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from linucb.errors import Failure, quoted
from linucb.offline.database import open_duckdb
from linucb.offline.tables.cells import Column
from linucb.offline.tables.chunk import CHARACTERS, Chunk, among, folded, heads_of, runs
from linucb.offline.tables.spelling import MISSING, Spelling

EXPORT_MARK = "linucb_log"

_SNIFF = """SELECT Delimiter
    FROM sniff_csv(?, header = true, skip = 0, all_varchar = true, quote = '"', ignore_errors = true)"""
_TITLE_LINES = 10
_SAMPLED_CELLS = 4096
_UNDECODED = re.compile(r"[\udc80-\udcff]")  # what stands for a byte that is not UTF-8
_TOTALS = {"total", "totals", "grandtotal", "subtotal", "sum", "average", "summe", "gesamt", "totale", "totaal", "合計"}

Row = tuple[int, list[str]]  # a line's number and its cells


class Dialect(NamedTuple):
    lines_above: int
    delimiter: str


def dialect_of(path: Path, opening: list[str], keys: Collection[str]) -> Dialect | None:
    """The header is the first line with a column among `keys`, or without keys the first that spans the table."""
    csv.field_size_limit(CHARACTERS)
    heads = heads_of(keys)
    for index, line in enumerate(opening if heads else opening[:_TITLE_LINES]):
        if not line.strip() or (heads and not any(head in folded(line) for head in heads)):
            continue
        lines = [each for each in opening[index:] if each.strip()]
        for delimiter in (_sniffed_delimiter(path, lines), " "):  # DuckDB never proposes a space
            header, *below = csv.reader(lines[:2], delimiter=delimiter, skipinitialspace=True)
            is_aligned = all(len(cells) == len(header) for cells in below)
            if heads:
                is_header = not heads.isdisjoint(map(folded, header)) and (is_aligned or delimiter != " ")
            else:
                is_header = is_aligned and delimiter != " " and 2 * sum(map(bool, header)) > max(len(header), 2)
            if is_header:
                return Dialect(index, delimiter)
    return None if heads else Dialect(next(index for index, line in enumerate(opening) if line.strip()), ",")


def _sniffed_delimiter(path: Path, lines: list[str]) -> str:
    whole = takewhile(lambda line: line.count('"') % 2 == 0, lines)  # an open quote would leave DuckDB with no answer
    if not (text := "".join(line.rstrip("\r\n") + "\n" for line in whole)):
        return ","
    with tempfile.TemporaryDirectory() as folder, open_duckdb(f"cannot read {path}", threads=1) as database:
        (sample := Path(folder, "sample")).write_text(text, "utf-8", "replace")
        return str(database.execute(_SNIFF, [str(sample)]).fetchone()[0])


def delimited_chunks(
    path: Path, lines: Iterator[str], dialect: Dialect, wanted: Collection[str], *, pads: bool
) -> Iterator[Chunk]:
    """`lines` start at the header. With `pads`, a row may leave out the empty cells at its end."""
    reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        table = _Table(path, header, dialect, wanted, pads=pads)
        numbered = ((dialect.lines_above + reader.line_num, row) for row in reader if any(row) and row != header)
        for run, following in pairwise(chain(runs(numbered, lambda row: len("".join(row[1]))), [[]])):
            yield table.chunk(run, is_last=not following)
    except csv.Error as error:
        line = dialect.lines_above + reader.line_num
        raise Failure(f"{path}, line {line}: not CSV, since a quote is out of place ({error})") from None


class _Table:
    """Turns the rows below one header into chunks."""

    def __init__(self, path: Path, header: list[str], dialect: Dialect, wanted: Collection[str], *, pads: bool) -> None:
        self._path, self._delimiter, self._pads = path, dialect.delimiter, pads
        self._names = [_UNDECODED.sub("?", name.strip()) for name in header]
        self._places = {name: self._names.index(name) for name in among(self._names, wanted)}
        if twice := [name for name in self._places if name and self._names.count(name) > 1]:
            raise Failure(f"{path}, line {dialect.lines_above + 1}: two columns are named {quoted(twice[0])}")
        self._is_export = EXPORT_MARK in self._names
        self._spelling: Spelling | None = None

    def chunk(self, run: list[Row], *, is_last: bool) -> Chunk:
        width, faults = len(self._names), dict[int, str]()
        if is_last and not self._is_export and (word := _total_in(run)):
            faults[run.pop()[0]] = f"this row holds totals ({quoted(word)}); delete it"
        rows = {line: cells for line, cells in run if len(cells) == width or self._fits(line, cells, faults)}
        if not self._spelling:
            sample = chain.from_iterable(list(rows.values())[: _SAMPLED_CELLS // width + 1])
            self._spelling = Spelling(self._delimiter, map(str.strip, sample), is_exact=self._is_export)
        columns = {name: self._cleaned(name, map(itemgetter(at), rows.values())) for name, at in self._places.items()}
        chunk = Chunk(self._path, list(rows), columns, self._names, spelling=self._spelling, faults=faults)
        _set_aside_undecoded(chunk)
        return chunk

    def _fits(self, line: int, cells: list[str], faults: dict[int, str]) -> bool:
        """Takes a row of another length than the header if no cell's column is in doubt."""
        width = len(self._names)
        if not "".join(cells).strip():
            return False
        if "".join(cells[width:]).strip() or len(cells) < (2 if self._pads else width):
            remedy = f"; quote any cell that holds {self._delimiter!r}" if len(cells) > width else ""
            faults[line] = f"{len(cells)} cells, where the header has {width}{remedy}"
            return False
        cells += [""] * (width - len(cells))
        return True

    def _cleaned(self, name: str, cells: Iterator[str]) -> Column:
        """Strips spaces, and gives None for a missing value. An export's text only loses its guarding apostrophe."""
        if self._is_export:
            guard = "'" if name in ("event_id", "arm") else ""
            return [cell.removeprefix(guard) or None for cell in cells]
        stripped = list(map(str.strip, cells))
        return stripped if MISSING.isdisjoint(stripped) else [None if cell in MISSING else cell for cell in stripped]


def _set_aside_undecoded(chunk: Chunk) -> None:
    """A spreadsheet's plain CSV is in a code page that the file does not name, so only its ASCII is certain."""
    for name, cells in chunk.columns.items():
        if not (text := "".join(filter(None, cells))).isascii() and _UNDECODED.search(text):
            chunk.undecoded[name] = [row for row, cell in enumerate(cells) if cell and _UNDECODED.search(cell)]
            chunk.columns[name] = [cell and _UNDECODED.sub("?", cell) for cell in cells]


def _total_in(run: Sequence[Row]) -> str | None:
    """Returns the word that marks the last row as one of totals: no other row has it, and only numbers follow it."""
    *others, (_, last) = run
    word, *rest = [cell.strip() for cell in last if cell.strip()] or [""]
    are_sums = rest and not any(letter.isalpha() for cell in rest for letter in cell)
    is_total = folded(word).rstrip(":") in _TOTALS and are_sums and not any(word in cells for _, cells in others)
    return word if is_total else None
