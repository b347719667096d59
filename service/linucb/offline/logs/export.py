"""Writes impressions to a log file, in order of time. They wait on disk, where DuckDB sorts them."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import duckdb
import msgspec

from linucb.core.history.impression_log import Impression
from linucb.errors import Failure, Misuse
from linucb.settings.layout import Layout

VERSION = 1

_COLUMNS = {
    "event_id": "VARCHAR",
    "time_ms": "BIGINT",
    "arm": "VARCHAR",
    "position": "INTEGER",
    "reward": "DOUBLE",
    "probability": "DOUBLE",
    "random": "BOOLEAN",
    "model_version": "BIGINT",
    "candidates": "VARCHAR[]",
    "exclude": "VARCHAR[]",
    "candidate_features": "DOUBLE[][]",
    "features": "DOUBLE[]",
}
_CSV = "FORMAT csv, HEADER, FORCE_QUOTE (event_id, arm)"
_OPTIONS = {
    ".parquet": "FORMAT parquet, COMPRESSION zstd",
    ".jsonl": "FORMAT json",
    ".jsonl.gz": "FORMAT json, COMPRESSION gzip",
    ".csv": _CSV,
    ".csv.gz": f"{_CSV}, COMPRESSION gzip",
}
_GROUP_BYTES = 2**25  # a Parquet row group is built in memory


def write_log(path: Path, layout: Layout, batches: Iterable[list[Impression]]) -> int:
    """Returns how many rows it wrote. A failure leaves whatever was at `path` as it was."""
    options, encode, count = _options_for(path), msgspec.json.Encoder().encode_lines, 0
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".linucb-") as folder:
        unsorted, draft = Path(folder, "unsorted"), Path(folder, "draft")
        with unsorted.open("wb") as lines:
            for impressions in batches:
                lines.write(encode(impressions))
                count += len(impressions)
        if "parquet" in options:
            options += f", ROW_GROUP_SIZE {max(_GROUP_BYTES * count // (unsorted.stat().st_size or 1), 2048)}"
        columns = _selection(layout, for_spreadsheets=options.startswith(_CSV))
        _copy_sorted(unsorted, draft, columns, options)
        draft.replace(path)
    return count


def _options_for(path: Path) -> str:
    if not path.parent.is_dir():
        raise Misuse(f"cannot write {path}: there is no folder {path.parent}")
    for ending, options in _OPTIONS.items():
        if path.name.lower().endswith(ending):
            return options
    raise Misuse(f"cannot tell a format from the name {path.name}; end it in one of {', '.join(_OPTIONS)}")


def _selection(layout: Layout, *, for_spreadsheets: bool) -> str:
    names = {"features": "encoded_features"} if layout.named or layout.reduction else {}
    columns = [
        f'{_cell(name, kind) if for_spreadsheets else f"rows.{name}"} AS "{names.get(name, name)}"'
        for name, kind in _COLUMNS.items()
    ]
    return ", ".join([*columns, f"'{layout.fingerprint}' AS linucb_layout", f"{VERSION} AS linucb_log"])


def _cell(name: str, kind: str) -> str:
    """An apostrophe keeps text from being run as a formula. One that was there is doubled, so none is lost."""
    if kind == "VARCHAR":
        return rf"regexp_replace(rows.{name}, '^([-=+@''\s])', '''\1')"
    return f"to_json(rows.{name})" if kind.endswith("[]") else f"rows.{name}"


def _copy_sorted(source: Path, target: Path, columns: str, options: str) -> None:
    limits = {"memory_limit": "1GB", "threads": "2", "temp_directory": str(source.with_name("spill"))}
    rows = f"read_json($source, format = 'newline_delimited', columns = {_COLUMNS}, hive_partitioning = false) AS rows"
    query = f"SELECT {columns} FROM {rows} ORDER BY rows.time_ms, rows.event_id, rows.position"
    try:
        with duckdb.connect(config={**limits}) as database:
            database.execute("SET enable_progress_bar = false")
            database.execute(f"COPY ({query}) TO $target ({options})", {"source": str(source), "target": str(target)})
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise Failure(f"cannot write the log: {str(error).splitlines()[0]}") from None
