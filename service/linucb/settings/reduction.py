"""A learned map from many columns to a few, as `linucb features fit` writes it. The encoder applies it."""

import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from linucb.limits import MAX_DIMENSION
from linucb.settings.section import Section

VERSION = 1
MAX_WEIGHTS = 90_000  # they travel in the first record of the updates topic, at nine bytes each

Method = Literal["components", "clusters"]
Numbers = tuple[Annotated[float, Field(ge=-1e100, le=1e100)], ...]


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


def contents_of(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path.absolute()}: {error.strerror}") from None
    except ValueError:
        raise ValueError("the file is not JSON; expected one that `linucb features fit` wrote") from None
