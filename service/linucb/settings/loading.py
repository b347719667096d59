"""Reads the settings from a TOML file and `LINUCB_*` variables, and explains what is wrong with them."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, SettingsConfigDict
from pydantic_settings import SettingsError as SourceError

from linucb.errors import Misuse
from linucb.settings.service import Settings
from linucb.settings.streams import RewardEvent

_PREFIX = "LINUCB_"
_FEATURE_KEYS = ["type", "min", "max", "values", "buckets", "size", "of"]


class _WithEnvironment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__", case_sensitive=False)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return sources["env_settings"], sources["init_settings"]


def load_settings(path: Path | None) -> Settings:
    """Returns the settings, or raises Misuse with every fault by its key. No message repeats a secret."""
    try:
        given = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise Misuse(f"cannot read the settings in {path}: {error}") from None
    return with_variables(given)


def with_variables(given: Mapping[str, Any]) -> Settings:
    """Lays the `LINUCB_*` variables over settings that are given as in the file."""
    faults = list(_misspelt_variables())
    try:
        settings = _WithEnvironment(**given)
    except SourceError as error:
        raise Misuse(f'{error}; write a list in a variable as JSON, such as ["a", "b"]') from None
    except ValidationError as error:
        faults += _faults(error)
    if faults:
        raise Misuse("\n".join(faults))
    return settings


def known_keys(section: type[BaseModel] = Settings, prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from known_keys(type(field.default), f"{prefix}{name}.")


def _misspelt_variables() -> Iterator[str]:
    """Yields an error for each variable that looks like a misspelt setting.

    Others, such as the LINUCB_PORT that Kubernetes sets, are ignored.
    """
    known = [key.upper().replace(".", "__") for key in known_keys()]
    for variable in os.environ:
        key = variable.upper().removeprefix(_PREFIX)
        if key == variable.upper() or key.partition("__")[0] in known or key == "CONFIG":
            continue
        nearest = get_close_matches(key, [*known, "KAFKA__BOOTSTRAP_SERVERS"], 1, 0 if "__" in key else 0.85)
        if nearest:
            yield f"{variable}: unknown setting; did you mean {_PREFIX}{nearest[0]}?"


def _faults(error: ValidationError) -> list[str]:
    by_key: dict[str, list[str]] = {}
    for detail in error.errors():
        # Pydantic names the branches of a union in the path too.
        key = ".".join(str(part) for part in detail["loc"] if not str(part).startswith(("constrained-", "literal[")))
        by_key.setdefault(key or "settings", []).append(_cause(key, detail))
    return [f"{key}: {', or '.join(causes)}" for key, causes in by_key.items()]


def _cause(key: str, detail: ErrorDetails) -> str:
    if detail["type"] != "extra_forbidden":
        cause = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
        is_shown = isinstance(detail["input"], str | int | float) and not key.startswith(("kafka", "schema_registry"))
        return f"{cause} (it is {detail['input']!r})" if is_shown else cause
    leaf, keys = key.rpartition(".")[2], list(known_keys())
    if key.startswith(("features.named.", "arm_features.named.")):
        return f"unknown setting; did you mean {get_close_matches(leaf, _FEATURE_KEYS, 1, 0)[0]}?"
    if key.startswith("rewards.events."):
        return f"unknown setting; did you mean {get_close_matches(leaf, RewardEvent.model_fields, 1, 0)[0]}?"
    misplaced = [known for known in keys if known.rpartition(".")[2] == leaf]
    return f"unknown setting; did you mean {(misplaced or get_close_matches(key, keys, 1, 0))[0]}?"
