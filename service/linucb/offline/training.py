"""Learns a whole log, as the service would have learned those impressions."""

from collections.abc import Iterable, Sequence

from linucb.bandit.arms import Arms, Status
from linucb.bandit.arrays import Floats
from linucb.bandit.forgetting import DECAY_PER_TICK
from linucb.bandit.sums import DECAYING, amounts_of
from linucb.failures import Failure
from linucb.loop.rules import Rules
from linucb.offline.logs import Batch


def trained(batches: Iterable[Batch], rules: Rules) -> Arms:
    """The catalogue is the settings' `arms`, so that importing the result revives no arm of the past.

    Without those, it is every arm that the log shows outside a list of candidates.
    """
    table, policy = Arms(rules.features), rules.policy
    listed = dict.fromkeys(rules.arms)
    features: dict[str, Sequence[float]] = {}
    for batch in batches:
        X, amounts, arms = batch.X, amounts_of(1.0, batch.rewards), batch.arms.tolist()
        if batch.slots is not None:
            X = X * policy.weights_of(batch.slots)[:, None]
        if policy.half_life_seconds:
            amounts[:, DECAYING] *= _weights(table, batch, policy.half_life_seconds)[:, None]
        table.learn(arms, X, amounts)
        features.update(batch.arm_features)
        if not rules.arms:
            listed.update((arm, None) for row, arm in enumerate(arms) if row not in batch.candidates)
    for arm in listed | features:
        table.describe(arm, Status.ACTIVE if arm in listed else Status.UNLISTED, features.get(arm))
    return table


def _weights(table: Arms, batch: Batch, half_life_seconds: float) -> Floats:
    """Moves the clock to the latest time so far, and returns what each row weighs by then."""
    if batch.seconds is None:
        raise Failure("policy.half_life_seconds needs each row's time; name its column in fields.time")
    table.advance(table.clock.at(float(batch.seconds.max()), half_life_seconds))
    return DECAY_PER_TICK ** table.clock.ticks_since(batch.seconds, half_life_seconds)
