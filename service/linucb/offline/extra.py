"""The libraries that only offline work needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from linucb.errors import Failure


@contextmanager
def offline_extra() -> Iterator[None]:
    """Around an import from the `offline` extra: says how to install what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Failure(f"this needs {error.name}; install it with: pip install 'linucb-service[offline]'") from None
