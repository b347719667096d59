"""Checks the path of a file that a command is to write."""

from pathlib import Path

from linucb.errors import Misuse


def check_output(output: Path, log: Path | None = None) -> None:
    """Refuses a path that cannot or must not be written. Call it before the work, which may take minutes."""
    if not output.parent.is_dir():
        raise Misuse(f"cannot write {output}: the folder {output.parent} does not exist")
    if log and log.exists() and output.exists() and output.samefile(log):
        raise Misuse(f"{output} names the log itself; choose another file")
