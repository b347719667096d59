"""Creates a topic with as many copies, and as many of the wanted settings, as the cluster's policy allows."""

from collections.abc import Collection
from functools import partial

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
    """Returns the keys that had to be left out. Raises KafkaException if it is refused with only the essential ones.

    It asks for three copies even if fewer brokers answer, since Kafka places copies on brokers that are down too.
    """
    create = partial(_create_with, cluster, name, partitions, config, essential, for_real)
    given = cluster.settings.topics.replication_factor
    copies = given or COPIES
    while True:
        try:
            return create(copies)
        except KafkaException as error:
            code = error.args[0].code()
            if given or copies == _BROKERS_DEFAULT:
                raise
            if code == KafkaError.INVALID_REPLICATION_FACTOR and copies > _intended_brokers(cluster):
                copies -= 1
            elif code in _BY_POLICY:  # which may allow no number of copies but the cluster's own
                copies = _BROKERS_DEFAULT
            else:
                raise


def _create_with(
    cluster: Cluster,
    name: str,
    partitions: int,
    wanted: Config,
    essential: Collection[str],
    for_real: bool,
    copies: int,
) -> list[str]:
    def refusal(config: Config, *, for_real: bool = False) -> KafkaError | None:
        return _policys_refusal(cluster, NewTopic(name, partitions, copies, config=config), for_real=for_real)

    if copies != _BROKERS_DEFAULT:
        wanted = wanted | {"min.insync.replicas": "2" if copies >= COPIES else "1"}
    if not refusal(wanted, for_real=for_real):
        return []
    # Vendors word their refusals as they like, so each setting is tried by itself.
    least = {key: wanted[key] for key in essential}
    allowed = {key: wanted[key] for key in wanted if key in least or not refusal(least | {key: wanted[key]})}
    if refusal(allowed, for_real=for_real):  # a cluster may apply its policy only to a real request
        allowed = least
        if error := refusal(least, for_real=for_real):
            raise KafkaException(error)
    return sorted(wanted.keys() - allowed.keys())


def _policys_refusal(cluster: Cluster, new: NewTopic, *, for_real: bool) -> KafkaError | None:
    """Asks for the topic. Raises KafkaException for a refusal of any other kind."""
    cluster.health.beat()
    futures = cluster.admin.create_topics([new], validate_only=not for_real, request_timeout=TIMEOUT_SECONDS)
    try:
        futures[new.topic].result()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        if error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return None
        if error.code() in _BY_POLICY:
            return error
        raise
    if for_real:
        log.info("created a topic", topic=new.topic, partitions=new.num_partitions, replicas=new.replication_factor)
    return None


def _intended_brokers(cluster: Cluster) -> int:
    """At the least. A new cluster whose other brokers have yet to join shows them only in this setting."""
    return max(1, cluster.broker_count, int(cluster.broker_configs.get("offsets.topic.replication.factor", 1)))
