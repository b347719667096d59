import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.intervals import coverage, on_own_logs, on_real_probabilities
from linucb import Bandit
from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS, WEIGHT
from linucb.errors import Failure
from linucb.offline.evaluation.intervals import gamma_interval
from linucb.offline.evaluation.offers import Offers
from linucb.offline.evaluation.replay import Pace
from linucb.offline.evaluation.rounds import whole_events
from linucb.offline.evaluation.run import UNIFORM, Evaluation, Plan
from linucb.offline.evaluation.verdict import verdict_of
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules
from tests.support.logged import ARMS, RULES, Site, evaluated, plan_for

LEARNER = {"learner": Policy()}


@pytest.fixture
def site():
    return Site()


def uniform_log(site, events, count=1):
    return site.log(site.bandit(epsilon=1), events, count)


def totals_of(evaluation):
    return evaluation.players[0]._table.sums.totals.sum(axis=0)


def test_estimates_for_a_fixed_policy_are_the_textbook_formulas(site):
    judged, log = site.bandit(3000, alpha=0.1), site.log(site.bandit(300, epsilon=0.4), 3000)
    w = (judged.recommend(log.X).arms == log.arms) / log.probabilities
    estimates = verdict_of(evaluated(log, Plan(**plan_for(judged)))).results[-1].estimates
    assert estimates["ips"].value == pytest.approx(np.mean(w * log.rewards))
    assert estimates["snips"].value == pytest.approx(np.average(log.rewards, weights=w))
    assert estimates["ips"].effective_sample_size == pytest.approx(w.sum() ** 2 / (w @ w))
    assert "replay" not in estimates


def test_replay_equals_the_papers_loop_of_one_event_at_a_time(site):
    log, plain = uniform_log(site, 1500), site.bandit(100, alpha=0.3)
    plan = Plan(**plan_for(plain) | {"learns": True}, pace=Pace(step_rows=1))
    result, kept = verdict_of(evaluated(log, plan)).results[-1], []
    for x, arm, reward in zip(log.X, log.arms, log.rewards, strict=True):
        if plain.recommend(x).arms[0] == arm:
            plain.learn(x, [arm], [reward])
            kept.append(reward)
    assert (result.learned_from, result.estimates["replay"].value) == (len(kept), pytest.approx(np.mean(kept)))


@pytest.mark.parametrize(
    "case", [{"judged": "learning", "events": 1500}, {"epsilon": 0.5, "count": 2, "events": 1500}], ids=str
)
def test_intervals_of_estimates_and_of_the_lift_cover_the_truth(case):
    shares = coverage(on_own_logs(**case), 100)
    assert len(shares) >= 4 and min(shares.values()) >= 0.9, shares


def test_intervals_cover_the_truth_on_the_uneven_probabilities_of_a_real_log(data, monkeypatch):
    monkeypatch.setattr("benchmarks.intervals.THOMPSON", data / "open-bandit" / "thompson.csv.gz")
    assert min(coverage(on_real_probabilities(redrawn=False), 30).values()) >= 0.95


@pytest.mark.parametrize(("clicks", "low", "high"), [(0, 0, 3.689), (5, 1.623, 11.668), (100, 81.364, 121.627)])
def test_for_rows_of_equal_weight_the_interval_is_the_exact_one_of_a_poisson_count(clicks, low, high):
    assert gamma_interval(clicks, clicks, 0, 1, 1.96)[1:] == pytest.approx((low, high), rel=0.01)


def test_the_lift_of_a_policy_that_mostly_agrees_with_the_log_is_known_better_than_its_reward(site):
    log = uniform_log(site, 20_000)
    result = verdict_of(evaluated(log, Plan({"timid": Policy(epsilon=0.95)}))).results[-1]
    value, low, high, _ = result.estimates["snips"]
    assert result.lift.value == pytest.approx(value / log.rewards.mean() - 1)
    assert result.lift.high - result.lift.low < 0.3 * (high - low) / value


def test_every_slot_of_a_long_ranking_counts_towards_the_effective_rows(site):
    log = site.log(site.bandit(100, epsilon=0.1), 10_000, 5)
    result = verdict_of(evaluated(log, Plan(**plan_for(site.bandit(5000, alpha=0.05))))).results[-1]
    assert result.estimates["snips"].effective_sample_size > 0.8 * len(log) * 0.1 / len(ARMS)


def test_a_log_of_the_length_or_the_epsilon_that_is_advised_gives_a_verdict(site):
    plan, trained = Plan(**plan_for(site.bandit(20_000, alpha=0.01))), uniform_log(site, 100)

    def verdict_on(rows, epsilon):
        logged = site.bandit(epsilon=epsilon)
        logged.learn(trained.X, trained.arms, trained.rewards)
        return verdict_of(evaluated(site.log(logged, rows), plan))

    thin = verdict_on(3000, 0.05)
    advice = re.search(r"about (\S+) rows like these, or (\S+) rows with policy.epsilon = (\S+)\.", thin.next_step)
    longer, shorter, epsilon = (float(each.replace(",", "")) for each in advice.groups())
    assert not thin.results[-1].beats_logged and shorter < longer and epsilon > 0.05
    assert 'set model = "disjoint", alpha = 0.01' in verdict_on(int(shorter), epsilon).next_step


def test_a_logged_policy_that_nothing_improves_on_is_kept(site):
    log = site.log(site.bandit(20_000, alpha=0.01, epsilon=0.3), 20_000)
    verdict = verdict_of(evaluated(log, Plan({})))
    assert (verdict.winner, verdict.next_step) == ("logged", "Keep the logged policy.")


@pytest.mark.parametrize("epsilon", [1, 0.5])
def test_rankings_logged_with_conditional_probabilities_are_judged_without_bias(site, epsilon):
    judged, log = site.bandit(5000, alpha=0.05), site.log(site.bandit(100, epsilon=epsilon), 60_000, 2)
    evaluation = evaluated(log, Plan(**plan_for(judged)))
    for policy, bandit in ((UNIFORM, site.bandit(epsilon=1)), (UNIFORM + 1, judged)):
        weight, error = evaluation.tally.mean_weight(policy)
        assert weight == pytest.approx(1, abs=4 * error + 1e-9)
        value, low, high, _ = evaluation.tally.estimate(policy, "dr")
        assert value == pytest.approx(site.value(bandit, 2), abs=high - low)


def test_candidates_and_exclusions_bound_what_a_policy_may_choose(site):
    X, _ = site.world.readers(4000)
    choices = site.bandit(epsilon=1).recommend(X, candidates=["a", "b"])
    log = replace(uniform_log(site, 4000), X=X, arms=choices.arms, probabilities=choices.probabilities)
    rows = range(len(log))
    log = replace(log, candidates=dict.fromkeys(rows[::2], ARMS[:2]), exclude=dict.fromkeys(rows[1::2], ARMS[2:]))
    evaluation = evaluated(log, Plan(LEARNER))
    assert evaluation.facts.uniform == len(log)
    assert {arm for period in evaluation.periods for arm in period.choices[-1]} == {"a", "b"}


def test_where_features_differ_by_candidate_the_policy_scores_each_with_its_own(site):
    log, bandit = uniform_log(site, 500), Bandit(["a", "b"], 4, alpha=0)
    bandit.learn([[1, 0, 0, 0]] * 2, ["a", "b"], [1, 1])
    own = {row: np.eye(4)[[0, 1] if row % 5 else [1, 0]] for row in range(500)}
    log = replace(log, candidates={row: ["a", "b"] for row in own}, candidate_features=own)
    (period,) = evaluated(log, Plan(**plan_for(bandit))).merged_periods(1)
    assert period.choices[-1] == {"a": 400, "b": 100}


def test_no_event_is_cut_in_two_by_batches_or_rounds(site):
    log = uniform_log(site, 400, 3)
    rounds = list(whole_events(log.take(rows) for rows in np.array_split(np.arange(1200), 7)))
    assert np.concatenate([each.lines for each in rounds]).tolist() == list(range(1200))
    assert len(rounds) > 7 and all(each.slots[0] == 0 for each in rounds)


def test_a_delayed_click_is_a_miss_until_it_comes_and_is_lost_after_the_window(site):
    log, always = uniform_log(site, 4000), {"always": Policy(epsilon=1)}
    log = replace(log, rewards=np.ones(len(log)))
    rules = Rules(features={"dimension": 4}, rewards={"window_seconds": 10})
    evaluation = evaluated(log, Plan(always, pace=Pace(click_delay_seconds=10)), rules)
    totals = totals_of(evaluation)
    assert totals[IMPRESSIONS] == evaluation.players[0].learned
    assert totals[CLICKS] / totals[IMPRESSIONS] == pytest.approx(1 - np.exp(-1), abs=0.07)
    ignoring = Rules(features={"dimension": 4}, rewards={"window_seconds": 10, "silence": "ignore"})
    quiet = totals_of(evaluated(log, Plan(always, pace=Pace(click_delay_seconds=10)), ignoring))
    assert quiet[IMPRESSIONS] == quiet[CLICKS] == totals[CLICKS]
    patient = Rules(features={"dimension": 4}, rewards={"window_seconds": 100_000})
    waiting = totals_of(evaluated(log, Plan(always, pace=Pace(click_delay_seconds=20_000)), patient))
    assert 0 < waiting[CLICKS] < 0.15 * waiting[IMPRESSIONS]


def test_forgetting_follows_the_logs_times_and_needs_them(site):
    log, plan = uniform_log(site, 8000), Plan({"forgetful": Policy(epsilon=1, half_life_seconds=800)})
    assert totals_of(evaluated(log, plan))[WEIGHT] == pytest.approx(800 / np.log(2) / len(ARMS), rel=0.2)
    with pytest.raises(Failure, match=r"fields\.time"):
        evaluated(replace(log, seconds=None), plan)


def test_a_clearly_better_policy_wins_and_a_tie_with_its_twin_is_still_good_news(site):
    log, given = uniform_log(site, 20_000), plan_for(site.bandit(20_000, alpha=0.01))
    assert verdict_of(evaluated(log, Plan(**given))).winner == "fixed"
    given["policies"]["twin"] = given["policies"]["fixed"]
    verdict = verdict_of(evaluated(log, Plan(**given)))
    assert verdict.winner is None
    assert verdict.conclusion.startswith("Good news: fixed earns")
    assert verdict.conclusion.endswith("cannot be told apart from twin. Each of them beats the logged policy.")
    assert all(result.beats_logged and result.lift.low > 0 for result in verdict.results[2:])


def test_where_no_arm_is_better_a_winner_is_rare(site):
    plan, winners = Plan({str(alpha): Policy(alpha=alpha) for alpha in (0.1, 0.5, 2)}, pace=Pace(500)), 0
    for _ in range(30):
        log = replace(uniform_log(site, 3000), rewards=(site.world.random.random(3000) < 0.2) * 1.0)
        verdict = verdict_of(evaluated(log, plan))
        assert not verdict.doubts
        winners += verdict.winner is not None or any(result.beats_logged for result in verdict.results)
    assert winners <= 3


@pytest.mark.parametrize(
    ("spoil", "doubt"),
    [
        (lambda site, log: site.log(site.bandit(3000), len(log)), "No exploration"),
        (lambda _, log: replace(log, rewards=log.rewards * (log.lines < 300)), "Too few clicks"),
        (lambda _, log: replace(log, probabilities=None), "No probability is logged"),
        (lambda _, log: replace(log, probabilities=log.probabilities * 2), "average 0.50, not 1"),
        (lambda _, log: replace(log.take(np.arange(300)), rewards=np.ones(300)), "Too little overlap"),
    ],
)
def test_a_log_that_cannot_support_an_answer_gets_the_reason_and_no_winner(site, spoil, doubt):
    verdict = verdict_of(evaluated(spoil(site, uniform_log(site, 10_000)), Plan(**plan_for(site.bandit(9000)))))
    assert verdict.winner is None and not any(result.beats_logged for result in verdict.results)
    assert doubt in verdict.doubts[0]


def test_the_history_stays_short_and_loses_no_row(site):
    log = uniform_log(site, 50_000)
    periods = Evaluation(RULES, Plan({})).run([log] * 8, Offers(lambda: ARMS)).periods
    assert len(periods) <= 80
    assert sum(period.rows for period in periods) == sum(period.choices[0].total() for period in periods) == 400_000
