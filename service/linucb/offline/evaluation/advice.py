"""Words the one step that follows from an evaluation: the policy to use, or the log that a verdict needs."""

import math
from statistics import NormalDist

from linucb.offline.evaluation.doubts import FEWEST_CLICKS, FEWEST_EFFECTIVE_CLICKS, FEWEST_EFFECTIVE_ROWS
from linucb.offline.evaluation.estimators import WEIGHT, WEIGHTED
from linucb.offline.evaluation.run import FIXED_RANKING, LOGGED, UNIFORM, Evaluation

SMALLEST_LIFT = 0.1  # that a longer log is planned for
_POWER = NormalDist().inv_cdf(0.8)
_LEAST_GROWTH = 1.5
_MOST_EPSILON = 0.3  # random answers cost clicks, so more is never advised


def step_to_use(evaluation: Evaluation, policy: int) -> str:
    name, plan = evaluation.names[policy], evaluation.plan
    if policy == LOGGED:
        return "Keep the logged policy."
    if policy == UNIFORM:
        return "Find out why the logged policy earns less than random choice; check its rewards and features first."
    if name == FIXED_RANKING:
        return "Show the fixed ranking."
    chosen = plan.policies[name].model_dump(include={"model", "alpha", "l2"})
    values = {key: f'"{value}"' if isinstance(value, str) else f"{value:g}" for key, value in chosen.items()}
    settings = ", ".join(f"{key} = {value}" for key, value in values.items())
    return f"Under [policy], set {settings}{', and load the model with `linucb model import`' * bool(plan.start)}."


def step_to_log(evaluation: Evaluation, policy: int, z: float) -> str:
    """Says how many rows would show the policy's lift four times in five, and how a larger random share cuts that."""
    facts, tally = evaluation.facts, evaluation.tally
    lift = SMALLEST_LIFT
    if tally.effective(policy, WEIGHTED) >= FEWEST_EFFECTIVE_CLICKS:  # on fewer, the estimate is mostly chance
        lift = max(abs(tally.lift(policy, LOGGED, z).value), lift)
    clicks, rows = max(facts.judged_clicks, 1), max(tally.effective(policy, WEIGHT), 1)
    for_overlap = max(
        ((z + _POWER) * tally.lift_error(policy) / lift) ** 2,
        FEWEST_EFFECTIVE_ROWS / rows,
        FEWEST_EFFECTIVE_CLICKS / (rows * clicks / facts.judged),
    )

    def needed(gain: float) -> str:
        growth = max(for_overlap / gain, FEWEST_CLICKS / clicks, _LEAST_GROWTH / gain)
        return f"{_rounded_up(growth * facts.impressions):,.0f} rows"

    step = f"To show a lift of {lift:.0%} for {evaluation.names[policy]}, log about {needed(1)} like these"
    if facts.epsilon and for_overlap > _LEAST_GROWTH:
        raised = _rounded_up(min(facts.epsilon * for_overlap, _MOST_EPSILON))
        if raised >= _LEAST_GROWTH * facts.epsilon:  # the variance falls in step with the random share
            return f"{step}, or {needed(raised / facts.epsilon)} with policy.epsilon = {raised:g}."
    return f"{step}."


def _rounded_up(number: float) -> float:
    """Rounds up to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return math.ceil(round(number / unit, 6)) * unit
