"""The settings for a schema registry: its address, and the format in which answers are written."""

from collections.abc import Collection, Mapping
from typing import Literal

from pydantic import SecretStr

from linucb.settings.section import Section


class Answers(Section):
    format: Literal["json", "avro", "protobuf", "json-schema"] = "json"
    """`avro`, `protobuf` or `json-schema` needs a [schema registry](../guides/schema-registry.md#answers)."""
    json_topics: tuple[str, ...] = ()
    """Those of `topics.replies` that get plain JSON whatever the format, as the Python client and the gateway need."""


def check_registry(properties: Mapping[str, SecretStr], answers: Answers, replies: Collection[str]) -> None:
    """Raises ValueError if the settings do not fit together. No message repeats a URL, which may hold a password."""
    if properties:
        urls = properties.get("url", SecretStr("")).get_secret_value().split(",")
        if not all(url.strip().startswith(("http://", "https://")) for url in urls):
            raise ValueError("schema_registry.url must be set, and start with http:// or https://")
    elif answers.format != "json":
        raise ValueError(f"answers.format is {answers.format}, which needs a url under [schema_registry]")
    for topic in answers.json_topics:
        if topic not in replies:
            raise ValueError(f"answers.json_topics has {topic}, which is not in topics.replies")
