"""Estimates whether taking some records, and solving the arms that they move, would keep a caller waiting.

An estimate decides only which thread does the work. The model comes out the same either way.
"""

from collections.abc import Sequence

from linucb.bandit.model.arms import Arms
from linucb.core.model.model import Model
from linucb.core.model.updates import ArmLayout, Catalogue, ModelRecord, Replace, Rewind, Starting, Update
from linucb.settings.policy import Policy

# In units of `_work`, of which one core does about 10¹⁰ a second.
_SMALL_MODEL, _LIGHT_RECORDS = 5e8, 2.5e8


def is_large(arms: Arms, policy: Policy, entering: int = 0) -> bool:
    """Returns whether solving all arms, and `entering` more, takes too long to be done between two answers."""
    shared_weights: int = arms.features.shape[1] * arms.layout.width * _shares_weights(policy)
    return _work(len(arms) + entering, arms.layout.width) + shared_weights**3 / 2 > _SMALL_MODEL


def is_heavy(model: Model, policy: Policy, records: Sequence[ModelRecord | None]) -> bool:
    """Returns whether these next records of the model take too long to be applied between two answers."""
    arms, named, time_ms = model.arms, set[str](), model.state.time_ms
    for record in records:
        match record:
            case Replace() | Rewind() | ArmLayout():  # these may bring a table of any size
                return True
            case Update():
                named.update(record.arms)
                time_ms = max(time_ms, record.time_ms)
            case Starting():
                named.update(record.arms)
            case Catalogue():
                named.update(str(arm.arm) for arm in record.arms)
    entering = len(named.difference(arms.index))
    return is_large(arms, policy, entering) and (
        _work(len(named), arms.layout.width) > _LIGHT_RECORDS
        or any(_moves_every_arm(model, policy, record) for record in records)
        or model.may_copy_table(entering, time_ms)
    )


def _moves_every_arm(model: Model, policy: Policy, record: ModelRecord | None) -> bool:
    if not isinstance(record, Update):
        return record is not None
    may_resume = model.state.pause == "guard" and (record.clicks or record.credited)
    is_shared = record.arms and _shares_weights(policy)
    return bool(record.prior or may_resume or is_shared) or record.clock.tick > model.arms.clock.tick


def _shares_weights(policy: Policy) -> bool:
    return policy.model == "hybrid" and policy.l2 != "auto"


def _work(arms: int, width: int) -> int:
    """Adding to an arm, solving it and screening it take passes over its matrix, and products of it."""
    return arms * (width**2 + 100) * (width + 400)
