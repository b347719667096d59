"""Checks that the cap on open events leaves room for a whole window of the present traffic."""

from collections.abc import Iterator
from contextlib import suppress

from confluent_kafka import KafkaException

from linucb.core.journal.records import FORMAT, EventBatch
from linucb.errors import Damaged, Failure, TooNew
from linucb.kafka.cluster import Cluster
from linucb.kafka.journal import extents, read_journal
from linucb.kafka.topics.checks import Problem

_SAMPLED_SECONDS = 30
_MOST_RECORDS = 200
_HEADROOM = 1.25  # events stay open for up to 1.2 windows


def cap_problems(cluster: Cluster) -> Iterator[Problem]:
    settings = cluster.settings
    cap, window_seconds = settings.cap * settings.journal.partitions, settings.rewards.window_seconds
    if (rate := _impressions_a_second(cluster)) * window_seconds > cap:
        cause = (
            f"at {rate:,.0f} impressions a second, the cap of {cap:,} open events cuts the window of "
            f"{window_seconds:,.0f} s to {cap / rate:,.0f} s, and later clicks are lost"
        )
        remedy = f"set journal.max_open_events = {_HEADROOM * rate * window_seconds:.0f}, or shorten the window"
        yield Problem(f"{cause}; {remedy}", is_fatal=False)


def _impressions_a_second(cluster: Cluster) -> float:
    """Extrapolates from the recent records of the journal's busiest partition."""
    with suppress(KafkaException, Failure, Damaged, TooNew):  # other checks report these
        if recent := extents(cluster, cluster.clock.now_ms() - 1000 * _SAMPLED_SECONDS):
            partition, offsets = max(recent.items(), key=lambda each: len(each[1]))
            sample = offsets[-_MOST_RECORDS:]
            records = (FORMAT.decode(each.value) for each in read_journal(cluster, partition, sample))
            impressions = sum(len(each.arms) for each in records if isinstance(each, EventBatch) and each.features)
            return impressions / len(sample) * sum(map(len, recent.values())) / _SAMPLED_SECONDS
    return 0.0
