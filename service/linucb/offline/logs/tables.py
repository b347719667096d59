"""Reads a table in any supported format as chunks of columns, in the file's order and with line numbers.

DuckDB reads only Parquet and Zstandard. Its CSV sniffer is not used, because one ragged line makes it skip all
earlier lines silently, and because its row numbers are not line numbers.
"""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from glob import escape
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from linucb.bandit.arrays import portions
from linucb.errors import Failure, quoted
from linucb.offline.extra import open_duckdb
from linucb.offline.files import find_header, folded
from linucb.offline.logs.yahoo import YAHOO_LINE, yahoo_row
from linucb.settings.layout import ABSENT, at_path

_ROWS, _CHARACTERS = 2048, 2**22  # a chunk ends at whichever comes first
_HEADER_WITHIN = 50
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_AS_TEXT = ("TIMESTAMP", "DATE", "UUID")

Column = Sequence[Any]


@dataclass
class Chunk:
    lines: list[int]  # in Parquet, row numbers
    columns: dict[str, Column]
    header: Sequence[str] = ()  # all of the file's column names, if it declares them
    faults: list[tuple[int, str]] = field(default_factory=list)  # the lines that are not rows at all, and why
    done: float | None = None  # the share of the file that has been read, where that is known

    def get(self, path: str) -> Column | None:
        """Returns the column of that name in any spelling, or the values at a dotted path inside a column."""
        name = path if path in self.columns else {folded(name): name for name in self.columns}.get(folded(path))
        if name is not None:
            return self.columns[name]
        head, _, rest = path.partition(".")
        if not rest or (outer := self.get(head)) is None:
            return None
        values = [at_path(unpacked(cell), rest) for cell in outer]
        is_absent = all(value is ABSENT for value in values)
        return None if is_absent else [None if value is ABSENT else value for value in values]


def unpacked(cell: Any) -> Any:
    """Parses a cell of text that holds a list or an object, as JSON, Python, NumPy or SQL print them."""
    if type(cell) is bytes:  # older writers of Parquet do not mark text as such
        cell = cell.decode(errors="replace")
    if type(cell) is not str:
        return cell
    if not (text := cell.strip()):
        return None
    if text[0] in "[{":
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    if text[0] == "{":
        return text
    inner = re.sub(r"(?<=\d)\.(?=[\s\]])", "", text).strip("[]()")  # NumPy prints 2.0 as "2."
    return [item.strip().strip("'\"") for item in inner.split(next((mark for mark in ",;|" if mark in inner), None))]


def read_chunks(path: Path, keys: Collection[str], wanted: Collection[str] | None = None) -> Iterator[Chunk]:
    """A CSV's header is the first line that names one of `keys`. Columns outside `wanted` may be left out."""
    with path.open("rb") as file:
        if file.peek(4).startswith(b"PAR1"):
            yield from _parquet_chunks(path, wanted)
            return
        size = path.stat().st_size
        try:
            if path.suffix.lower() == ".zst":
                yield from _text_chunks(path, _zstandard_lines(path), keys, wanted)
                return
            stream = opener(file) if (opener := _OPENERS.get(path.suffix.lower())) else file
            with io.TextIOWrapper(stream, "utf-8-sig", newline="") as lines:
                for chunk in _text_chunks(path, lines, keys, wanted):
                    chunk.done = file.tell() / size if size else None
                    yield chunk
        except UnicodeDecodeError:
            remedy = "save it as UTF-8, and end a compressed file's name in .gz, .bz2, .xz or .zst"
            raise Failure(f"{path} is not UTF-8 text or Parquet; {remedy}") from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise Failure(f"cannot read {path}: {error}") from None


def _with_heads(paths: Collection[str]) -> set[str]:
    return {folded(name) for path in paths for name in (path, path.partition(".")[0])}


def _among(names: list[str], wanted: Collection[str] | None) -> list[str]:
    """Returns the wanted columns and the one that marks an export, or all columns if none of them matches."""
    heads = _with_heads([*wanted, "linucb_log"] if wanted else ())
    return [name for name in names if folded(name) in heads] or names


def _parquet_chunks(path: Path, wanted: Collection[str] | None) -> Iterator[Chunk]:
    with open_duckdb(f"cannot read {path}", threads=1) as database:
        table = database.read_parquet(pattern := escape(str(path.absolute())))
        total, read = len(table), 0
        kinds = dict(zip(table.columns, map(str, table.types), strict=True))
        names = _among(list(kinds), wanted)
        casts = ["::VARCHAR" if kinds[name].startswith(_AS_TEXT) else "" for name in names]
        selected = ('"' + name.replace('"', '""') + '"' + cast for name, cast in zip(names, casts, strict=True))
        database.execute(f"SELECT {', '.join(selected)} FROM read_parquet(?)", [pattern])
        while rows := database.fetchmany(_ROWS):
            numbers = list(range(read + 1, (read := read + len(rows)) + 1))
            yield Chunk(numbers, dict(zip(names, zip(*rows, strict=True), strict=True)), list(kinds), done=read / total)


def _zstandard_lines(path: Path) -> Iterator[str]:
    whole_lines = "columns = {line: 'VARCHAR'}, delim = chr(1), quote = '', escape = '', auto_detect = false"
    with open_duckdb(f"cannot read {path}", threads=1) as database:
        database.execute(f"FROM read_csv(?, {whole_lines}, compression = 'zstd')", [escape(str(path.absolute()))])
        while rows := database.fetchmany(_ROWS):
            yield from (f"{line or ''}\n" for (line,) in rows)


def _text_chunks(
    path: Path, lines: Iterator[str], keys: Collection[str], wanted: Collection[str] | None
) -> Iterator[Chunk]:
    opening = list(islice(lines, _HEADER_WITHIN))
    first = next((line.strip() for line in opening if line.strip()), "")
    if first.startswith("{"):
        yield from _record_chunks(chain(opening, lines), _json_row)
    elif YAHOO_LINE.match(first):
        yield from _record_chunks(chain(opening, lines), yahoo_row)
    elif first.startswith("["):
        raise Failure(f"{path} is one JSON array; save it as JSON Lines, one object a line")
    elif header := find_header(opening, _with_heads(keys), fewest_columns=2):
        skipped, delimiter = header
        yield from _csv_chunks(path, chain(opening[skipped:], lines), skipped, delimiter, wanted)
    elif first:
        names, begins = " or ".join(map(repr, dict.fromkeys(keys))), quoted(opening[0].strip())
        raise Failure(f"{path} has no column {names}; it begins {begins}. Name the log's columns under [fields]")


def _json_row(line: str) -> dict[str, Any]:
    try:
        row = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"not JSON at character {error.pos + 1}: {error.msg}") from None
    if not isinstance(row, dict):
        raise ValueError(f"the line is {quoted(row)}; expected an object")
    return row


def _runs(items: Iterator[Any], size_of: Callable[[Any], int]) -> Iterator[list[Any]]:
    while block := list(islice(items, _ROWS)):
        yield from (block[part] for part in portions(np.array(list(map(size_of, block))), _CHARACTERS))


def _record_chunks(lines: Iterable[str], parse: Callable[[str], dict[str, Any]]) -> Iterator[Chunk]:
    for run in _runs(enumerate(lines, 1), lambda numbered: len(numbered[1])):
        chunk, rows = Chunk([], {}), []
        for number, line in run:
            try:
                if not line.isspace():
                    rows.append(parse(line))
                    chunk.lines.append(number)
            except ValueError as error:
                chunk.faults.append((number, str(error)))
        names = dict.fromkeys(chain.from_iterable(rows))
        chunk.columns = {name: [row.get(name) for row in rows] for name in names}
        yield chunk


def _cleaned(columns: dict[str, Column]) -> dict[str, Column]:
    """Strips spaces from cells. In an export, it instead removes the apostrophe that escapes an id as text."""
    if "linucb_log" not in columns:
        return {name: list(map(str.strip, cells)) for name, cells in columns.items()}
    guarded = columns.keys() & {"event_id", "arm"}
    return columns | {name: [cell.removeprefix("'") for cell in columns[name]] for name in guarded}


def _csv_chunks(
    path: Path, lines: Iterator[str], skipped: int, delimiter: str, wanted: Collection[str] | None
) -> Iterator[Chunk]:
    csv.field_size_limit(_CHARACTERS)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        names = [name.strip() for name in next(reader)]
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise Failure(f"{path}, line {skipped + 1}: two columns are named {quoted(twice[0])}")
        places = {name: names.index(name) for name in _among(names, wanted)}
        numbered = ((skipped + reader.line_num, cells) for cells in reader if any(cells))
        for run in _runs(numbered, lambda row: len("".join(row[1]))):
            rows = {number: cells for number, cells in run if len(cells) == len(names)}
            ragged = [(number, cells) for number, cells in run if number not in rows and "".join(cells).strip()]
            faults = [(number, f"{len(cells)} cells, where the header has {len(names)}") for number, cells in ragged]
            columns: dict[str, Column] = {name: [cells[at] for cells in rows.values()] for name, at in places.items()}
            yield Chunk(list(rows), _cleaned(columns), names, faults)
    except csv.Error as error:
        raise Failure(f"{path}, line {skipped + reader.line_num}: a quote is out of place ({error})") from None
