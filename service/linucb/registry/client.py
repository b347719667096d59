"""Asks the registry, through confluent-kafka's client. Every call blocks, and no error repeats a secret."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from confluent_kafka.schema_registry import RegisteredSchema, Schema, SchemaRegistryClient, SchemaRegistryError
from pydantic import SecretStr

from linucb.errors import Failure, Misuse

# The client would wait for ever, and sleep between attempts while other schemas wait.
_DEFAULTS = {"timeout": 5, "max.retries": 0}
_NUMBERS = (
    "timeout",
    "cache.capacity",
    "cache.latest.ttl.sec",
    "max.retries",
    "retries.wait.ms",
    "retries.max.wait.ms",
)
# The registry's own codes for a missing subject, version and schema. Any other 404 may come from a proxy.
_NOT_FOUND = (40401, 40402, 40403)
_NO_SUCH_PATH, _INCOMPATIBLE, _INVALID = 404, 409, 422
_UNUSED_ID = 2**31 - 1


class Unavailable(Failure):
    """The registry gave no verdict: it is down, or refuses the credentials. Asking again later may succeed."""


class NotFound(Failure):
    """The registry says that it has no such schema."""


class Fetched(NamedTuple):
    """A schema with all that it refers to. It stands in for the client, so a deserializer can never block."""

    schema: Schema
    references: dict[tuple[str, int], RegisteredSchema]

    def get_schema(self, *_: Any) -> Schema:
        return self.schema

    def get_schema_by_guid(self, *_: Any) -> Schema:
        return self.schema

    def get_version(self, subject: str, version: int, *_: Any) -> RegisteredSchema:
        return self.references[subject, version]

    def config(self) -> dict[str, Any]:
        return {}


class Client:
    def __init__(self, properties: Mapping[str, SecretStr]) -> None:
        config = _DEFAULTS | {name: _typed(name, value.get_secret_value()) for name, value in properties.items()}
        try:
            # Protobuf schemas are asked for as descriptors, and a client's cache does not tell the formats apart.
            self._clients = {form: SchemaRegistryClient(config) for form in (None, "serialized")}
        except OSError as error:
            raise Misuse(f"schema_registry: a certificate or key cannot be read ({type(error).__name__})") from None
        except (ValueError, TypeError) as error:
            cause = str(error)
            for value in properties.values():
                cause = cause.replace(secret, "...") if len(secret := value.get_secret_value()) > 3 else cause
            raise Misuse(f"schema_registry: {cause}") from None

    def fetch(self, schema_id: int | str) -> Fetched:
        """Takes an id or a GUID. Raises NotFound or Unavailable."""
        with _asking():
            form = "serialized" if self._schema(schema_id, None).schema_type == "PROTOBUF" else None
            fetched = Fetched(self._schema(schema_id, form), {})
            unresolved: list[Any] = list(fetched.schema.references or ())
            while unresolved:
                reference = unresolved.pop()
                if (place := (reference.subject, reference.version)) not in fetched.references:
                    fetched.references[place] = found = self._clients[form].get_version(*place, True, form)
                    unresolved += found.schema.references or ()
            return fetched

    def register(self, subject: str, schema: Schema) -> int:
        """Returns the schema's id. One that is registered already needs no right to write.

        Raises Unavailable, or Misuse if the registry refuses the schema.
        """
        client = self._clients[None]
        try:
            with _asking():
                return client.lookup_schema(subject, schema).schema_id or 0
        except NotFound:
            with _asking(subject):
                return client.register_schema(subject, schema)

    def probe(self) -> None:
        """Asks for a schema as a replica does, and raises Unavailable unless the registry gives a verdict."""
        try:
            self.fetch(_UNUSED_ID)
        except NotFound:
            return

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _schema(self, schema_id: int | str, form: str | None) -> Schema:
        client = self._clients[form]
        if isinstance(schema_id, int):
            if schema_id > _UNUSED_ID:  # the registry's ids are signed, so it would not take this for one
                raise NotFound
            return client.get_schema(schema_id, None, form)
        try:
            return client.get_schema_by_guid(schema_id, form)
        except SchemaRegistryError as error:
            if error.http_status_code != _NO_SUCH_PATH or error.error_code in _NOT_FOUND:
                raise
        self.probe()  # if this passes, the registry is up and has no GUIDs, so waiting would not help
        raise NotFound


@contextmanager
def _asking(registered_subject: str | None = None) -> Iterator[None]:
    """Sorts the client's errors. Their own words are left out, since they may quote a header or a URL."""
    try:
        yield
    except Failure:
        raise
    except SchemaRegistryError as error:
        status = error.http_status_code
        if registered_subject and status in (_INCOMPATIBLE, _INVALID):
            cause = "it is incompatible with the schemas there" if status == _INCOMPATIBLE else "it does not take it"
            remedy = "choose another answers.format, or another topic"
            refusal = f"the schema registry refuses the answers' schema for subject {registered_subject}"
            raise Misuse(f"{refusal}: {cause} (code {error.error_code}); {remedy}") from None
        if error.error_code in _NOT_FOUND and not registered_subject:
            raise NotFound from None
        hint = ", so it refuses the credentials or their rights" if status in (401, 403) else ""
        raise Unavailable(f"the schema registry answers with HTTP status {status}{hint}") from None
    except Exception as error:  # the HTTP and OAuth libraries behind the client share no base class
        kind = type(error).__name__
        cause = f"{kind}: {error}" if kind == "ConnectError" else kind  # the words of the socket, or of TLS
        raise Unavailable(f"the schema registry does not answer ({cause})") from None


def _typed(name: str, value: str) -> Any:
    """Settings hold every property as text, and the client wants some as numbers."""
    if name not in _NUMBERS:
        return False if (name, value) == ("ssl.ca.location", "false") else value
    try:
        return float(value)
    except ValueError:
        raise Misuse(f"schema_registry.{name} must be a number") from None
