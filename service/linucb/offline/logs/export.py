"""Writes impressions to a log file in order of time. They are spooled to disk, where DuckDB sorts them."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import msgspec

from linucb.core.history.impression_log import Impression
from linucb.errors import Misuse
from linucb.offline.database import identifier, open_duckdb
from linucb.offline.logs.encoded import EXPORT_VERSION, column_names
from linucb.offline.output import check_output
from linucb.settings.layout import Layout

_COLUMNS = {
    "event_id": "VARCHAR",
    "time_ms": "BIGINT",
    "arm": "VARCHAR",
    "position": "INTEGER",
    "reward": "DOUBLE",
    "probability": "DOUBLE",
    "random": "BOOLEAN",
    "model_version": "BIGINT",
    "group": "VARCHAR",
    "eligible": "INTEGER",
    "where": "JSON",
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
_LIMITS = {"memory_limit": "1GB", "threads": 2}
_GROUP_BYTES = 2**25  # a Parquet row group is built in memory


def write_log(path: Path, layout: Layout, batches: Iterable[list[Impression]]) -> int:
    """Returns how many rows it wrote. A failure leaves whatever was at `path` as it was."""
    check_output(path)
    options = next((each for ending, each in _OPTIONS.items() if path.name.lower().endswith(ending)), None)
    if not options:
        raise Misuse(f"cannot tell a format from the name {path.name}; end it in one of {', '.join(_OPTIONS)}")
    with (
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".linucb-") as folder,
        open_duckdb("cannot write the log", **_LIMITS, temp_directory=f"{folder}/spill") as database,
    ):
        unsorted, draft = Path(folder, "unsorted"), Path(folder, "draft")
        encode, count = msgspec.json.Encoder().encode_lines, 0
        with unsorted.open("wb") as lines:
            for impressions in batches:
                lines.write(encode(impressions))
                count += len(impressions)
        if "parquet" in options:
            options += f", ROW_GROUP_SIZE {max(_GROUP_BYTES * count // (unsorted.stat().st_size or 1), 2048)}"
        columns = _selection(layout, for_spreadsheets=options.startswith(_CSV))
        rows = f"read_json($source, format = 'newline_delimited', columns = {_COLUMNS}, hive_partitioning = false)"
        query = f"SELECT {columns} FROM {rows} AS rows ORDER BY rows.time_ms, rows.event_id, rows.position"
        database.execute(f"COPY ({query}) TO $target ({options})", {"source": str(unsorted), "target": str(draft)})
        draft.replace(path)
    return count


def _selection(layout: Layout, *, for_spreadsheets: bool) -> str:
    values = {name: f"rows.{identifier(name)}" for name in _COLUMNS if name != "features"}
    if for_spreadsheets:
        values = {name: _cell(value, _COLUMNS[name]) for name, value in values.items()}
    values |= {name: f"rows.features[{nth}]" for nth, name in enumerate(column_names(layout), 1)}
    values |= {"linucb_layout": f"'{layout.fingerprint}'", "linucb_log": str(EXPORT_VERSION)}
    return ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())


def _cell(value: str, kind: str) -> str:
    """Returns the SQL for a CSV cell. Text that starts like a formula, or with an apostrophe, gains an apostrophe."""
    if kind == "VARCHAR":
        return rf"regexp_replace({value}, '^([-=+@''\s])', '''\1')"
    return f"to_json({value})" if kind.endswith("[]") else value
