"""Reads text in which each row names its own columns: JSON, and the line formats of other bandits' logs."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from linucb.errors import Failure, quoted
from linucb.offline.tables.chunk import Chunk, among, runs

Record = dict[str, Any]

_LARGEST_DOCUMENT = 2**26
_SOMETHING = re.compile(r"\S")


def json_record(line: str) -> Record:
    """Raises ValueError."""
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"not JSON at character {error.pos + 1}: {error.msg}") from None
    if not isinstance(record, dict):
        raise ValueError(f"the line is {quoted(record)}; expected a JSON object")
    return record


def line_chunks(
    path: Path, lines: Iterable[str], parse: Callable[[str], Record | None], wanted: Collection[str]
) -> Iterator[Chunk]:
    """`parse` raises ValueError for a bad line, and returns None for one that is rightly no row."""
    for run in runs(enumerate(lines, 1), lambda numbered: len(numbered[1])):
        chunk, records = Chunk(path, [], {}, is_json=True), []
        for number, line in run:
            try:
                if not line.isspace() and (record := parse(line)) is not None:
                    records.append(record)
                    chunk.lines.append(number)
            except ValueError as error:
                chunk.faults[number] = str(error)
        yield _filled(chunk, records, wanted)


def document_chunks(path: Path, lines: Iterable[str], wanted: Collection[str]) -> Iterator[Chunk]:
    """Reads a JSON list of objects, or objects that follow each other in any layout. The whole text is in memory."""
    parts, size = [], 0
    for line in lines:
        parts.append(line)
        if (size := size + len(line)) > _LARGEST_DOCUMENT:
            raise Failure(f"{path} is JSON of over {_LARGEST_DOCUMENT >> 20} MiB; save it with one object a line")
    found = list(_values(path, "".join(parts)))
    is_list = any(isinstance(value, list) for _, value in found)
    if is_list:
        found = list(enumerate(chain.from_iterable(v if isinstance(v, list) else [v] for _, v in found), 1))
    for run in runs(iter(found), lambda _: 1):
        records = [(number, value) for number, value in run if isinstance(value, dict)]
        faults = {number: "expected a JSON object" for number, value in run if not isinstance(value, dict)}
        numbers = [number for number, _ in records]
        chunk = Chunk(path, numbers, {}, unit="item" if is_list else "line", is_json=True, faults=faults)
        yield _filled(chunk, [record for _, record in records], wanted)


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Yields each JSON value of the text, with the line on which it starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _SOMETHING.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
            json.dumps(value, ensure_ascii=False).encode()  # half a surrogate pair can be read, but never written
        except (ValueError, RecursionError) as error:
            raise Failure(f"{path}, line {line}: not JSON: {error}") from None
        yield line, value


def _filled(chunk: Chunk, records: list[Record], wanted: Collection[str]) -> Chunk:
    chunk.names = list(dict.fromkeys(chain.from_iterable(records)))
    chunk.columns = {name: [record.get(name) for record in records] for name in among(chunk.names, wanted)}
    return chunk
