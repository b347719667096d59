"""A LinUCB recommendation service on Apache Kafka, and its engine as a library."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from linucb.bandit.library import Bandit, Choices
    from linucb.bandit.refusal import Refusal

__all__ = ["Bandit", "Choices", "Refusal"]

_HOMES = {"Bandit": "bandit.library", "Choices": "bandit.library", "Refusal": "bandit.refusal"}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `linucb --help` does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'linucb' has no attribute {name!r}")
    return getattr(import_module(f"linucb.{_HOMES[name]}"), name)
