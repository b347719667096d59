"""Keeps the engine that Decide answers with."""

from linucb.bandit.engine import Engine
from linucb.bandit.model.outliers import OutlierLimit
from linucb.bandit.model.prior import Prior
from linucb.core.model.model import Model
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules


class Engines:
    """Caches one engine, and the limit on `outliers` that goes with its table."""

    outliers: OutlierLimit

    def __init__(self, rules: Rules) -> None:
        self._rules, self._paused_policy = rules, rules.policy.greedy
        self._refuse_unknown, self._at_most = rules.unknown_arms == "refuse", rules.ranking.at_most
        self._engine: Engine | None = None

    def of(self, model: Model) -> Engine:
        """Returns the engine for a model. It does not explore while learning is paused, as that would teach nothing."""
        policy = self._policy_for(model)
        if self._engine is None or self._engine.arms is not model.arms or self._engine.policy is not policy:
            self._engine = None  # so that two solutions are never in memory at once
            self._engine = Engine(model.arms, policy, refuse_unknown=self._refuse_unknown, at_most=self._at_most)
            self.outliers = OutlierLimit(model.arms, policy, self._rules.contexts.outlier_factor)
        return self._engine

    def prepared(self, model: Model, prior: Prior) -> Engine:
        """Solves every arm under the model's next prior. Any thread may call it, while the model stands still."""
        copy, policy = model.arms.copy(), self._policy_for(model)
        return Engine.prepared(copy, prior, policy, refuse_unknown=self._refuse_unknown, at_most=self._at_most)

    def adopt(self, prepared: Engine, model: Model) -> None:
        """Answers with a prepared engine from now on. Call it just before the model takes that engine's prior."""
        if prepared.move_to(model.arms):
            if not self._engine or self._engine.arms is not model.arms:
                self.outliers = OutlierLimit(model.arms, prepared.policy, self._rules.contexts.outlier_factor)
            self._engine = prepared

    def _policy_for(self, model: Model) -> Policy:
        return self._paused_policy if model.state.pause else self._rules.policy
