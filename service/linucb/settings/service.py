"""Settings: a TOML file, overridden by `LINUCB_*` variables. All of it is validated here, once."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as SourceError

from linucb.core.model.snapshots import Snapshots
from linucb.errors import Misuse
from linucb.settings.policy import Section
from linucb.settings.rules import Rules

_PREFIX = "LINUCB_"
_FEATURE_KEYS = ["type", "min", "max", "values", "buckets", "of"]
# librdkafka's own names that end in `.file`. It reads these files itself, again for each token.
_FILE_PROPERTIES = {f"sasl.oauthbearer.assertion.{kind}file" for kind in ("", "private.key.", "jwt.template.")}
_ROLES = ("contexts", "rewards", "arms", "recommendations", "dead-letters", "journal", "updates", "snapshots")

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,220}$")]


class Topics(Section):
    contexts: TopicName | None = None
    """`NAME.contexts` unless set."""
    rewards: TopicName | None = None
    """`NAME.rewards` unless set."""
    arms: TopicName | None = None
    """`NAME.arms` unless set."""
    recommendations: TopicName | None = None
    """`NAME.recommendations` unless set."""
    dead_letters: TopicName | None = Field(None, validation_alias=AliasChoices("dead_letters", "dead-letters"))
    """`NAME.dead-letters` unless set."""
    replies: tuple[TopicName, ...] = ()
    """The topics that a context's `kafka_replyTopic` header may name."""
    partitions: int = Field(12, ge=1)
    """Of the contexts, rewards and recommendations topics, where the service creates them."""
    replication_factor: int | None = Field(None, ge=1)
    """Of the topics that the service creates. Unless set, 3, or the number of brokers if that is less."""


class Http(Section):
    host: str = "127.0.0.1"
    """Where `/metrics`, `/livez` and `/readyz` are served."""
    port: int = Field(8080, ge=0, le=65_535)
    """0 takes any free port."""


class Log(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""


class Settings(Rules):
    name: TopicName = "linucb"
    """Prefixes every topic and consumer group, so that several bandits share a cluster."""
    kafka: dict[str, SecretStr] = Field(default_factory=dict)
    """Any librdkafka property. `bootstrap.servers` is `localhost:9092` unless set.
    `sasl.oauthbearer.provider` takes tokens from `aws` or `gcp`; see [Kafka](kafka.md)."""
    topics: Topics = Topics()
    snapshots: Snapshots = Snapshots()
    http: Http = Http()
    log: Log = Log()

    @field_validator("kafka", mode="before")
    @classmethod
    def _as_properties(cls, given: Any) -> Any:
        return dict(_properties(given)) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _each_topic_has_one_role(self) -> Self:
        """Replies are answers, so the recommendations topic may be among them."""
        roles: dict[str, str] = {}
        for role in _ROLES:
            if (first := roles.setdefault(name := self.topic(role), role)) != role:
                raise ValueError(f"{name} is both the {first} and the {role} topic; give each its own under [topics]")
        for name in self.topics.replies:
            if roles.get(name, "recommendations") != "recommendations":
                raise ValueError(f"{name} is the {roles[name]} topic, so answers cannot go there; see topics.replies")
        return self

    def topic(self, role: str) -> str:
        """The topic for a role such as "contexts", "dead-letters" or "journal"."""
        return getattr(self.topics, role.replace("-", "_"), None) or f"{self.name}.{role}"

    def group(self, role: str) -> str:
        return f"{self.name}.{role}"


class _WithEnvironment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__", case_sensitive=False)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(path: Path | None) -> Settings:
    """Raises Misuse, with every fault by its key. No message repeats a value of `[kafka]`."""
    try:
        given = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise Misuse(f"cannot read the settings in {path}: {error}") from None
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


def _properties(given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """librdkafka's names and texts, from TOML's dotted keys and from variables. `NAME.file` reads a file."""
    for key, value in given.items():
        name = prefix + (key if key == "log_level" else key.replace("_", "."))  # its one name with an underscore
        if isinstance(value, Mapping):
            yield from _properties(value, f"{name}.")
        elif name.endswith(".file") and name not in _FILE_PROPERTIES:
            try:
                yield name.removesuffix(".file"), Path(value).read_text("utf-8").rstrip("\r\n")
            except (OSError, TypeError, ValueError) as error:
                raise ValueError(f"the file that {name} names cannot be read ({type(error).__name__})") from None
        elif isinstance(value, list):
            yield name, ",".join(map(str, value))
        else:
            yield name, str(value).lower() if isinstance(value, bool | int | float) else value


def _misspelt_variables() -> Iterator[str]:
    """Other programs use the prefix too (Kubernetes sets LINUCB_PORT), so only a near miss is a fault."""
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
        is_shown = isinstance(detail["input"], str | int | float) and not key.startswith("kafka")
        return f"{cause} (it is {detail['input']!r})" if is_shown else cause
    leaf, keys = key.rpartition(".")[2], list(known_keys())
    if key.startswith("features.named."):
        return f"unknown setting; did you mean {get_close_matches(leaf, _FEATURE_KEYS, 1, 0)[0]}?"
    misplaced = [known for known in keys if known.rpartition(".")[2] == leaf]
    return f"unknown setting; did you mean {(misplaced or get_close_matches(key, keys, 1, 0))[0]}?"
