"""The learned prior: its fit, its schedule, the solver under it, and what keeps it."""

import os
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from linucb import Bandit
from linucb.bandit.engine import Engine
from linucb.bandit.explain import prior_summary
from linucb.bandit.model import posterior, ridge, woodbury
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.forgetting import TICKS_PER_HALF_LIFE, Clock
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.prior_fit import fit_prior, is_fit_due
from linucb.bandit.model.ridge import Solver
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.bandit.select.ucb import upper_bounds
from linucb.errors import Damaged
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy
from tests.support.release import release_environment

AUTO, HYBRID = Policy(), Policy(model="hybrid")


def table(arms=30, width=5, features=0, rows=6000, columns=1.0, feature_scales=1.0, amount=1.0):
    """Arms shown in turn, whose click rates follow their first feature and the first column; and some contexts."""
    random, result = np.random.default_rng(0), Arms(Layout(dimension=width))
    X, V = random.random((rows, width)), random.random((arms, max(features, 1)))
    for arm in range(arms):
        result.set_status(str(arm), Status.ACTIVE, (V[arm, :features] * feature_scales).tolist())
    shown = np.arange(rows) % arms
    clicks = random.random(rows) < 0.02 + 0.5 * V[shown, 0] * X[:, 0]
    result.add_rows(shown, X * columns, amounts_of(1.0, amount * clicks))
    return result, X[:20] * columns


def solved(arms, policy=HYBRID):
    solver = Solver(arms, policy)
    solver.refresh()
    return solver


def scores(arms, X, policy=HYBRID):
    solver = solved(arms, policy)
    return upper_bounds(solver.theta @ X.T, np.vecdot(X @ solver.M, X), solver.alpha)[[*range(len(arms)), -1]]


def teach(arms, ids):
    X = np.random.default_rng(arms.revision).random((len(ids), arms.layout.width))
    arms.learn(ids, X, amounts_of(1.0, np.ones(len(ids))))


@pytest.fixture
def inverted(monkeypatch):
    """How many arms each call has solved afresh."""
    counts, original = [], ridge.inverse_root
    monkeypatch.setattr(ridge, "inverse_root", lambda S, P: counts.append(len(S)) or original(S, P))
    return counts


@pytest.mark.parametrize(
    ("given", "l2"),
    [
        ({}, "auto"),
        ({"alpha": "auto"}, "auto"),
        ({"alpha": "0"}, 1),
        ({"shared_l2": 3}, 1),
        ({"alpha": 0.5, "l2": "auto"}, "auto"),
        ({"l2": 4}, 4),
    ],
)
def test_l2_is_auto_unless_the_policy_is_tuned_and_a_file_keeps_that(given, l2):
    policy = Policy(**given)
    data = ModelFile(Arms(Layout()), policy).to_bytes()
    stored = msgspec.msgpack.decode(data[len(b"LinUCB model\n") + 1 : -8])["policy"]

    assert policy.l2 == policy.greedy.l2 == AUTO.changed(**given).l2 == l2
    assert ModelFile.from_bytes(data).policy == policy
    assert stored["l2"] == (1 if l2 == "auto" else l2)


@pytest.mark.parametrize(("width", "features"), [(5, 3), (140, 3), (60, 30)])
def test_scores_do_not_depend_on_the_scale_of_a_column_or_an_arm_feature(width, features):
    scales = {"columns": np.geomspace(1e-6, 1e6, width), "feature_scales": np.geomspace(1e-3, 1e6, features)}
    plain, scaled = table(40, width, features), table(40, width, features, **scales)
    assert scores(*scaled) == pytest.approx(scores(*plain), rel=1e-5)


def test_scores_scale_with_the_amounts():
    assert scores(*table(amount=500)) == pytest.approx(500 * scores(*table()))


def test_values_shift_and_stretch_all_arms_alike():
    arms, X = table()
    shifts = scores(arms, X, Policy(click_value=2, no_click_value=-1)) - 3 * scores(arms, X, AUTO)
    assert shifts == pytest.approx(np.tile(-X @ solved(arms).prior.constant, (len(shifts), 1)))


def test_arms_solved_alone_agree_with_one_joint_regression_of_all():
    arms, (k, d) = table(arms=6, width=3)[0], (6, 3)
    solver = solved(arms)
    # The joint model under a flat prior on the mean has nearly the same posterior, given much data.
    together = np.kron(np.eye(k) - 1 / k, solver.prior.root @ solver.prior.root.T)
    for arm in range(k):
        together[arm * d : (arm + 1) * d, arm * d : (arm + 1) * d] += arms.sums.S[arm]
    covariance = np.linalg.inv(together)
    assert solver.theta[:k].ravel() == pytest.approx(covariance @ arms.sums.c[:k].ravel(), abs=0.01)
    assert solver.M[0] == pytest.approx(covariance[:d, :d], rel=0.1, abs=3e-4)


def test_the_fit_for_large_shapes_is_close_to_the_joint_one(monkeypatch):
    arms, X = table(arms=80, features=4, rows=40_000)
    joint = scores(arms, X)
    monkeypatch.setattr(posterior, "_MOST_JOINT", 0)
    assert 0 < np.abs(scores(arms, X) - joint)[:-1].mean() < 0.03 * joint.mean()


@pytest.mark.parametrize("how", ["retired", "evicted"])
def test_a_new_arm_is_expected_to_earn_what_arms_like_it_did_even_if_all_are_gone(how):
    arms, _ = table(features=2, rows=60_000)
    before = fit_prior(arms, HYBRID)
    for arm in list(arms.index) if how == "retired" else ():
        arms.set_status(arm, Status.RETIRED)
    prior = fit_prior(ModelFile.from_bytes(ModelFile(arms.subset(np.arange(0)), HYBRID).to_bytes()).arms, HYBRID)

    expected = prior.expected_weights(np.array([[0.1, 0.5], [0.9, 0.5]])) @ prior.mean_context
    assert expected == pytest.approx([0.045, 0.245], abs=0.02)
    assert prior.root == pytest.approx(before.root)
    assert prior.counts.tolist() == before.counts.tolist()


def test_retired_sums_are_bounded_and_forgotten():
    arms, _ = table(arms=600)
    kept = arms.subset(np.arange(0)).retired_sums
    assert (len(kept.arms), kept.counts[0]) == (512, 6000)
    assert kept.table(TICKS_PER_HALF_LIFE, 0)[0].moments == pytest.approx(arms.sums.moments[88:600] / 2)


def test_a_fit_is_due_at_the_first_impression_and_then_after_a_change_of_a_fifth():
    assert not is_fit_due(Arms(Layout()), AUTO)
    assert is_fit_due(table(arms=1, rows=1)[0], AUTO)
    arms, _ = table()
    assert not is_fit_due(arms, Policy(l2=1))
    prior, due = fit_prior(arms, AUTO), []
    for rows in (6000, 6100, 7500, 4000):
        (arms := table(rows=rows)[0]).prior = prior
        due.append(is_fit_due(arms, AUTO))
    assert due == [False, False, True, True]
    (arms := table()[0]).prior = prior
    assert is_fit_due(arms, HYBRID)


@pytest.mark.parametrize("reward", [0.0, 1.0])
@pytest.mark.parametrize("row", [[0, 0, 0], [1, 0, 0], [1e6, 1e6, 1e6], [1e-9, 1, -1e6]])
@pytest.mark.parametrize("times", [1, 1e9, 1e-30])
def test_degenerate_sums_give_finite_scores(reward, row, times):
    arms, X = Arms(Layout(dimension=3)), np.array([row] * 2, float)
    for arm in "ab":
        arms.set_status(arm, Status.ACTIVE, [3.0])
    arms.learn(["a", "b"], X, amounts_of(1.0, np.full(2, reward)))
    arms.sums.decay(times)
    for _ in range(2):
        arms.prior = Prior.from_bytes(fit_prior(arms, HYBRID).to_bytes(), 3)
    assert np.isfinite(scores(arms, X)).all()
    assert not is_fit_due(arms, HYBRID)


def test_a_fit_changes_nothing_and_a_stored_prior_scores_exactly_alike():
    arms, X = table(features=2)
    before = ModelFile(arms, HYBRID).to_bytes()
    prior = fit_prior(arms, HYBRID)
    assert ModelFile(arms, HYBRID).to_bytes() == before
    arms.prior = prior
    teach(arms, ["0", "1"])

    assert (scores(ModelFile.from_bytes(ModelFile(arms, HYBRID).to_bytes()).arms, X) == scores(arms, X)).all()
    with pytest.raises(Damaged):
        Prior.from_bytes(prior.to_bytes(), 6)


def test_between_fits_a_hybrid_model_solves_only_the_arms_that_changed(inverted):
    arms, _ = table(features=2)
    arms.prior = fit_prior(arms, HYBRID)
    solver = solved(arms)
    inverted.clear()
    teach(arms, ["3", "4"])
    arms.set_status("5", Status.ACTIVE, [0.5, 0.5])
    solver.refresh()

    assert inverted == [3]
    np.testing.assert_allclose(solver.theta, solved(arms).theta, atol=1e-12)


@pytest.mark.parametrize("policy", [AUTO, HYBRID])
def test_woodbury_works_under_a_prior_on_columns_of_any_scale(inverted, policy):
    columns = np.geomspace(1e-4, 1e4, woodbury.FROM_WIDTH)
    arms, X = table(arms=4, width=len(columns), features=2, rows=1000, columns=columns)
    arms.prior = fit_prior(arms, policy)
    solver = solved(arms, policy)
    inverted.clear()
    for x in X:
        arms.learn(["1"], x[None], amounts_of(1.0, np.ones(1)))
        solver.refresh()
    assert sum(inverted) <= 2

    fresh = solved(arms, policy)
    np.testing.assert_allclose(X @ solver.theta[1], X @ fresh.theta[1], rtol=1e-8)
    np.testing.assert_allclose(np.vecdot(X @ solver.M[1], X), np.vecdot(X @ fresh.M[1], X), rtol=1e-8)


def test_an_engine_takes_up_a_new_prior_even_if_no_sum_has_changed():
    arms, X = table(arms=200, width=20)
    requests = Requests(X.repeat(10, axis=0), np.arange(200, dtype=np.uint64), np.ones(200, np.int64))
    arms.prior = Prior.initial(20)
    engine = Engine(arms, AUTO)
    engine.recommend(requests)
    arms.prior = fit_prior(arms, AUTO)
    assert (engine.recommend(requests)[0].scores == Engine(arms, AUTO).recommend(requests)[0].scores).all()


@pytest.mark.parametrize("policy", [AUTO, HYBRID])
def test_during_a_pause_no_arm_without_impressions_is_served(policy):
    arms, X = table(features=2, rows=60_000)
    best = np.argmax(arms.features[:, 0])
    for arm in np.flatnonzero(arms.features[:, 0] > 0.3):  # the known arms that stay are all worse than a new one
        arms.set_status(str(arm), Status.PAUSED)
    arms.set_status("new", Status.ACTIVE, arms.features[best].tolist())
    X = X + 0.2
    offers = {row: ["unknown", *arms.index] for row in range(10)}
    requests = Requests(X, np.arange(20, dtype=np.uint64), np.ones(20, np.int64), offers)

    usual, paused = (set(Engine(arms, each).recommend(requests)[0].arms) for each in (policy, policy.greedy))
    assert usual <= {"new", "unknown"}
    assert not paused & {"new", "unknown"}


def test_new_arms_tie_whenever_they_were_added():
    bandit, random = Bandit(["old"], 24), np.random.default_rng(0)
    X = np.column_stack([np.ones(2000), np.eye(23)[random.integers(23, size=2000)]])
    bandit.learn(X, ["old"] * 2000, random.random(2000) < 0.1)
    bandit.set_arm("first")
    bandit.recommend(X[0])
    for arm in range(8):
        bandit.set_arm(arm)
    assert set(bandit.recommend(X, candidates=["first", *range(8), "unknown"]).probabilities) == {0.1}


def test_bandit_says_what_a_new_arm_will_earn_and_which_features_matter(tmp_path):
    arms, X = table(features=1, rows=60_000)
    (file := tmp_path / "model").write_bytes(ModelFile(arms, HYBRID).to_bytes())  # it has sums, but no prior
    bandit = Bandit.load(file)
    bandit.set_arm("new", features=[0.9])
    ((explained,),) = bandit.explain(X[0], candidates=["new"])

    assert Bandit.load(file, model="disjoint").prior == prior_summary(solved(arms, AUTO))
    assert bandit.prior.new_arm_reward == pytest.approx(0.02 + 0.25 * arms.features[:30].mean(), abs=0.01)
    assert next(iter(Bandit.load(file, model="disjoint").prior.influence)) == "x0"
    assert explained.new_arm_estimate == pytest.approx(explained.estimate)
    assert explained.influence == bandit.prior.influence
    assert Bandit.load(file, alpha=1).prior is Bandit("a").prior is None


def test_the_release_reads_todays_file_and_its_own_file_keeps_the_textbook(tmp_path):
    arms, _ = table(features=2)
    arms.set_status("0", Status.RETIRED)
    arms.prior = fit_prior(arms, HYBRID)
    (file := tmp_path / "model").write_bytes(ModelFile(arms, HYBRID).to_bytes())
    code = "from linucb import Bandit; Bandit.load('model').save('model')"
    subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | release_environment(tmp_path), check=True
    )

    resaved = ModelFile.from_bytes(file.read_bytes())
    assert (resaved.policy.l2, resaved.arms.prior) == (1, None)
    np.testing.assert_allclose(resaved.arms.sums.moments[:30], arms.sums.moments[:30])


def test_the_prior_decays_with_the_clock_like_the_arms():
    arms, _ = table()
    gone = arms.subset(np.arange(10))
    for each in (arms, gone):
        each.advance(Clock(2 * TICKS_PER_HALF_LIFE, 0))
    assert fit_prior(gone, AUTO).means == pytest.approx(fit_prior(arms, AUTO).means, rel=1e-4, abs=1e-6)


def test_where_arms_come_and_go_the_default_loses_far_fewer_clicks_than_the_textbook():
    def lost(**policy):
        random, bandit, total = np.random.default_rng(0), Bandit(range(30), 6, seed=0, **policy), 0
        weights = np.column_stack([random.normal(-3.3, 0.5, 130), random.normal(0, 0.3, (130, 5))])
        for first in range(100):
            X = np.column_stack([np.ones(500), random.normal(size=(500, 5))])
            rates, shown = 1 / (1 + np.exp(-X @ weights.T)), bandit.recommend(X).arms
            earned = rates[np.arange(500), shown.astype(int)]
            total += (rates[:, first : first + 30].max(axis=1) - earned).sum()
            bandit.learn(X, shown, random.random(500) < earned)
            bandit.set_arm(first, "retired")
            bandit.set_arm(first + 30)
        return total

    assert lost() < 0.85 * lost(l2=1)
