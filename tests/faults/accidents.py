"""What goes wrong with the topics and the traffic. These accidents come on top of the faults of processes."""

import time
from collections import Counter
from contextlib import contextmanager, suppress

import orjson
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, ResourceType

from linucb.core.journal.records import FORMAT, Mark
from linucb.errors import Failure
from linucb.kafka.topics.specs import topics_of
from tests.faults.watching import at_rest, is_committed
from tests.support.waiting import until

BURST_CONTEXTS, BURST_DEADLINE_MS, FLOOD_REWARDS = 10_000, 50, 100_000
_REFUSAL_SECONDS, _STALE_SECONDS, _PATIENCE_SECONDS = 3, 3 * 86_400, 300
_DELETED = ["contexts", "rewards", "recommendations", "dead-letters", "snapshots", "arms", "journal"]

# Each is the name of a method of Accidents, and its argument.
ACCIDENTS = {
    **{("refuse_writes", role): 1 for role in ["journal", "updates", "snapshots", "recommendations"]},
    **{(kind, role): 1 for kind in ["delete", "make_anew"] for role in _DELETED},
    ("overload", "contexts"): 2,
    ("flood", "unmatched"): 1,
    ("flood", "stale"): 1,
}


class Accidents:
    """Inflicts one accident at a time. Before a topic is deleted, all that it holds is taken in, so the audit is exact.

    `lost_journals` has the records of each journal topic that was deleted. `floods` has the start and the end of each
    flood of rewards.
    """

    def __init__(self, service, faults, caller):
        self.counts, self.lost_journals, self.floods = Counter(), [], []
        self._service, self._faults, self._caller = service, faults, caller

    def inflict(self, kind, argument):
        getattr(self, kind)(argument)
        self.counts[f"{kind.replace('_', ' ')}: {argument}"] += 1

    def refuse_writes(self, role):
        key = "max.message.bytes"
        self._configure(role, key, "1")
        time.sleep(_REFUSAL_SECONDS)
        self._configure(role, key, self._topic(role).config.get(key, str(2**20 + 12)))

    def delete(self, role):
        """The service has to create the topic again."""
        with self._losing(role):
            self._delete(role)

    def make_anew(self, role):
        with self._losing(role):
            self._delete(role)
            topic, copies = self._topic(role), min(self._service.cluster.broker_count, 3)
            config = topic.config | {"min.insync.replicas": str(min(copies, 2))}
            new = NewTopic(topic.name, topic.partitions, copies, config=config)
            _insist(lambda: self._service.admin.create_topics([new]), unless=KafkaError.TOPIC_ALREADY_EXISTS)

    def overload(self, _):
        self._caller.burst(BURST_CONTEXTS, BURST_DEADLINE_MS)

    def flood(self, kind):
        """Sends more rewards than the cap allows, none of them for any context."""
        started, topic = time.time(), self._service.topic("rewards")
        stamp_ms = round((started - _STALE_SECONDS * (kind == "stale")) * 1000)
        producer = Producer({**self._service.client, "queue.buffering.max.messages": FLOOD_REWARDS, "linger.ms": 50})
        for number in range(FLOOD_REWARDS):
            producer.produce(topic, orjson.dumps({"event_id": f"{stamp_ms}-{number}", "reward": 1}), timestamp=stamp_ms)
        assert producer.flush(_PATIENCE_SECONDS) == 0
        self.floods.append((started, time.time()))

    def _losing(self, role):
        """A context in which the topic may be deleted, and which ends once the topic is in use again."""
        return getattr(self, f"_losing_{role.replace('-', '_')}")()

    @contextmanager
    def _losing_contexts(self):
        with self._caller.holding("contexts"):
            _await(self._caller.is_answered)
            yield
            self._await_topic("contexts")

    @contextmanager
    def _losing_rewards(self):
        with self._caller.holding("rewards"):
            _await(lambda: is_committed(self._service.cluster, "rewards"))
            yield
            self._await_topic("rewards")

    @contextmanager
    def _losing_recommendations(self):
        """Contexts come again while the topic is still missing."""
        with self._caller.holding("contexts"):
            _await(self._caller.is_answered)
            yield
        self._await_topic("recommendations")
        self._caller.read_anew()

    @contextmanager
    def _losing_dead_letters(self):
        yield
        self._caller.send_junk()
        self._await_topic("dead-letters")

    @contextmanager
    def _losing_arms(self):
        """An arm that is sent to the new topic must reach the catalogue."""
        yield
        self._await_topic("arms")
        arm = f"added-{self.counts.total()}"
        self._write("arms", orjson.dumps({"arm": arm}), key=arm)
        _await(lambda: time.sleep(0.5) or arm in self._service.model()["arms"])

    @contextmanager
    def _losing_snapshots(self):
        """Only the running replicas have the model then, so none is killed until there is a snapshot again."""
        with self._faults.suspended():
            yield
            self._await_topic("snapshots")
            _await(lambda: time.sleep(0.5) or self._service.snapshots())

    @contextmanager
    def _losing_journal(self):
        """The open events go with the journal, so their clicks are sent first.

        A mark that a replica sends just then is retried into the new journal. That is rare, so one is always sent.
        """
        with self._faults.suspended(), self._caller.holding("contexts"):
            _await(self._caller.is_answered)
            self._caller.send_clicks_now()
            _await(self._caller.is_done)
            _await(lambda: at_rest(self._service) is None)
            self.lost_journals.append(self._service.read("journal"))
            old_end = _await(lambda: self._service.cluster.ends(self._service.topic("journal")))[0]
            yield
        self._await_topic("journal")
        self._write("journal", FORMAT.encode(Mark(old_end)), partition=0)

    def _write(self, role, value, **options):
        """With a new producer, since an older one may know only the deleted topic."""
        producer = Producer(self._service.client)
        producer.produce(self._service.topic(role), value, **options)
        assert producer.flush(_PATIENCE_SECONDS) == 0

    def _topic(self, role):
        return next(topic for topic in topics_of(self._service.cluster.settings) if topic.role == role)

    def _configure(self, role, key, value):
        entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, self._service.topic(role), incremental_configs=[entry])
        _insist(lambda: self._service.admin.incremental_alter_configs([resource]))

    def _delete(self, role):
        cluster, topic = self._service.cluster, self._service.topic(role)
        old = _await(lambda: cluster.topic_id(topic))
        _insist(lambda: self._service.admin.delete_topics([topic]), unless=KafkaError.UNKNOWN_TOPIC_OR_PART)
        _await(lambda: not cluster.has(topic) or cluster.topic_id(topic) != old)
        time.sleep(1)  # a leader takes writes for a moment after the topic has left the metadata

    def _await_topic(self, role):
        _await(lambda: self._service.cluster.ends(self._service.topic(role)))


def _await(condition):
    """`until`, where an error of Kafka's counts as false, since a broker may be restarting."""

    def attempt():
        with suppress(KafkaException, Failure):
            return condition()

    return until(attempt, _PATIENCE_SECONDS)


def _insist(request, unless=None):
    """Repeats an admin request about one topic until it succeeds, or fails with the error code `unless`."""

    def succeeds():
        (future,) = request().values()
        return not (error := future.exception()) or error.args[0].code() == unless

    _await(succeeds)
