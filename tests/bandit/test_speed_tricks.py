"""The shortcuts that only mature or wide models take, against the plain formula."""

import numpy as np
import pytest

from linucb import Bandit
from linucb.bandit.model import woodbury
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.ridge import Solver, solve
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.select import catalogue
from linucb.bandit.select.bounds import FineScreen, RoughScreen
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy
from tests.bandit.test_engine import FEATURES, plain_scores, trained


@pytest.mark.parametrize("screen", [RoughScreen, FineScreen])
@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize("dimension", [1, 7, 40])
def test_no_bound_is_below_its_score_even_along_an_arms_least_known_direction(screen, kind, dimension):
    bandit, plain, random = trained(12, dimension, 900, FEATURES[kind], alpha=0.7)
    least_known = [np.linalg.eigh(plain.A[arm])[1][:, 0] for arm in bandit.arms]
    X = np.concatenate([FEATURES[kind](random, 200, dimension), least_known])
    screen = screen(bandit._engine.solver, np.arange(12))

    assert (screen.bounds(X) + screen.slack(X)[:, None] >= plain_scores(plain, bandit.arms, X)).all()


@pytest.mark.parametrize("count", [1, 4])
def test_a_mature_model_chooses_by_the_rough_screen_alone(monkeypatch, count):
    random, (k, d, n) = np.random.default_rng(0), (400, 8, 200_000)
    bandit, tastes = Bandit(range(k), d, alpha=1), random.normal(size=(k, d))
    X, shown = random.normal(size=(n, d)), random.integers(k, size=n)
    bandit.learn(X, shown, np.vecdot(X, tastes[shown]) + random.normal(size=n) > 0)
    X, exclude = X[:1000], random.integers(k, size=(1000, 30)).tolist()
    expected = bandit.recommend(X, candidates=bandit.arms, exclude=exclude, count=count)
    monkeypatch.delattr(FineScreen, "bounds")

    choices = bandit.recommend(X, exclude=exclude, count=count)

    assert choices.arms.tolist() == expected.arms.tolist()
    np.testing.assert_allclose(choices.scores, expected.scores, rtol=1e-12)


@pytest.mark.parametrize("kind", FEATURES)
def test_woodbury_updates_never_drift_from_a_fresh_solve_whatever_else_happens(monkeypatch, kind):
    random, arms, policy = np.random.default_rng(0), Arms(Layout(dimension=90)), Policy(l2=1, no_click_value=-0.2)
    solver, outcomes, update = Solver(arms, policy), [], woodbury.update
    monkeypatch.setattr(woodbury, "update", lambda *given: outcomes.append(update(*given)) or outcomes[-1])
    for step in range(300):
        ids, X, rewards = random.choice(["a", "b"], 5).tolist(), FEATURES[kind](random, 5, 90), random.random(5)
        arms.learn(ids, X, amounts_of(1.0, rewards))
        if step % 7 == 0:
            solver.refresh()
            arms.learn(ids[:2], X[:2], -amounts_of(1.0, rewards[:2]))
        if step % 50 == 0:
            arms.advance(arms.clock.at(step, 1000))
        if step == 120:
            arms.set_status("a", Status.RETIRED)
            arms.set_status("a", Status.ACTIVE)
        solver.refresh()

        theta, M = solve(arms.sums[:2], policy)
        rounding = 1e-13 * np.linalg.cond(M).max()
        np.testing.assert_allclose(solver.M[:2], M, rtol=0, atol=rounding * np.abs(M).max())
        np.testing.assert_allclose(solver.theta[:2], theta, rtol=0, atol=rounding * np.abs(theta).max())
    assert 0.5 < np.mean([outcome is not None for outcome in outcomes]) < 1 or kind == "tiny"


def one_hot(random, n, dimension):
    """A constant, a signed number and one category."""
    return np.column_stack(
        [np.ones(n), random.normal(size=n), np.eye(dimension - 2)[random.integers(dimension - 2, size=n)]]
    )


@pytest.mark.parametrize("n", [1, 300])
@pytest.mark.parametrize("has_candidates", [False, True])
@pytest.mark.parametrize("packed_up_to", [0, 2**22])
def test_skipping_zeros_gives_the_plain_formulas_ranking(monkeypatch, packed_up_to, has_candidates, n):
    monkeypatch.setattr(catalogue, "_PACKED_UP_TO", packed_up_to)
    bandit, plain, random = trained(40, 30, 900, one_hot, alpha=0.7)
    arms = bandit.arms
    bandit.set_arm(arms.pop(3), "paused")
    offered, X = [*arms, "unlisted"] if has_candidates else arms, one_hot(random, n, 30)
    expected = plain_scores(plain, offered, X)

    choices = bandit.recommend(X, candidates=offered if has_candidates else None, count=len(offered))

    columns = [[offered.index(arm) for arm in ranking] for ranking in choices.arms]
    np.testing.assert_allclose(choices.scores, np.take_along_axis(expected, np.array(columns), axis=1), atol=1e-12)
    np.testing.assert_allclose(choices.scores, -np.sort(-expected), atol=1e-12)


def test_an_exclusion_bars_only_its_own_candidate_among_arms_that_the_model_has_never_seen():
    candidates, exclude = ["known", "new", "newer"], [["new", "other"], ["other"], ["known", "newer"]]
    choices = Bandit(["known"], 1).recommend(np.ones((3, 1)), candidates=candidates, exclude=exclude, count=3)

    assert [set(ranking) - {None} for ranking in choices.arms] == [{"known", "newer"}, set(candidates), {"new"}]


def test_each_arms_matrix_stays_in_one_piece_as_the_table_grows():
    bandit = Bandit(range(50), 8)
    bandit.recommend(np.ones(8))
    assert bandit._engine.solver.M.flags.c_contiguous


@pytest.mark.parametrize("count", [1, 5])
def test_screened_answers_with_a_random_share_and_exclusions_equal_those_from_a_full_list(count):
    random, (k, d, n) = np.random.default_rng(0), (120, 12, 1500)
    bandit = Bandit(range(k), d, epsilon=0.4)
    bandit.learn(random.normal(size=(9000, d)), random.integers(k - 3, size=9000), random.random(9000))
    X, exclude = random.normal(size=(n, d)), [random.integers(k + 9, size=row % 50).tolist() for row in range(n)]
    exclude[7], X[8] = list(range(2, k)), 0
    options = {"exclude": exclude, "count": count, "event_ids": range(n)}

    screened, listed = bandit.recommend(X, **options), bandit.recommend(X, candidates=bandit.arms, **options)

    assert screened.arms.tolist() == listed.arms.tolist()
    np.testing.assert_allclose(screened.scores, listed.scores, atol=1e-12)
    np.testing.assert_allclose(screened.probabilities, listed.probabilities, rtol=1e-12)


@pytest.mark.parametrize("dimension", [3, 90])
def test_a_hybrid_model_that_was_solved_at_every_step_equals_one_solved_once(dimension):
    random, arms, policy = np.random.default_rng(0), Arms(Layout(dimension=dimension)), Policy(model="hybrid", l2=0.5)
    solver = Solver(arms, policy)
    for step in range(40):
        arms.set_status(str(step % 25), Status.ACTIVE, random.normal(size=2).tolist() if step % 3 else [])
        ids = list(map(str, random.integers(step + 1, size=4)))
        arms.learn(ids, random.normal(size=(4, dimension)), amounts_of(1.0, random.random(4)))
        solver.refresh()
    (fresh := Solver(arms, policy)).refresh()

    np.testing.assert_allclose(solver.M, fresh.M, atol=1e-10)
    np.testing.assert_allclose(solver.theta, fresh.theta, atol=1e-10)
