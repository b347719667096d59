"""Learns a whole log, as the service would have learned those impressions."""

from collections.abc import Iterable, Sequence

from linucb.bandit.learner import Learner
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.statistics import amounts_of
from linucb.errors import Failure
from linucb.offline.catalogue import CatalogueFile
from linucb.offline.logs.batch import LogBatch
from linucb.settings.rules import Rules


def trained(batches: Iterable[LogBatch], rules: Rules, catalogue: CatalogueFile | None = None) -> Arms:
    """Returns the model. Its arms are those of the settings and of `catalogue`, so that it revives none of the past.

    If neither lists any, they are every arm that the log shows outside a list of candidates.
    """
    table, policy = Arms(rules.features, rules.arm_features.layout), rules.policy
    learner = Learner(table, policy, rules.contexts.outlier_factor)
    listed, catalogue = dict.fromkeys(rules.arms), catalogue or CatalogueFile()
    features: dict[str, Sequence[float]] = {}
    for batch in batches:
        if policy.half_life_seconds and batch.seconds is None:
            raise Failure("policy.half_life_seconds needs each row's time; name its column in fields.time")
        arms = batch.arms.tolist()
        learner.learn(arms, learner.weighted(batch.X, batch.slots), amounts_of(1.0, batch.rewards), batch.seconds)
        features.update(batch.arm_features)
        if not (rules.arms or catalogue.arms):
            listed.update((arm, None) for row, arm in enumerate(arms) if row not in batch.candidates)
    for arm in listed | features:
        table.set_status(arm, Status.ACTIVE if arm in listed else Status.UNLISTED, features.get(arm))
    for entry in catalogue.arms:
        table.put(entry)
    for entry in catalogue.unlisted:
        table.set_status(str(entry.arm), Status.UNLISTED, entry.features)
    learner.fit_if_due()
    return table
