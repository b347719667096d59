"""Heavy records: which they are, and that taking them aside gives the same model and the same answers."""

import dataclasses
import itertools

import numpy as np
import pytest
from msgspec.structs import replace

from linucb.bandit.engine import Engine
from linucb.bandit.model import ridge
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.forgetting import Clock
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.core.decide.engines import Engines
from linucb.core.model import updates
from linucb.core.model.load import is_heavy
from linucb.events import Arm
from tests.support.memory import Loop

WIDTH, IDS = 96, [str(arm) for arm in range(110)]


def teaching(loop, ids, **fields):
    X = np.random.default_rng(len(ids)).random((len(ids), WIDTH))
    rows = {"row_arms": np.arange(len(ids), dtype="<i4"), "row_features": X, "row_amounts": amounts_of(1.0, X[:, 0])}
    fields |= {name: array.tobytes() for name, array in rows.items()}
    return replace(updates.bookmark_update({}), epoch=loop.model.state.epoch, arms=ids, **fields)


def taught(ids=IDS, **settings):
    loop = Loop(arms=ids, features={"dimension": WIDTH}, **settings)
    loop.submit(teaching(loop, ids))
    loop.snapshots["before"] = ModelFile.from_bytes(loop.snapshot())
    loop.submit(teaching(loop, ids[:3]))
    return loop


def scores(engine):
    X = np.random.default_rng(0).random((4, WIDTH))
    return engine.recommend(Requests(X, np.arange(4, dtype=np.uint64), np.full(4, 3)))[0].scores


HEAVY = {
    "many arms": lambda loop: teaching(loop, IDS),
    "a decay step": lambda loop: teaching(loop, IDS[:1], clock=Clock(1)),
    "a longer table": lambda loop: teaching(loop, ["new"]),
    "a prior": lambda loop: updates.prior_update(
        dataclasses.replace(Prior.initial(WIDTH), alpha=0.5), loop.model.version
    ),
    "a pause": lambda _: updates.Pause("hand"),
    "an edit": lambda _: updates.Catalogue(0, 0, 1, [Arm("7", "retired")]),
    "an eviction": lambda _: updates.Catalogue(0, 0, 1, [Arm(arm, ends_at=1) for arm in IDS[:20]], 10**12),
    "an import": lambda _: updates.Replace("before", False),
    "a rollback": lambda _: updates.Rewind("before", True),
    "arm features": lambda _: updates.ArmLayout({"named": {"fresh": {"type": "boolean"}}}),
}


@pytest.mark.parametrize("kind", HEAVY)
def test_a_heavy_record_on_a_successor_gives_the_plain_model_and_leaves_the_served_one_alone(kind, monkeypatch):
    loop = taught(policy={"alpha": "auto" if kind == "a prior" else 1})
    loop.model.arms.prior = Prior.initial(WIDTH)
    record, policy, engines = HEAVY[kind](loop), loop.rules.policy, Engines(loop.rules)
    engines.adopt(served := engines.prepared(loop.model))
    before, scores_before = loop.snapshot(), scores(served)
    assert is_heavy(loop.model, policy, [record])

    successor = loop.model.successor()
    successor.apply(successor.version + 1, record, loop.snapshots.__getitem__)
    engines.adopt(engines.prepared(successor))
    assert loop.snapshot() == before
    assert (scores(served) == scores_before).all()

    loop.submit(record)
    assert successor.to_file(policy).to_bytes() == loop.snapshot() != before
    expected = scores(Engines(loop.rules).of(loop.model))
    monkeypatch.setattr(ridge, "inverse_root", None)  # nothing is left to solve
    np.testing.assert_allclose(scores(engines.of(successor)), expected, rtol=1e-9)


def test_a_small_model_takes_all_in_place_but_what_may_bring_another_table():
    loop = taught(IDS[:20])
    kinds = [kind for kind in HEAVY if is_heavy(loop.model, loop.rules.policy, [HEAVY[kind](loop)])]
    assert kinds == ["many arms", "an import", "a rollback", "arm features"]  # the first makes it large


def test_a_large_model_takes_a_few_arms_in_place_unless_they_add_up_or_move_the_others():
    loop = taught()
    few = [teaching(loop, IDS[start : start + 10]) for start in range(0, 100, 10)]
    assert not is_heavy(loop.model, loop.rules.policy, [few[0], few[0], None, updates.bookmark_update({})])
    assert is_heavy(loop.model, loop.rules.policy, few)
    assert is_heavy(loop.model, loop.rules.policy.changed(model="hybrid"), few[:1])

    click = teaching(loop, IDS[:1], clicks=1)
    assert not is_heavy(loop.model, loop.rules.policy, [click])
    loop.submit(updates.Pause("guard"))
    assert is_heavy(loop.model, loop.rules.policy, [click])


def test_an_update_that_may_evict_is_heavy():
    loop = taught(arm_limit=len(IDS))
    loop.submit(teaching(loop, [f"candidate-{each}" for each in IDS[1:]]))
    loop.submit(teaching(loop, ["last that fits"]))
    assert loop.model.arms.has_room_for(1)
    assert is_heavy(loop.model, loop.rules.policy, [teaching(loop, ["one too many"])])


def test_an_engine_for_a_successor_solves_only_the_arms_that_changed():
    loop = taught()
    (engines := Engines(loop.rules)).keep_up_with(loop.model)
    successor = loop.model.successor()
    successor.apply(successor.version + 1, teaching(loop, ["5", "9"]), None)
    solver = engines.prepared(successor).solver
    assert successor.arms.ids[solver.solved_at == solver.revision].tolist() == ["5", "9"]
    np.testing.assert_allclose(solver.theta, Engine(successor.arms, loop.rules.policy).solver.theta, rtol=1e-9)


def arrays_in(thing):
    """The bytes of every array that an object holds, at any depth."""
    if isinstance(thing, np.ndarray):
        return [thing.tobytes()]
    return [each for part in getattr(thing, "__dict__", {}).values() for each in arrays_in(part)]


def test_answers_change_no_array_of_a_prepared_engine_since_a_thread_may_be_copying_it():
    loop = taught()
    engine = Engines(loop.rules).prepared(loop.model)
    before = arrays_in(engine)
    dense = np.random.default_rng(0).random((200, WIDTH))
    for X, count in itertools.product([dense, dense[:1], dense * (dense > 0.95)], [1, 50]):
        engine.recommend(Requests(X, np.arange(len(X), dtype=np.uint64), np.full(len(X), count)))
    assert arrays_in(engine) == before
