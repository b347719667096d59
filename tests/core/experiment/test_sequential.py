"""The statistics, on simulated counts. benchmarks/lift.py runs many more experiments."""

import numpy as np
import pytest

from benchmarks.lift import Case, results_of, simulated
from linucb.core.experiment.labels import BUCKETS
from linucb.core.experiment.sequential import evidence_of, is_mismatched

SMALL = Case(((0.2, 1),), contexts=200_000, users=10_000)


def even(*periods):
    """Counts from (contexts, clicks) for the holdout and then the bandit in each period, alike in every bucket."""
    return np.array(periods, float)[:, :, None, [0, 1, 1]].repeat(BUCKETS, axis=2) / BUCKETS


def test_a_hundred_looks_at_repeat_visitors_fool_an_ordinary_test_and_not_this_one():
    results = results_of(SMALL, 0, 60)
    assert results.missed.mean() <= 0.05 and results.fooled.mean() > 0.3 and not results.mismatched.any()


def test_a_real_lift_is_found_and_held():
    results = results_of(SMALL._replace(users=50_000), 0.6, 20)
    assert results.missed.sum() <= 1 and np.isfinite(results.contexts_to_win).all()


def test_periods_with_other_shares_and_other_ctrs_make_no_lift():
    counts = even([(50_000, 500), (0, 0)], [(50_000, 1000), (50_000, 1000)], [(10_000, 600), (90_000, 5400)])
    low, high = evidence_of(counts).interval()
    assert evidence_of(counts).lift() == pytest.approx(0) and low < 0 < high


def test_the_interval_is_the_normal_mixture_once_clicks_are_many():
    evidence = evidence_of(even([(10**6, 20_000), (10**6, 24_000)]))
    variance = 0.978 * (1 / 20_000 + 1 / 24_000)
    radius = np.sqrt(variance * (1 + variance / 0.04) * (np.log(1 + 0.04 / variance) + 2 * np.log(20)))
    assert evidence.interval() == pytest.approx(1.2 * np.exp([-radius, radius]) - 1, abs=1e-4)


def test_a_few_clicks_decide_nothing_but_a_bandit_without_any_loses():
    assert evidence_of(even([(500, 1), (500, 6)])).interval() == (-1, np.inf)
    assert evidence_of(even([(500, 0), (500, 0)])).interval() == (-1, np.inf)
    assert evidence_of(even([(1000, 20), (9000, 0)])).interval()[1] < 0
    assert evidence_of(even([(5000, 0), (5000, 100)])).interval()[0] > 0


def test_a_few_users_decide_nothing_however_often_they_come():
    counts = even([(10**6, 10**4), (10**6, 10**5)])
    counts[:, 0, 5:] = 0
    assert evidence_of(counts).interval() == (-1, np.inf)


def test_the_forecast_is_the_traffic_at_which_the_verdict_comes():
    counts = even([(2000, 40), (18_000, 432)])
    growth = evidence_of(counts).growth_for_verdict()
    assert evidence_of(counts * growth * 0.95).interval()[0] < 0 < evidence_of(counts * growth).interval()[0]


def test_a_group_that_loses_a_tenth_of_its_contexts_is_a_mismatch():
    counts = simulated(SMALL._replace(repeats=False, users=100_000), 0, np.random.default_rng(0))[-1]
    assert not is_mismatched(counts, np.array([0.2])).any()
    counts[:, 1] *= 0.9
    assert is_mismatched(counts, np.array([0.2])).all()
