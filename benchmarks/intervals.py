"""How often the 95% intervals of `linucb evaluate` cover the truth, in simulation. Nothing here is a timing."""

from collections import Counter

from benchmarks.tables import header, row
from linucb.offline.evaluation.replay import Pace
from linucb.offline.evaluation.run import Evaluation, Plan
from linucb.offline.evaluation.verdict import verdict_of
from linucb.settings.policy import Policy
from tests.support.logged import ARMS, RULES, Site, plan_for

ESTIMATORS = ("replay", "ips", "snips", "dr")
# The mean click rate, the logged policy's epsilon, slots, and whether the judged policy learns.
CASES = {
    "uniform log, fixed policy": (0.1, 1, 1, False),
    "the same with rare clicks (0.5%)": (0.005, 1, 1, False),
    "uniform log of 3 slots, fixed policy": (0.1, 1, 3, False),
    "epsilon 0.2 log, fixed policy": (0.1, 0.2, 1, False),
    "epsilon 0.5 log of 2 slots, fixed policy": (0.1, 0.5, 2, False),
    "uniform log, learning policy": (0.1, 1, 1, True),
    "epsilon 0.2 log, learning policy": (0.1, 0.2, 1, True),
}


def watched(site, player):
    """Collects the true click rate of each choice that the player makes."""
    rates, play = [], player.play

    def recorded(round_):
        played = play(round_)
        rates.extend(site.rates(played.X, played.arms, round_.slots))
        return played

    player.play = recorded
    return rates


def coverage(mean_ctr, epsilon, count, learns, runs=200, events=4000):
    """The share of runs in which each estimator's interval holds the truth."""
    site, covered = Site(mean_ctr), Counter()
    logged, judged = site.bandit(500, l2=1, epsilon=epsilon), site.bandit(5000, alpha=0.05)
    truth = site.value(judged, count)
    for run in range(runs):
        given = {"policies": {"learning": Policy(l2=1)}} if learns else plan_for(judged)
        evaluation = Evaluation(RULES, Plan(**given, pace=Pace(seed=run)))
        rates = watched(site, evaluation.players[0]) if learns else [truth]
        evaluation.run([site.log(logged, events, count)], lambda: ARMS)
        true = sum(rates) / len(rates)
        for name, estimate in verdict_of(evaluation).results[-1].estimates.items():
            covered[name] += bool(estimate.low <= true <= estimate.high)
    return {name: times / runs for name, times in covered.items()}


def main():
    header("200 runs of 4,000 events, 8 arms", *ESTIMATORS)
    for title, case in CASES.items():
        shares = coverage(*case)
        row(title, *(f"{shares[name]:.1%}" if name in shares else "" for name in ESTIMATORS))
