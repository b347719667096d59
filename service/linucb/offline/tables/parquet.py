"""Reads a Parquet file through DuckDB."""

from collections.abc import Collection, Iterator
from glob import escape
from pathlib import Path

from linucb.offline.database import identifier, open_duckdb
from linucb.offline.tables.chunk import ROWS, Chunk, among

# Otherwise a folder named like arm=control would overwrite the file's own column.
_SOURCE = "read_parquet(?, hive_partitioning = false, binary_as_string = true)"


def parquet_chunks(path: Path, wanted: Collection[str]) -> Iterator[Chunk]:
    with open_duckdb(f"cannot read {path}", threads=1) as database:
        pattern, read = [escape(str(path.absolute()))], 0
        kinds = {name: kind for name, kind, *_ in database.execute(f"DESCRIBE FROM {_SOURCE}", pattern).fetchall()}
        (total,) = database.execute(f"SELECT count(*) FROM {_SOURCE}", pattern).fetchone()
        names = among(list(kinds), wanted)
        selected = ", ".join(identifier(name) + _cast(kinds[name]) for name in names)
        database.execute(f"SELECT {selected} FROM {_SOURCE}", pattern)
        while rows := database.fetchmany(ROWS):
            numbers = list(range(read + 1, (read := read + len(rows)) + 1))
            columns = zip(names, zip(*rows, strict=True), strict=True)
            yield Chunk(path, numbers, dict(columns), list(kinds), "row", done=read / total)


def _cast(kind: str) -> str:
    """Returns the cast to a type that JSON has, so that a value is read as it would be in an event."""
    item, lists = kind.removesuffix("[]"), "[]" * kind.endswith("[]")
    if item.startswith(("TIME", "DATE", "UUID")):
        return f"::VARCHAR{lists}"
    if item.startswith("DECIMAL") and item.endswith(")"):
        return f"::{'HUGEINT' if item.endswith(',0)') else 'DOUBLE'}{lists}"
    return ""
