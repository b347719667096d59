"""Loads the optional libraries of the `offline` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from linucb.errors import Failure


@contextmanager
def offline_extra() -> Iterator[None]:
    """Wraps an import, and says how to install the extra if the library is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Failure(f"this needs {error.name}; install it with: pip install 'linucb-service[offline]'") from None
