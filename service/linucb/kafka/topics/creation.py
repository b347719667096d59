"""Creates a topic with as many replicas, and as many of the wanted settings, as the cluster's policy allows."""

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from linucb.kafka.cluster import TIMEOUT_SECONDS, Cluster
from linucb.kafka.topics.specs import Topic
from linucb.telemetry.logs import log

REPLICAS = 3
_BROKERS_DEFAULT = -1
_BY_POLICY = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)


def create_topic(cluster: Cluster, topic: Topic, *, for_real: bool) -> list[str]:
    """Returns the settings that had to be left out. Raises KafkaException if a required one is refused.

    It asks for three replicas even if fewer brokers answer, since Kafka also places them on brokers that are down.
    """
    given = cluster.settings.topics.replication_factor
    replicas = given or REPLICAS
    while True:
        try:
            return _create_with(cluster, topic, replicas, for_real)
        except KafkaException as error:
            code = error.args[0].code()
            if given or replicas == _BROKERS_DEFAULT:
                raise
            if code == KafkaError.INVALID_REPLICATION_FACTOR and replicas > _intended_brokers(cluster):
                replicas -= 1
            elif code in _BY_POLICY:  # the policy may allow only the cluster's default replication factor
                replicas = _BROKERS_DEFAULT
            else:
                raise


def _create_with(cluster: Cluster, topic: Topic, replicas: int, for_real: bool) -> list[str]:
    def refusal(config: dict[str, str], *, for_real: bool = False) -> KafkaError | None:
        return _request(cluster, NewTopic(topic.name, topic.partitions, replicas, config=config), for_real=for_real)

    wanted = topic.config
    if replicas != _BROKERS_DEFAULT:
        wanted = wanted | {"min.insync.replicas": "2" if replicas >= REPLICAS else "1"}
    if not refusal(wanted, for_real=for_real):
        return []
    # Vendors word their refusals as they like, so each setting is tried by itself.
    least = {key: wanted[key] for key in ("cleanup.policy", *topic.required)}
    allowed = {key: wanted[key] for key in wanted if key in least or not refusal(least | {key: wanted[key]})}
    if refusal(allowed, for_real=for_real):  # a cluster may apply its policy only to a real request
        allowed = least
        if error := refusal(least, for_real=for_real):
            raise KafkaException(error)
    return sorted(wanted.keys() - allowed.keys())


def _request(cluster: Cluster, new: NewTopic, *, for_real: bool) -> KafkaError | None:
    """Asks for the topic, and returns the error if a policy refuses it. Any other refusal raises KafkaException."""
    cluster.health.beat()
    futures = cluster.admin.create_topics([new], validate_only=not for_real, request_timeout=TIMEOUT_SECONDS)
    if failure := futures[new.topic].exception():
        error: KafkaError = failure.args[0]
        if error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return None
        if error.code() in _BY_POLICY:
            return error
        raise failure
    if for_real:
        log.info("created a topic", topic=new.topic, partitions=new.num_partitions, replicas=new.replication_factor)
    return None


def _intended_brokers(cluster: Cluster) -> int:
    """Returns a lower bound on the brokers. The offsets topic's replication factor reveals some not yet started."""
    return max(1, cluster.broker_count, int(cluster.broker_configs.get("offsets.topic.replication.factor", 1)))
