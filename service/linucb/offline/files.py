"""Reads the files that people hand to `init` and `arms import`: JSON objects, or the rows of a CSV file."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linucb.errors import Misuse

Located = tuple[str, dict[str, Any]]  # where in the file, and what

_SOMETHING = re.compile(r"\S")


def text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Misuse(f"{path} is not UTF-8 ({error.reason} at byte {error.start}); save it as UTF-8") from None
    except OSError as error:
        raise Misuse(f"cannot read {path}: {error.strerror}") from None


def json_objects(text: str) -> Iterator[Located]:
    """One after another, however they are laid out over lines, or in one list."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _SOMETHING.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise Misuse(f"line {line}: not JSON: {error}") from None
        for nth, item in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"item {nth}" if isinstance(value, list) else f"line {line}"
            if not isinstance(item, dict):
                raise Misuse(f"{place}: expected a JSON object")
            yield place, item


def csv_rows(text: str, key: str) -> Iterator[Located]:
    """The rows below the header, which is the first line with a column called `key`. Names are in lower case."""
    header = re.search(rf'^(?:.*?([,;\t|]))?[ "]*{re.escape(key)}[ "]*(?:([,;\t|])|$)', text, re.I | re.M)
    if not header:
        raise Misuse(f"no line is a header with a column called {key!r}; add one, or name the column with --id-column")
    above = text.count("\n", 0, header.start())
    separator = header[1] or header[2] or ","
    rows = csv.reader(io.StringIO(text[header.start() :]), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        names = [name.strip().lower() for name in next(rows)]
        for row in rows:
            place, cells = f"line {above + rows.line_num}", [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise Misuse(f"{place}: {len(cells)} cells under {len(names)} columns; quote cells with {separator!r}")
            if any(cells) and [cell.lower() for cell in cells] != names:
                yield place, {name: cell for name, cell in zip(names, cells, strict=False) if cell}
    except csv.Error as error:
        raise Misuse(f"line {above + rows.line_num}: not CSV: {error}") from None
