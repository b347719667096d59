"""Keeps the engine that Decide answers with, and prepares the next one."""

from linucb.bandit.engine import Engine
from linucb.bandit.model.outliers import OutlierLimit
from linucb.core.model.load import is_large
from linucb.core.model.model import Model
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules


class Engines:
    """Caches one engine, and the limit on `outliers` that goes with its table."""

    outliers: OutlierLimit

    def __init__(self, rules: Rules) -> None:
        self._rules, self._paused_policy = rules, rules.policy.greedy
        self._engine: Engine | None = None

    def of(self, model: Model) -> Engine:
        """Returns the engine for a model. It does not explore while learning is paused, as that would teach nothing."""
        engine = self._engine
        if engine is None or engine.arms is not model.arms or engine.policy is not self._policy_for(model):
            engine = self._engine = None  # so that two solutions are never in memory at once
            self.adopt(engine := self._new(model))
        return engine

    def keep_up_with(self, model: Model) -> None:
        """Solves what has changed in a large model at once, since it could add up to a long wait for one answer."""
        if is_large(model.arms, self._rules.policy):
            self.of(model).prepare()

    def prepared(self, model: Model) -> Engine:
        """Returns an engine for `adopt`. Any thread may call it, while that model and the engine's own stand still."""
        last = self._engine
        # Only a large model's engine is kept up, so that answering never changes it.
        is_at_rest = last and is_large(last.arms, self._rules.policy)
        if last and is_at_rest and last.arms.lineage is model.arms.lineage and last.policy is self._policy_for(model):
            engine = last.copy_for(model.arms)
        else:
            engine = self._new(model)
        engine.prepare()
        return engine

    def adopt(self, engine: Engine) -> None:
        self._engine = engine
        self.outliers = OutlierLimit(engine.arms, engine.policy, self._rules.contexts.outlier_factor)

    def _new(self, model: Model) -> Engine:
        rules, policy = self._rules, self._policy_for(model)
        return Engine(model.arms, policy, refuse_unknown=rules.unknown_arms == "refuse", at_most=rules.ranking.at_most)

    def _policy_for(self, model: Model) -> Policy:
        return self._paused_policy if model.state.pause else self._rules.policy
