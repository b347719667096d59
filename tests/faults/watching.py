"""What tests of faults wait for and look at."""

import time

from confluent_kafka import ConsumerGroupState

from tests.support.waiting import until


def members(service, group):
    """How many partitions each member of one of the service's groups has; None in mid-rebalance."""
    name = f"{service.name}.{group}"
    found = service.admin.describe_consumer_groups([name])[name].result()
    if found.state in (ConsumerGroupState.STABLE, ConsumerGroupState.EMPTY):
        return sorted(len(member.assignment.topic_partitions) for member in found.members)
    return None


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
