"""Loads or creates the model at a replica's start, and refuses settings that contradict it."""

from functools import partial

from msgspec.structs import replace

from linucb.bandit.model.arms import Status
from linucb.core.model.model import Model, genesis_for
from linucb.core.model.updates import FORMAT, MAX_UPDATE_BYTES, ArmLayout, Genesis, Starting
from linucb.errors import Misuse
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.restore import NoModel, restore
from linucb.kafka.retry import retry
from linucb.settings.service import Settings
from linucb.telemetry.logs import log

_LOGGED = 20


def load_or_create(cluster: Cluster) -> Model:
    """Returns the current model, after creating a blank one at the bandit's first start. The topics must exist."""
    try:
        model = restore(cluster)
    except NoModel:
        ids = {role: retry(cluster, partial(cluster.topic_id, cluster.topic(role))) for role in ("journal", "arms")}
        genesis = replace(_genesis(cluster.settings), topic_ids={role: each for role, each in ids.items() if each})
        producer = ReliableProducer(cluster)
        producer.send(cluster.topic("updates"), FORMAT.encode(genesis), partition=0)
        producer.flush()
        model = restore(cluster)
    check_agreement(cluster.settings, model)
    return model


def load_or_blank(cluster: Cluster) -> Model:
    """Returns what `load_or_create` would, but writes nothing and needs no topics."""
    try:
        model = restore(cluster)
    except NoModel:
        model = Model.begin(_genesis(cluster.settings))
        model.describe_arms(cluster.settings.arm_features.layout)
    check_agreement(cluster.settings, model)
    return model


def _genesis(settings: Settings) -> Genesis:
    return replace(genesis_for(settings.features, settings.journal.partitions), arms_topic=settings.topic("arms"))


def check_agreement(settings: Settings, model: Model) -> None:
    fixed, partitions = model.arms.layout, len(model.state.positions)
    if settings.features.declared() != fixed.declared():
        raise Misuse(
            f"features: the model of {settings.name!r} was started with {fixed}, and the layout cannot change. "
            "Choose a new `name`; `linucb model export` and `import` carry over what was learned."
        )
    if settings.journal.partitions != partitions:
        raise Misuse(f"journal.partitions: {settings.name!r} was started with {partitions}, and that cannot change")
    if model.state.arms_topic not in ("", settings.topic("arms")):
        raise Misuse(
            f"topics.arms: {settings.name!r} was started with {model.state.arms_topic}, and keeps its place in that "
            "topic. Choose a new `name`; `linucb model export` and `import` carry over what was learned."
        )


def arms_removed_by(settings: Settings, model: Model) -> list[str]:
    """Returns the arms that would leave the catalogue if a replica started with these settings."""
    if "arms" not in settings.model_fields_set:
        return []
    return sorted(set(model.arms.ids[model.arms.status == Status.STARTING].tolist()) - set(settings.arms))


def starting_record(settings: Settings, model: Model) -> Starting | None:
    """Returns the record that makes `arms` the starting catalogue, or None if none is needed. Raises Misuse."""
    if "arms" not in settings.model_fields_set:
        return None
    status, limit = model.arms.status_of(settings.arms).tolist(), model.state.arm_limit
    record = Starting([arm for arm, each in zip(settings.arms, status, strict=True) if each != Status.RETIRED])
    if len(record.arms) > limit:
        raise Misuse(f"arms: {len(record.arms):,} are too many; with these features the limit is {limit:,}")
    if len(FORMAT.encode(record)) > MAX_UPDATE_BYTES:
        raise Misuse("arms: the list is too long for one record; send it with `linucb arms import`")
    return None if model.starts_with(record.arms) else record


def arm_layout_record(settings: Settings, model: Model) -> ArmLayout | None:
    """Returns the record that puts `arm_features.named` in force, or None if they are."""
    layouts = settings.arm_features.layout, model.arms.arm_layout
    wanted, current = (each.declared() if each else None for each in layouts)
    return None if wanted == current else ArmLayout(wanted)


def declare_arms(settings: Settings, changelog: Changelog) -> None:
    """Gives the model this replica's named arm features and starting catalogue."""
    if described := arm_layout_record(settings, changelog.model):
        log.info("the arms' named features change", features=list(settings.arm_features.named))
        changelog.append_and_wait(described)
    if record := starting_record(settings, changelog.model):
        if removed := arms_removed_by(settings, changelog.model):
            log.warning("arms leave the catalogue, as `arms` lacks them", count=len(removed), arms=removed[:_LOGGED])
        changelog.append_and_wait(record)
