"""The topics that the service needs, and the settings that each is created with."""

from dataclasses import dataclass

from linucb.settings.service import Settings

_DAY_MS = 86_400_000


@dataclass(frozen=True)
class Topic:
    role: str
    name: str
    partitions: int
    config: dict[str, str]  # what it is created with
    required: tuple[str, ...] = ()  # the keys of `config` that a guarantee rests on

    @property
    def command(self) -> str:
        """The shell command that creates the topic."""
        options = " ".join(f"--config {key}={value}" for key, value in self.config.items())
        return f"kafka-topics.sh --create --topic {self.name} --partitions {self.partitions} {options}"


def topics_of(settings: Settings) -> list[Topic]:
    def topic(role: str, partitions: int, config: dict[str, object], *required: str) -> Topic:
        safe = {"cleanup.policy": "delete", "unclean.leader.election.enable": "false"}
        return Topic(role, settings.topic(role), partitions, {k: str(v) for k, v in (safe | config).items()}, required)

    public, policy = settings.topics.partitions, "cleanup.policy"
    week = {"retention.ms": max(7 * _DAY_MS, 3 * settings.rewards.window_ms)}
    sized = {"max.message.bytes": 2**20 + 12}
    journal = {
        "message.timestamp.type": "LogAppendTime",
        "retention.ms": round(settings.journal.retention_days * _DAY_MS),
        "retention.bytes": -1,
        "segment.ms": _DAY_MS,
    }
    forever = {"retention.ms": -1, "retention.bytes": -1, "segment.bytes": 2**27}
    compacted = {policy: "compact", "segment.ms": 3_600_000, "segment.bytes": 2**27}
    return [
        topic("contexts", public, {**week}),
        *([topic("rewards", public, {**week})] if settings.topic("rewards") != settings.topic("contexts") else []),
        topic("arms", 1, {policy: "compact"}),
        topic("recommendations", public, {"retention.ms": _DAY_MS}, policy),
        topic("dead-letters", 1, {"retention.ms": 7 * _DAY_MS}, policy),
        topic("journal", settings.journal.partitions, {**journal, **sized}, policy, "message.timestamp.type"),
        topic("updates", 1, {**forever, **sized}, policy, "retention.ms", "retention.bytes"),
        topic("snapshots", 2, {**compacted, **sized}, policy),
    ]


def others_topics(settings: Settings) -> dict[str, str]:
    """Returns the topics that the service uses but never creates, each with the setting that names it."""
    tracked = [
        name for name in map(settings.topic, settings.further_reward_roles) if name != settings.topic("contexts")
    ]
    return dict.fromkeys(settings.topics.replies, "topics.replies") | dict.fromkeys(tracked, "rewards.events")
