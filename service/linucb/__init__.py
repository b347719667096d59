"""A LinUCB recommendation service on Apache Kafka, its client, and its engine as a library."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from linucb.bandit.api import Bandit, Choices
    from linucb.client import AsyncClient, Client
    from linucb.errors import Refusal
    from linucb.events import Recommendation

__all__ = ["AsyncClient", "Bandit", "Choices", "Client", "Recommendation", "Refusal"]

_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "Recommendation": "events",
    "Bandit": "bandit.api",
    "Choices": "bandit.api",
    "Refusal": "errors",
}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `linucb --help` does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'linucb' has no attribute {name!r}")
    return getattr(import_module(f"linucb.{_HOMES[name]}"), name)
