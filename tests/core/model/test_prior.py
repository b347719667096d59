"""The prior and the retired arms' sums through updates, snapshots, imports, rollbacks and rebuilds."""

import msgspec
import numpy as np
import pytest

from linucb.bandit.model.prior_fit import fit_prior, is_fit_due
from linucb.bandit.model.statistics import IMPRESSIONS
from linucb.core.history.period import Period
from linucb.core.model.updates import FORMAT, prior_update
from tests.core.history.test_rebuild import rebuild, roll_back
from tests.support.memory import Loop

NUMBER = {"type": "number", "min": 0, "max": 1}


def learned(features=None, reader=lambda draw: draw.random(6).tolist()):
    loop, draw = Loop(arms=["a", "b", "c"], policy={"alpha": "auto"}, features=features or {}), np.random.default_rng(0)
    for arm in "abc":
        for answer in loop.contexts([loop.context(reader(draw), candidates=[arm]) for _ in range(20)])[:5]:
            loop.reward(answer)
    loop.learn()
    return loop


def fitted(loop):
    return prior_update(fit_prior(loop.model.arms, loop.rules.policy), loop.model.version)


def retire(loop, arm):
    loop.edit({"arm": arm, "status": "retired"})


def retired_sums(loop):
    return loop.model.arms.retired_sums.table(0, 0)[0]


def test_a_prior_is_an_update_of_the_first_format_that_teaches_nothing_and_a_snapshot_holds_it():
    loop = learned()
    retire(loop, "c")
    update, positions = fitted(loop), loop.model.state.positions.copy()
    assert FORMAT.encode(update).startswith(b"LU\1")
    assert not loop.submit(update)
    assert loop.model.state.positions == positions
    score = loop.ask()["score"]
    loop.restart()
    assert loop.model.arms.prior.to_bytes() == update.prior
    assert loop.ask()["score"] == score
    assert retired_sums(loop).totals[:, IMPRESSIONS].tolist() == [20]


def test_a_damaged_prior_and_one_fitted_before_an_import_are_skipped():
    loop = learned()
    update, snapshot = fitted(loop), loop.snapshot()
    loop.submit(msgspec.structs.replace(update, prior=update.prior[:-1]))
    assert loop.model.arms.prior is None
    loop.replace(snapshot)
    loop.submit(update)
    assert loop.model.arms.prior is None
    loop.submit(fitted(loop))
    assert loop.model.arms.prior


def test_an_import_to_other_features_keeps_the_retired_sums_by_name_and_needs_a_fit():
    old = learned({"named": {"x": NUMBER, "y": NUMBER}}, lambda draw: {"x": draw.random(), "y": draw.random()})
    retire(old, "c")
    old.submit(fitted(old))
    new = Loop(policy={"alpha": "auto"}, features={"named": {"w": NUMBER, "v": NUMBER, "x": NUMBER}})
    new.replace(old.snapshot())
    then, now = (
        dict(zip(each.rules.features.columns, retired_sums(each).c[0].tolist(), strict=True)) for each in (old, new)
    )
    assert now == {"(intercept)": 5, "w": 0, "v": 0, "x": then["x"]}
    assert new.model.arms.prior is None
    assert is_fit_due(new.model.arms, new.rules.policy)


def test_a_rollback_brings_back_its_prior_and_what_arms_retired_since_had_shown_by_then():
    loop = learned()
    loop.submit(update := fitted(loop))
    earlier = loop.restored()
    loop.train("c")
    retire(loop, "c")
    loop.submit(fitted(loop))
    roll_back(loop, earlier)
    assert loop.model.arms.prior.to_bytes() == update.prior
    assert retired_sums(loop).totals[:, IMPRESSIONS].tolist() == [20]


@pytest.mark.parametrize(("excludes", "impressions"), [(False, 21), (True, 20)])
def test_a_rebuild_relearns_the_retired_arms_without_the_excluded_period(excludes, impressions):
    loop = learned()
    base = loop.restored()
    loop.wait(10)
    loop.train("c")
    retire(loop, "c")
    rebuild(loop, base, *[Period(loop.now_ms, loop.now_ms + 1)] * excludes)
    assert retired_sums(loop).totals[:, IMPRESSIONS].tolist() == [impressions]
    assert loop.arms()["c"]["impressions"] == 0
