"""Reads a table as chunks of columns, in the file's order and with line numbers. Its content tells its format."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from linucb.errors import Failure, quoted
from linucb.offline.tables.chunk import Chunk
from linucb.offline.tables.delimited import delimited_chunks, dialect_of
from linucb.offline.tables.dsjson import DSJSON_KEY, dsjson_row
from linucb.offline.tables.parquet import parquet_chunks
from linucb.offline.tables.parts import partition_of, parts_of
from linucb.offline.tables.records import document_chunks, json_record, line_chunks
from linucb.offline.tables.yahoo import YAHOO_LINE, yahoo_row

_HEADER_WITHIN = 50
_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNREAD = {
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard; unpack it with `zstd -d`",
    b"PK\x03\x04": "is a workbook or a ZIP archive; save the sheet as CSV in UTF-8, or unpack the archive",
    b"\xd0\xcf\x11\xe0": "is a workbook; save the sheet as CSV in UTF-8",
    b"Obj\x01": "is an Avro file; convert it to Parquet or JSON Lines",
    b"ARROW1": "is an Arrow file; save it as Parquet",
}
_VOWPAL_WABBIT_LINE = re.compile(r"(shared|\d+:[-\d.]+:[\d.]+) *\|")


class NoHeader(Failure):
    """No line near the top of a text file names one of the columns that were asked for."""


def read_chunks(
    path: Path, keys: Collection[str] = (), wanted: Collection[str] = (), *, pads: bool = False
) -> Iterator[Chunk]:
    """Reads a file, a folder or a glob. Raises Failure if it cannot, and leaves bad lines in each chunk's faults.

    A CSV's header is the first line that names one of `keys`, and with `pads` its rows may end early. If `wanted`
    names any paths, other columns may be left out.
    """
    parts, lines_before = parts_of(path), 0
    for nth, part in enumerate(parts):
        last_line, partition = 0, partition_of(part) if part != path else {}
        for chunk in _file_chunks(part, keys, wanted, pads):
            added = {name: value for name, value in partition.items() if chunk.name_of(name) is None}
            chunk.columns |= {name: [value] * len(chunk.lines) for name, value in added.items()}
            chunk.names = [*chunk.names, *added]
            chunk.lines_before, last_line = lines_before, chunk.lines[-1] if chunk.lines else last_line
            chunk.done = None if chunk.done is None else (nth + chunk.done) / len(parts)
            yield chunk
        lines_before += last_line


def _file_chunks(path: Path, keys: Collection[str], wanted: Collection[str], pads: bool) -> Iterator[Chunk]:
    try:
        with path.open("rb") as file:
            start, size = file.peek(8), path.stat().st_size
            if start.startswith(b"PAR1"):
                yield from parquet_chunks(path, wanted)
                return
            if cause := next((cause for mark, cause in _UNREAD.items() if start.startswith(mark)), None):
                raise Failure(f"{path} {cause}")
            stream = next((opener(file) for mark, opener in _OPENERS.items() if start.startswith(mark)), file)
            is_wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            with io.TextIOWrapper(stream, "utf-16" if is_wide else "utf-8-sig", "surrogateescape", "") as lines:
                for chunk in _text_chunks(path, lines, keys, wanted, pads):
                    chunk.done = file.tell() / size if size and file.seekable() else None
                    yield chunk
    except UnicodeDecodeError:
        raise Failure(f"{path} starts as UTF-16, but is damaged; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise Failure(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _text_chunks(
    path: Path, rest: Iterator[str], keys: Collection[str], wanted: Collection[str], pads: bool
) -> Iterator[Chunk]:
    opening = list(islice(rest, _HEADER_WITHIN))
    lines, filled = chain(opening, rest), [line.rstrip() for line in opening if line.strip()]
    if not filled:
        return iter(())
    if "\0" in (first := filled[0].lstrip()):
        raise Failure(f"{path} is neither Parquet nor text in UTF-8; save it as UTF-8")
    if first.startswith("{") and _has_a_record_a_line(filled):
        return line_chunks(path, lines, dsjson_row if any(map(DSJSON_KEY.search, filled)) else json_record, wanted)
    if first.startswith(("{", "[")):
        return document_chunks(path, lines, wanted)
    if YAHOO_LINE.match(first):
        return line_chunks(path, lines, yahoo_row, wanted)
    if _VOWPAL_WABBIT_LINE.match(first):
        raise Failure(f"{path} is in Vowpal Wabbit's text format, which is not read; log DSJSON, or convert it to CSV")
    if not (dialect := dialect_of(path, opening, keys)):
        raise NoHeader(f"{path} has no column {' or '.join(map(repr, dict.fromkeys(keys)))}; it begins {quoted(first)}")
    return delimited_chunks(path, islice(lines, dialect.lines_above, None), dialect, wanted, pads=pads)


def _has_a_record_a_line(lines: list[str]) -> bool:
    """Tells JSON Lines, even with some damaged ones, from objects that are spread over several lines."""
    return 2 * sum(line.lstrip().startswith("{") and line.endswith("}") for line in lines) > len(lines)
