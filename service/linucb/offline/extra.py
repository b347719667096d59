"""Loads the optional libraries of the `offline` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from linucb.errors import Failure


@contextmanager
def offline_extra() -> Iterator[None]:
    """Wraps an import, and says how to install the extra if the library is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Failure(f"this needs {error.name}; install it with: pip install 'linucb-service[offline]'") from None


@contextmanager
def open_duckdb(what_failed: str, **config: Any) -> Iterator[Any]:
    """Yields an in-memory database, and raises its errors as a Failure that begins with `what_failed`."""
    with offline_extra():
        import duckdb
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, **config}) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        raise Failure(f"{what_failed}: {str(error).splitlines()[0]}") from None
