"""Reads Avro, Protobuf and JSON Schema records as plain JSON, and writes answers in those formats.

This module, `framing` and `wanted` work without the `registry` extra. The others are imported only when it is needed.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from confluent_kafka import Message

from linucb.errors import Failure, Misuse, Refusal
from linucb.registry.framing import framed_values, schema_keys
from linucb.registry.wanted import EVERYTHING, wanted_of
from linucb.settings.service import Settings

if TYPE_CHECKING:
    from linucb.registry.schemas import Schemas


def open_registry(settings: Settings) -> "Schemas":
    """Makes no request. Raises Misuse if the extra is missing, or the client refuses `[schema_registry]`."""
    try:
        from linucb.registry.schemas import Schemas
    except ImportError as error:
        remedy = "install it with: pip install 'linucb-service[registry]'"
        raise Misuse(f"[schema_registry] needs {error.name or 'an extra'}; {remedy}") from None
    return Schemas(settings.schema_registry)


def decode_samples(
    settings: Settings, messages: Sequence[Message], role: str = "contexts"
) -> list[bytes | Refusal | None]:
    """Returns the JSON of each whole record. It blocks, and raises Failure if the registry does not answer."""
    with closing(open_registry(settings)) as schemas:
        values = framed_values(messages)
        for key in filter(None, set(schema_keys(values))):
            schemas.fetch(key)
        texts, refusals = schemas.to_json(values, wanted_of(settings, role)._replace(paths=EVERYTHING))
    return [refusals.get(index, text) for index, text in enumerate(texts)]


def registry_problems(settings: Settings) -> Iterator[str]:
    """Yields what would keep a replica from using the registry. It registers nothing."""
    with closing(open_registry(settings)) as schemas:
        try:
            schemas.client.probe()
        except Failure as error:
            yield f"{error}; look at [schema_registry]"
