"""A learned map from many columns to a few, as `linucb features fit` writes it.

Both methods come down to one matrix product. Membership of a cluster with centre c is proportional to
exp(−|ψ − c|²), where ψ is linear in x; |ψ|² is the same for all clusters and cancels, which leaves a softmax.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from linucb.bandit.arrays import Floats
from linucb.limits import MAX_DIMENSION, MAX_MAGNITUDE
from linucb.settings.policy import Section

VERSION = 1
MAX_WEIGHTS = 90_000  # they travel in the first record of the updates topic, at nine bytes each

Method = Literal["components", "clusters"]
Numbers = tuple[Annotated[float, Field(ge=-1e100, le=1e100)], ...]


@dataclass(frozen=True, eq=False)  # pydantic compares cached values too, which bare arrays do not allow
class _Arrays:
    weights: Floats
    offsets: Floats


class Reduction(Section):
    linucb_reduction: int
    method: Method
    fitted_on: dict[str, Any]
    weights: tuple[Numbers, ...] = Field(min_length=1, repr=False)  # a row for each column that goes in
    offsets: Numbers = Field(min_length=1, max_length=MAX_DIMENSION - 1, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _is_readable(cls, given: Any) -> Any:
        version = given.get("linucb_reduction") if isinstance(given, dict) else getattr(given, "linucb_reduction", None)
        if not isinstance(version, int):
            raise ValueError("expected the name of a file that `linucb features fit` wrote")
        if version > VERSION:
            raise ValueError(f"it has format {version}, and this release reads up to {VERSION}; upgrade linucb-service")
        return given

    @model_validator(mode="after")
    def _lines_up(self) -> Self:
        if {len(row) for row in self.weights} != {len(self.offsets)}:
            raise ValueError("each row of weights must be as long as offsets")
        if len(self.weights) * len(self.offsets) > MAX_WEIGHTS:
            raise ValueError(f"it has more than {MAX_WEIGHTS:,} weights; fit a smaller dimension")
        return self

    @cached_property
    def columns(self) -> list[str]:
        word = self.method.removesuffix("s")
        return ["(intercept)", *(f"{word} {nth}" for nth in range(1, len(self.offsets) + 1))]

    def apply(self, X: Floats) -> Floats:
        Z = X @ self._arrays.weights + self._arrays.offsets
        if self.method == "clusters":
            Z = np.exp(Z - Z.max(axis=1, keepdims=True))
            Z /= Z.sum(axis=1, keepdims=True)
        reduced = np.ones((len(X), len(self.columns)))
        Z.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=reduced[:, 1:])
        return reduced

    @cached_property
    def _arrays(self) -> _Arrays:
        return _Arrays(np.array(self.weights), np.array(self.offsets))


def contents_of(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path.absolute()}: {error.strerror}") from None
    except ValueError:
        raise ValueError("the file is not JSON; expected one that `linucb features fit` wrote") from None
