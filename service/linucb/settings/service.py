"""The settings of a whole service: the core's rules, and its Kafka cluster, topics, HTTP port and logs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AliasChoices, Field, SecretStr, field_validator, model_validator

from linucb.settings.gateway import Gateway
from linucb.settings.registry import Answers, check_registry
from linucb.settings.rules import Rules, Snapshots
from linucb.settings.section import Section
from linucb.settings.streams import RewardEvent, TopicName

# librdkafka's own names that end in `.file`. It reads these files itself, again for each token.
_FILE_PROPERTIES = {f"sasl.oauthbearer.assertion.{kind}file" for kind in ("", "private.key.", "jwt.template.")}
_ROLES = ("contexts", "rewards", "arms", "recommendations", "dead-letters", "journal", "updates", "snapshots")
_FURTHER_REWARDS = "rewards."  # followed by a topic's name, it is the role of a topic that only reward events name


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
    schema_registry: dict[str, SecretStr] = Field(default_factory=dict)
    """Any property of confluent-kafka's registry client, such as `url`.
    See [Schema registry](../guides/schema-registry.md)."""
    answers: Answers = Answers()
    topics: Topics = Topics()
    snapshots: Snapshots = Snapshots()
    http: Http = Http()
    gateway: Gateway = Gateway()
    log: Log = Log()

    @field_validator("kafka", "schema_registry", mode="before")
    @classmethod
    def _as_properties(cls, given: Any) -> Any:
        return dict(_properties(given)) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _each_topic_has_one_role(self) -> Self:
        """Replies are answers, so the recommendations topic may be among them. Filters let inputs share a topic."""
        roles: dict[str, str] = {}
        for role in (*_ROLES, *self.further_reward_roles):
            name, kind = self.topic(role), kind_of(role)
            if (first := roles.setdefault(name, kind)) == kind:
                continue
            cause = f"{name} is both the {first} and the {kind} topic; give each its own under [topics]"
            if (first, kind) != ("contexts", "rewards"):
                raise ValueError(cause)
            if not (self.contexts.when and self.reward_events(name)):
                raise ValueError(f"{cause}, or tell their records apart with contexts.when and rewards.events")
        for name in self.topics.replies:
            if roles.get(name, "recommendations") != "recommendations":
                raise ValueError(f"{name} is the {roles[name]} topic, so answers cannot go there; see topics.replies")
        return self

    @model_validator(mode="after")
    def _registry_is_usable(self) -> Self:
        check_registry(self.schema_registry, self.answers, self.topics.replies)
        return self

    def topic(self, role: str) -> str:
        """Returns the topic for a role such as "contexts", "dead-letters" or "journal"."""
        if role.startswith(_FURTHER_REWARDS):
            return role.removeprefix(_FURTHER_REWARDS)
        return getattr(self.topics, role.replace("-", "_"), None) or f"{self.name}.{role}"

    def group(self, role: str) -> str:
        return f"{self.name}.{role}"

    @property
    def inputs(self) -> list[str]:
        """The roles of the topics that Decide reads: the contexts first, and then every topic with rewards."""
        return ["contexts", *self.reward_roles]

    @property
    def reward_roles(self) -> list[str]:
        return ["rewards", *self.further_reward_roles]

    @property
    def further_reward_roles(self) -> list[str]:
        """The roles of the reward events' topics, other than the rewards topic. The service never creates those."""
        topics = {event.topic for event in self.rewards.events if event.topic} - {self.topic("rewards")}
        return [_FURTHER_REWARDS + topic for topic in sorted(topics)]

    def reward_events(self, topic: str | None = None) -> list[RewardEvent]:
        own = self.topic("rewards")
        return [event for event in self.rewards.events if (event.topic or own) == (topic or own)]


def kind_of(role: str) -> str:
    """Returns "rewards" for the role of any topic with rewards, and every other role as it is."""
    return role.partition(".")[0]


def _properties(given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields librdkafka's properties from TOML's dotted keys and from variables. `NAME.file` reads a file."""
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
