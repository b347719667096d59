"""Opens DuckDB, which reads Parquet, works out a CSV's dialect and sorts exports."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from linucb.errors import Failure

_NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@contextmanager
def open_duckdb(what_failed: str, **config: Any) -> Iterator[Any]:
    """Yields an in-memory database, and raises its errors as a Failure that begins with `what_failed`."""
    import duckdb  # only here, since it is slow to load and JSON does not need it

    try:
        with duckdb.connect(config={**config, **_NO_DOWNLOADS}) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        raise Failure(f"{what_failed}: {str(error).splitlines()[0]}") from None


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
