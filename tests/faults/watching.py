"""What tests of faults wait for and look at."""

import time

from confluent_kafka import ConsumerGroupState

from linucb.core.journal.records import offset_of
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import group_of, unread
from linucb.kafka.restore import restore
from linucb.kafka.retry import retry
from linucb.settings.loading import load_settings
from tests.support.waiting import until


def members(service, group):
    """How many partitions each member of one of the service's groups has; None in mid-rebalance."""
    name = f"{service.name}.{group}"
    found = service.admin.describe_consumer_groups([name])[name].result()
    if found.state in (ConsumerGroupState.STABLE, ConsumerGroupState.EMPTY):
        return sorted(len(member.assignment.topic_partitions) for member in found.members)
    return None


def taking_input(service):
    """Returns once every input partition has a committed offset, so that a restart skips nothing as old."""
    cluster = Cluster(load_settings(service.config()))

    def has_begun(role):
        partitions = cluster.partitions(topic := cluster.topic(role))
        return len(cluster.committed(group_of(role), topic, partitions)) == len(partitions)

    until(lambda: retry(cluster, lambda: all(map(has_begun, cluster.settings.inputs))))


def is_committed(cluster, role):
    """Whether the service has committed all that an input holds."""
    return not unread(cluster, role, cluster.ends(cluster.topic(role)))


def at_rest(service):
    """Returns once the inputs are committed, and then the model has passed all of the journal."""
    cluster = Cluster(load_settings(service.config()))
    until(lambda: all(is_committed(cluster, role) for role in cluster.settings.inputs), 120)
    journal_id, ends = cluster.topic_id(cluster.topic("journal")), cluster.ends(cluster.topic("journal"))

    def has_passed(state):
        is_this_journal = state.topic_ids.get("journal", journal_id) == journal_id
        return is_this_journal and all(offset_of(at) >= ends[each] for each, at in enumerate(state.positions))

    until(lambda: has_passed(restore(cluster).state), 120)


def throughout(seconds, condition):
    """Fails as soon as `condition()` is false. For what must not happen however long one waits."""
    deadline = time.monotonic() + seconds

    def has_held():
        assert condition()
        return time.monotonic() > deadline

    until(has_held, seconds + 60)


def learned(service, impressions, clicks=0):
    """The model's arms, once it has exactly these totals."""

    def has_them(arms):
        return [sum(arm[key] for arm in arms.values()) for key in ("impressions", "clicks")] == [impressions, clicks]

    return service.model_when(has_them)["arms"]
