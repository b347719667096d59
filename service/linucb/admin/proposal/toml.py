"""Writes proposed settings as a TOML file, with every other setting commented out under its description."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from linucb.settings.service import Settings

_EXAMPLES = {
    "features.named": """
# Named features replace `dimension`. They are fixed once the service has started under this name.
# [features.named]
# age = { type = "number", min = 13, max = 90 }
# device = { type = "category", values = ["ios", "android", "web"] }
# city = { type = "category", buckets = 16 }""",
    "arm_features.named": """
# A new arm starts from what arms with such features have earned.
# [arm_features.named]
# category = { type = "category", values = ["sport", "science"] }""",
}


def toml_lines(chosen: Mapping[str, Any], section: type[BaseModel] = Settings, path: str = "") -> Iterator[str]:
    """Yields a section as TOML. The descriptions come from the code, so the file cannot fall behind it."""
    tables = []
    for key, field in section.model_fields.items():
        default, value = field.get_default(call_default_factory=True), chosen.get(key)
        comment = textwrap.wrap(field.description or "", 110, initial_indent="# ", subsequent_indent="# ")
        if isinstance(default, BaseModel):
            tables += ["", f"[{path}{key}]", *toml_lines(value or {}, type(default), f"{path}{key}.")]
        elif isinstance(value, dict) and value and key != "when":
            tables += ["", *comment, f"[{path}{key}]", *(_pair(*item) for item in value.items())]
        elif isinstance(value, list) and value:
            for table in value:
                tables += ["", f"[[{path}{key}]]", *(_pair(*item) for item in table.items())]
        elif path + key in _EXAMPLES:
            tables.append(_EXAMPLES[path + key])
        elif value and value != default:
            yield from (*comment, _pair(key, value))
        elif not (key == "dimension" and chosen.get("named")):
            yield from (*comment, f"# {key} =" if default is None else f"# {_pair(key, default)}")
    yield from tables


def _pair(key: str, value: object) -> str:
    name = key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key)
    return f"{name} = {_toml(value)}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair(*item) for item in value.items())} }}" if value else "{}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
