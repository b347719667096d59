"""Creates a topic with as many copies, and as many of the wanted settings, as the cluster's policy allows."""

from collections.abc import Callable, Collection

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.telemetry.logs import log

COPIES = 3
_BROKERS_DEFAULT = -1
_BY_POLICY = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)

Config = dict[str, str]


def create_topic(
    cluster: Cluster, name: str, partitions: int, config: Config, essential: Collection[str], *, for_real: bool
) -> list[str]:
    """Returns the keys that had to be left out. Raises KafkaException if it is refused with only the essential ones."""

    def refusal(copies: int, config: Config, *, for_real: bool = False) -> KafkaError | None:
        cluster.pulse.beat()
        new = NewTopic(name, partitions, copies, config=config)
        future = cluster.admin.create_topics([new], validate_only=not for_real, request_timeout=TIMEOUT_SECONDS)[name]
        if not (failure := future.exception()):
            if for_real:
                log.info("created a topic", topic=name, partitions=partitions, replicas=copies)
            return None
        error: KafkaError = failure.args[0]
        if error.code() in (*_BY_POLICY, KafkaError.INVALID_REPLICATION_FACTOR):
            return error
        if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise failure
        return None

    least = {key: config[key] for key in config if key in essential}
    copies = _copies(cluster, config, least, refusal)
    allowed = wanted = _with_quorum(config, copies)
    if refusal(copies, wanted, for_real=for_real):
        # Vendors word their refusals as they like, so each setting is tried by itself.
        allowed = {
            key: wanted[key] for key in wanted if key in least or not refusal(copies, least | {key: wanted[key]})
        }
        if refusal(copies, allowed, for_real=for_real):  # a cluster may apply its policy only to a real request
            allowed = least
            if error := refusal(copies, least, for_real=for_real):
                raise KafkaException(error)
    return sorted(wanted.keys() - allowed.keys())


def _with_quorum(config: Config, copies: int) -> Config:
    return config if copies == _BROKERS_DEFAULT else config | {"min.insync.replicas": "2" if copies >= COPIES else "1"}


def _copies(
    cluster: Cluster, config: Config, least: Config, refusal: Callable[[int, Config], KafkaError | None]
) -> int:
    """Asks for three even if fewer brokers answer, since Kafka places copies on brokers that are down too."""
    if given := cluster.settings.topics.replication_factor:
        return given
    copies = COPIES
    while error := refusal(copies, least):
        if error.code() != KafkaError.INVALID_REPLICATION_FACTOR:
            is_allowed = not refusal(copies, _with_quorum(config, copies))  # a policy may also demand a setting
            return copies if is_allowed or refusal(_BROKERS_DEFAULT, least) else _BROKERS_DEFAULT
        if copies <= _intended_brokers(cluster):
            break
        copies -= 1
    return copies


def _intended_brokers(cluster: Cluster) -> int:
    """At the least. A new cluster whose other brokers have yet to join shows them only in this setting."""
    return max(cluster.broker_count, int(cluster.broker_configs.get("offsets.topic.replication.factor", 1)))
