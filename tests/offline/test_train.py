import numpy as np
import orjson
import pytest

from linucb.bandit.model.arms import Status
from linucb.bandit.model.prior_fit import is_fit_due
from linucb.bandit.model.ridge import Solver
from linucb.core.history.impression_log import ImpressionLog
from linucb.core.history.period import Period
from linucb.errors import Failure
from linucb.offline.logs.export import write_log
from linucb.offline.logs.reader import read_log
from linucb.offline.train import trained
from linucb.settings.rules import Rules
from tests.support.memory import Loop

NAMED = {"age": {"type": "number", "min": 0, "max": 1}, "device": {"type": "category", "values": ["ios", "web"]}}
ARMS = ["=1+1", "'quoted", "007", 'a, "b"\nc']


def traffic(loop):
    draw = np.random.default_rng(0)
    for _ in range(12):
        contexts = [loop.context({"age": age, "device": "web"}, count=2) for age in draw.random(20).tolist()]
        own = [ARMS[0], {"arm": "guest", "features": {"device": "ios"}}]
        answers = loop.contexts([*contexts, loop.context({"age": 0.5}, candidates=own, count=2)])
        loop.wait(100)
        for answer in answers[::2]:
            loop.reward(answer, draw.choice([1, 0.25, -1]).item(), arm=answer["ranking"][draw.integers(2)]["arm"])
    loop.learn()


def exported(loop, path):
    settling = ImpressionLog(loop.rules.features.width, Period(), loop.rules.rewards.window_ms, with_open=True)
    write_log(path, loop.rules.features, (part for records in loop.journal for part in settling.impressions([records])))
    return read_log(path, loop.rules)


def theta(table, policy):
    solver = Solver(table, policy)
    solver.refresh()
    return solver.theta[table.find([*ARMS, "guest"])]


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl.gz", "log.parquet"])
def test_training_on_an_export_gives_the_loops_model_with_rankings_and_odd_ids(tmp_path, name):
    loop = Loop(arms=ARMS, features={"named": NAMED}, policy={"position_weights": [1, 0.5]})
    traffic(loop)
    table = trained(exported(loop, tmp_path / name), loop.rules)
    assert table.index.keys() == loop.model.arms.index.keys()
    assert np.allclose(theta(table, loop.rules.policy), theta(loop.model.arms, loop.rules.policy), rtol=0, atol=1e-12)


def test_forgetting_weighs_each_row_as_the_loop_did_to_within_a_tick(tmp_path):
    loop = Loop(arms=ARMS, features={"named": NAMED}, policy={"half_life_seconds": 300})
    traffic(loop)
    table, live = trained(exported(loop, tmp_path / "log.parquet"), loop.rules), loop.model.arms
    ours, theirs = (each.sums.totals[each.find(ARMS)] for each in (table, live))
    assert np.allclose(ours, theirs, rtol=0.011)
    assert ours[:, 0].sum() < 0.5 * ours[:, 3].sum()


@pytest.fixture
def log(tmp_path):
    rows = [
        {"arm": "old", "reward": 1, "features": [1], "arm_features": {"old": [1, 0], "new": [1, 0]}},
        {"arm": "guest", "reward": 0, "features": [1], "candidates": ["guest"]},
    ]
    (tmp_path / "log.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize(("arms", "active"), [([], ["old"]), (["new"], ["new"])])
def test_the_catalogue_is_that_of_the_settings_or_else_that_of_the_log(log, arms, active):
    rules = Rules(arms=arms, features={"dimension": 1})
    table = trained(read_log(log, rules), rules)
    assert table.ids[table.status == Status.ACTIVE].tolist() == active


def test_the_hybrid_model_passes_a_click_on_to_an_arm_with_like_features(log):
    rules = Rules(arms=["new"], features={"dimension": 1}, policy={"model": "hybrid", "l2": 1})
    table = trained(read_log(log, rules), rules)
    solver = Solver(table, rules.policy)
    solver.refresh()
    assert solver.theta[table.index["new"]] == pytest.approx([1 / 3])


def test_forgetting_without_times_names_the_remedy(log):
    rules = Rules(features={"dimension": 1}, policy={"half_life_seconds": 60})
    with pytest.raises(Failure, match=r"fields\.time"):
        trained(read_log(log, rules), rules)


def test_a_trained_model_holds_a_prior_that_has_seen_the_arms_features(log):
    rules = Rules(arms=["new"], features={"dimension": 1}, policy={"model": "hybrid"})
    table = trained(read_log(log, rules), rules)
    assert len(table.prior.feature_centres) == table.features.shape[1] > 0
    assert not is_fit_due(table, rules.policy)
