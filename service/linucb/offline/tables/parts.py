"""Finds the files of a table that a warehouse wrote in parts: a folder, or a pattern such as logs/*.parquet."""

import glob
import re
from pathlib import Path
from urllib.parse import unquote

from linucb.errors import Failure, Misuse

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parts_of(path: Path) -> list[Path]:
    """Returns the files in the order of their names, with part-2 before part-10. A single file is its only part."""
    if path.exists() and not path.is_dir():
        return [path]
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = {file for match in matches for file in _files_in(match)}
    if not files:
        raise Misuse(f"{path} holds no files" if path.exists() else f"{path} does not exist")
    parquet = {file for file in files if file.suffix.lower() == ".parquet"}
    return sorted(parquet or files, key=_natural_order)


def partition_of(part: Path) -> dict[str, str | None]:
    """Returns the columns that a part's folders name, as in day=2025-01-31/arm=a/part-0.parquet."""
    pairs = [folder.split("=", 1) for folder in part.parent.parts if "=" in folder]
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def _files_in(path: Path) -> list[Path]:
    """Leaves out what writers keep beside the data, such as _SUCCESS and .crc files."""
    if not path.is_dir():
        return [] if path.name.startswith(("_", ".")) else [path]
    if (path / "_delta_log").exists() or any(path.glob("metadata/*.metadata.json")):
        raise Failure(f"{path} is a Delta or Iceberg table, whose files include deleted rows; export it as Parquet")
    return [file for inner in path.iterdir() if not inner.name.startswith(("_", ".")) for file in _files_in(inner)]


def _natural_order(path: Path) -> list[str]:
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", str(path))]
