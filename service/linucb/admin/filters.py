"""Tries `contexts.when` and the reward events on the latest records, since a wrong one skips them without a word."""

from collections.abc import Iterator

import msgspec
from confluent_kafka import KafkaException

from linucb.admin.sampling import sample_topic
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.codec.protocol import Values
from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.topics.checks import Problem
from linucb.settings.service import Settings
from linucb.settings.streams import RewardEvent

_RECORDS = 5000


def filter_problems(cluster: Cluster) -> Iterator[Problem]:
    """Yields only warnings, since an event may be too rare for the sample."""
    settings = cluster.settings
    contexts = settings.topic("contexts") if settings.contexts.when else ""
    topics = [event.topic or settings.topic("rewards") for event in settings.rewards.events]
    try:
        existing = filter(cluster.has, sorted(filter(None, {contexts, *topics})))
        sampled = {topic: sample_topic(cluster, topic, _RECORDS) for topic in existing}
    except (KafkaException, Failure) as error:
        yield Problem(f"the latest records cannot be read: {error}", is_fatal=False)
        return
    for name, (_, unreadable) in sampled.items():
        if unreadable:
            cause = f"{len(unreadable):,} of the latest records of {name} cannot be read"
            yield Problem(f"{cause}, such as: {unreadable[0].message}", is_fatal=False)
    samples = {topic: list(map(msgspec.json.encode, sample.events)) for topic, sample in sampled.items()}
    if (values := samples.get(contexts)) and not JsonCodec(settings).contexts_among(values):
        yield Problem(f"contexts.when skips all of the latest {len(values):,} records of {contexts}", is_fatal=False)
    for nth, (event, topic) in enumerate(zip(settings.rewards.events, topics, strict=True)):
        if (values := samples.get(topic)) and (fault := _fault(settings, event, values)):
            where = f"of the latest {len(values):,} records of {topic}"
            yield Problem(f"{where}, rewards.events.{nth} {fault}", is_fatal=False)


def _fault(settings: Settings, event: RewardEvent, values: Values) -> str | None:
    alone = settings.model_copy(update={"rewards": settings.rewards.model_copy(update={"events": (event,)})})
    rewards = JsonCodec(alone).decode_rewards(values, event.topic)
    if rewards.refusals:
        return f"refuses {len(rewards.refusals):,}, such as: {next(iter(rewards.refusals.values())).message}"
    return None if len(rewards.inputs) else f"finds no reward; look at its when, and at its event_id ({event.event_id})"
