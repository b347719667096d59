"""librdkafka properties: the defaults that users may change, and those that a guarantee rests on."""

from difflib import get_close_matches

from confluent_kafka import KafkaException

from linucb.errors import Misuse
from linucb.kafka.tokens import PROVIDER
from linucb.settings.service import Settings

Properties = dict[str, object]

ANY_PARTITION = -1

COMMON: Properties = {
    "bootstrap.servers": "localhost:9092",
    "client.id": "linucb",
    "socket.nagle.disable": True,
    "retry.backoff.ms": 20,
    "reconnect.backoff.max.ms": 1000,
    "topic.metadata.refresh.interval.ms": 10_000,  # how soon added partitions are seen
    "log_level": 3,  # its warnings are mostly about properties that are meant for another kind of client
}
OAUTHBEARER: Properties = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
CONSUMER: Properties = {
    "group.protocol": "classic",  # librdkafka means to change its default, and takeovers are faster with this one
    "fetch.queue.backoff.ms": 2,
    "fetch.error.backoff.ms": 100,
    "queued.max.messages.kbytes": 16_384,
}
# A consumer's `pace` is one of these four sets of fetch properties.
PROMPT: Properties = {"fetch.wait.max.ms": 100}  # short, since a new partition waits for the current fetch to end
TO_THE_END: Properties = {"fetch.wait.max.ms": 5}  # the end shows only when a fetch comes back empty
SELDOM_ASSIGNED: Properties = {"fetch.wait.max.ms": 500}  # empty fetches are most of what an idle replica does
# Large batches, for less overhead. The bound is on compressed bytes, and wide named features can unpack a hundredfold.
GATHERING: Properties = {"fetch.min.bytes": 2**19, "fetch.max.bytes": 2**20, "fetch.wait.max.ms": 200}

CLASSIC_GROUP: Properties = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
}
# Tried in turn where the broker refuses the default above, unless the user has set a session timeout.
LONGER_SESSION_TIMEOUTS_MS = (15_000, 45_000, 120_000, 300_000)
PRODUCER: Properties = {"linger.ms": 0}
# For the journal and the updates. Named features are mostly zeros, and every slot of a ranking repeats them.
COMPRESSING: Properties = PRODUCER | {"compression.type": "lz4"}

# A write is retried, in order and without duplicates, until the broker has it or refuses it for good.
FIXED_PRODUCER: Properties = {"acks": "all", "enable.idempotence": True, "message.timeout.ms": 0}
FIXED_CONSUMER: Properties = {"enable.auto.offset.store": False, "isolation.level": "read_committed"}

_FIXED = {name: str(value).lower() for name, value in (FIXED_PRODUCER | FIXED_CONSUMER).items()}
_RESERVED = {
    *("group.id", "auto.offset.reset", "enable.auto.commit", "auto.commit.enable", "auto.commit.interval.ms"),
    *("enable.partition.eof", "partition.assignment.strategy", "allow.auto.create.topics"),
    *("transactional.id", "request.required.acks", "delivery.timeout.ms", "retries", "message.send.max.retries"),
    *("delivery.report.only.error", "message.max.bytes"),
}
_OFTEN_USED = [
    *("security.protocol", "sasl.mechanism", "sasl.username", "sasl.password", "compression.type", "client.rack"),
    *("ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.key.password", PROVIDER),
    *COMMON,
    *CONSUMER,
    *GATHERING,
    *CLASSIC_GROUP,
    *PRODUCER,
]


def given_properties(settings: Settings) -> Properties:
    """Returns the user's properties. Raises Misuse for one that would break a guarantee."""
    given = {name: secret.get_secret_value() for name, secret in settings.kafka.items()}
    for name, value in given.items():
        plain = name.removeprefix("topic.")
        if plain in _RESERVED or value.lower() != _FIXED.get(plain, value.lower()):
            raise Misuse(f"kafka.{name}: the service's guarantees rest on its own value for this; remove it")
    return dict(given)


def misuse_from(error: KafkaException, given: Properties) -> Misuse:
    """Explains why librdkafka would not start a client, with the nearest known name for an unknown property."""
    cause = str(error.args[0].str())
    for name in given:
        if cause == f'No such configuration property: "{name}"':
            return Misuse(
                f"kafka.{name}: unknown property; did you mean {get_close_matches(name, _OFTEN_USED, 1, 0)[0]}?"
            )
    return Misuse(f"kafka: {cause}")
