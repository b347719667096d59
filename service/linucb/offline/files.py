"""Reads the text that people hand to commands: JSON objects, CSV files and times. It needs no optional library."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from linucb.errors import Misuse

Located = tuple[str, dict[str, Any]]  # a place in a file, such as "line 3", and the fields there

_SOMETHING = re.compile(r"\S")


def text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Misuse(f"{path} is not UTF-8 ({error.reason} at byte {error.start}); save it as UTF-8") from None
    except OSError as error:
        raise Misuse(f"cannot read {path}: {error.strerror}") from None


def check_output(output: Path, log: Path | None = None) -> None:
    """Refuses a path that cannot or must not be written. Call it before the work, which may take minutes."""
    if not output.parent.is_dir():
        raise Misuse(f"cannot write {output}: the folder {output.parent} does not exist")
    if log and log.exists() and output.exists() and output.samefile(log):
        raise Misuse(f"{output} names the log itself; choose another file")


def unix_seconds(text: str) -> float:
    """Reads an ISO 8601 time, which is in UTC unless it names a zone. Raises ValueError."""
    moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def folded(name: str) -> str:
    """Returns the form in which column names are compared, so that "Item ID" matches item_id."""
    return re.sub(r"[ -]", "_", name.strip().casefold())


def find_header(lines: Iterable[str], keys: Collection[str], fewest_columns: int) -> tuple[int, str] | None:
    """Returns the index and the delimiter of the first line of a CSV that has a column named in `keys`."""
    names = set(map(folded, keys))
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = [folded(cell.strip().strip('"')) for cell in line.split(delimiter)]
            if len(cells) >= fewest_columns and not names.isdisjoint(cells):
                return index, delimiter
    return None


def json_objects(text: str) -> Iterator[Located]:
    """Yields the objects of a JSON list, or of JSON values that follow each other in any layout."""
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
    """Yields the rows below the first line that has a column `key`, by lower-case name and without empty cells."""
    lines = io.StringIO(text).readlines()
    if not (header := find_header(lines, [key], fewest_columns=1)):
        raise Misuse(f"no line is a header with a column called {key!r}; add one, or name the column with --id-column")
    above, separator = header
    rows = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True, strict=True)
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
