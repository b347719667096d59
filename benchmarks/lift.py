"""How often the interval of `linucb lift` misleads someone who looks 100 times, and how much traffic a verdict needs.

Users come at random times, so a bucket's clicks and misses between two looks are Poisson, and are drawn as such.
"""

import sys
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from benchmarks.tables import header, row
from linucb.core.experiment.labels import BUCKETS
from linucb.core.experiment.sequential import CLICKS, CONTEXTS, evidence_of, is_mismatched

LOOKS, CTR = 100, 0.02


class Case(NamedTuple):
    """`periods` holds (share, factor on the CTR), for equal parts of the time."""

    periods: tuple = ((0.1, 1),)
    contexts: int = 1_000_000
    users: int = 100_000
    repeats: bool = True  # one user in 100 comes 100 times as often, and each has a CTR of their own
    amounts: bool = False  # log-normal, with a standard deviation of 1.3 times the mean


CASES = {
    "10% held out": Case(),
    "50% held out": Case(((0.5, 1),)),
    "2% held out": Case(((0.02, 1),)),
    "a small site: 5,000 users, 100,000 contexts": Case(contexts=100_000, users=5000),
    "100%, 50%, then 10%, as the CTR triples": Case(((1, 0.5), (0.5, 1), (0.1, 1.5))),
    "amounts": Case(amounts=True),
    "amounts on the small site": Case(contexts=100_000, users=5000, amounts=True),
}


def simulated(case, lift, draw):
    """The counts at each look."""
    rates, ctrs = np.ones(case.users), np.full(case.users, CTR)
    if case.repeats:
        rates[draw.random(case.users) < 0.01] = 100
        ctrs = draw.exponential(CTR / 2, (2, case.users)).sum(axis=0)  # a gamma distribution
    rates *= case.contexts / LOOKS / rates.sum()
    places, buckets = draw.random(case.users), draw.integers(BUCKETS, size=case.users)
    counts = np.zeros((LOOKS, len(case.periods), 2, 3, BUCKETS)).swapaxes(-1, -2)  # sums over buckets are faster
    for period, looks in enumerate(np.array_split(range(LOOKS), len(case.periods))):
        share, drift = case.periods[period]
        is_bandit = places >= share
        cells, chances = is_bandit * BUCKETS + buckets, ctrs * drift * (1 + lift * is_bandit)
        clicks, misses = (
            draw.poisson(np.bincount(cells, rates * each, 2 * BUCKETS), (len(looks), 2 * BUCKETS)).ravel()
            for each in (chances, (1 - chances).clip(0))
        )
        rewards = clicks
        if case.amounts:
            rewards = np.bincount(
                np.arange(len(clicks)).repeat(clicks), draw.lognormal(3, 1, clicks.sum()), len(clicks)
            )
        counts[looks, period] = np.stack([clicks + misses, clicks, rewards], axis=-1).reshape(-1, 2, BUCKETS, 3)
    return counts.cumsum(axis=0, out=counts)


class Results(NamedTuple):
    """One entry for each experiment."""

    missed: np.ndarray  # the interval left out the true lift at some look
    mismatched: np.ndarray
    fooled: np.ndarray  # an ordinary test of the pooled CTRs was significant at some look
    contexts_to_win: np.ndarray


def results_of(case, lift, experiments, seed=0):
    draw, shares, results = np.random.default_rng(seed), np.array([share for share, _ in case.periods]), []
    for _ in range(experiments):
        counts = simulated(case, lift, draw)
        low, high = evidence_of(counts).interval()
        totals = np.einsum("lpgbm->mgl", counts)
        contexts, clicks = totals[CONTEXTS].clip(1), totals[CLICKS]
        pooled = clicks.sum(axis=0) / contexts.sum(axis=0)
        gap, variance = np.diff(clicks / contexts, axis=0)[0], pooled * (1 - pooled) * (1 / contexts).sum(axis=0)
        to_win = contexts.sum(axis=0)[low > 0].min(initial=np.inf)
        missed, fooled = ((low > lift) | (high < lift)).any(), (gap**2 > 1.96**2 * variance).any()
        results.append((missed, is_mismatched(counts, shares).any(), fooled, to_win))
    return Results(*map(np.array, zip(*results, strict=True)))


def fixed_horizon(case, lift):
    """The contexts for 80% power in a single test at 5% that allows for repeat visitors, as the interval does."""
    (share, _), z = case.periods[0], NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)
    a_context = sum((1 - ctr) / ctr / part for ctr, part in ((CTR, share), (CTR * (1 + lift), 1 - share)))
    # What users' own CTRs add does not shrink with more visits: Var(ctr) / CTR² · E(rate²) / E(rate)² for each user.
    of_users = case.repeats * 0.5 * 100.99 / 1.99**2 / (case.users * share * (1 - share))
    return a_context / ((np.log1p(lift) / z) ** 2 - of_users)


def errors(experiments):
    header(
        "case", "false winner", "holds a 20% lift at every look", "false mismatch", "false winner of an ordinary test"
    )
    for name, case in CASES.items():
        equal, better = results_of(case, 0, experiments), results_of(case, 0.2, experiments, seed=1)
        row(name, *(f"{each.mean():.1%}" for each in (equal.missed, ~better.missed, equal.mismatched, equal.fooled)))


def traffic(experiments):
    header("users", "held out", "contexts to a verdict, median", "in 80% of experiments", "fixed horizon, 80% power")
    for repeats in (False, True):
        for share, contexts in ((0.5, 250_000), (0.1, 800_000)):
            case = Case(((share, 1),), contexts, repeats=repeats)
            needed = np.quantile(results_of(case, 0.2, experiments).contexts_to_win, [0.5, 0.8], method="higher")
            figures = (f"{round(each, -3):,.0f}" for each in (*needed, fixed_horizon(case, 0.2)))
            row("repeat visitors" if repeats else "all alike", f"{share:.0%}", *figures)


def main():
    experiments = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    errors(experiments)
    traffic(experiments)


if __name__ == "__main__":
    main()
