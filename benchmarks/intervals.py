"""How often the 95% intervals of `linucb evaluate` cover the truth, in simulation. Nothing here is a timing.

RUNS sets the number of logs in each case. The cases on real probabilities need the Open Bandit sample in TEST_DATA.
"""

import os
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.learning.problems import DATA
from benchmarks.tables import header, row
from linucb.bandit.arrays import strings
from linucb.offline.evaluation.offers import Offers
from linucb.offline.evaluation.replay import Pace
from linucb.offline.evaluation.run import Evaluation, Plan
from linucb.offline.evaluation.verdict import verdict_of
from linucb.offline.logs.batch import LogBatch
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules
from tests.support.logged import ARMS, RULES, Site, greedy_part, plan_for

RUNS = int(os.environ.get("RUNS", 200))
COLUMNS = ("replay", "ips", "snips", "dr", "lift")
THOMPSON = DATA / "open-bandit" / "thompson.csv.gz"
ITEMS = [str(item) for item in range(80)]


def with_amounts(log, random):
    """Turns each click into a purchase. The amounts are log-normal with a mean of 1, so the truth stays the same."""
    return replace(log, rewards=log.rewards * random.lognormal(-0.5, 1, len(log)))


def covered(evaluation, true, logged):
    """Which of the last policy's intervals hold the truth."""
    result = verdict_of(evaluation).results[-1]
    held = {name: each.low <= true <= each.high for name, each in result.estimates.items()}
    return held | {"lift": result.lift.low <= true / logged - 1 <= result.lift.high}


def on_real_probabilities(mean_ctr=0.0042, tilt=0.0, redrawn=True, amounts=False):
    """Judges uniform choice on the Thompson log's arms and probabilities, with click rates of probability ** tilt."""
    items, probabilities = np.loadtxt(THOMPSON, delimiter=",", skiprows=1, usecols=(2, 5), unpack=True)
    n, random, rules = len(items), np.random.default_rng(0), Rules(features={"dimension": 1})
    if redrawn:  # the rows are then the population, whose weights must average 1
        probabilities *= np.mean(1 / len(ITEMS) / probabilities)
    rates = probabilities**tilt * mean_ctr / np.mean(probabilities**tilt)
    arms = strings([ITEMS[int(item)] for item in items])
    whole = LogBatch(np.arange(n), np.ones((n, 1)), None, arms, rates, probabilities, None, None, None)
    while True:
        log = whole.take(random.integers(n, size=n)) if redrawn else whole
        log = replace(log, rewards=(random.random(n) < log.rewards) * 1.0)
        log = with_amounts(log, random) if amounts else log
        evaluation = Evaluation(rules, Plan({})).run([log], Offers(lambda: ITEMS))
        yield covered(evaluation, np.average(rates, weights=1 / probabilities), mean_ctr)


def watched(site, player):
    """Collects the true click rate of each choice that the player makes."""
    rates, play = [], player.play

    def recorded(round_):
        played = play(round_)
        rates.extend(site.rates(played.X, played.arms, round_.slots))
        return played

    player.play = recorded
    return rates


def on_own_logs(mean_ctr=0.1, epsilon=1.0, count=1, judged="trained", amounts=False, events=4000):
    """Judges a `trained` policy, a `learning` one, or the `logged` one's greedy part, on the service's own logs."""
    site = Site(mean_ctr)
    logged = site.bandit(500, l2=1, epsilon=epsilon)
    fixed = greedy_part(logged) if judged == "logged" else site.bandit(5000, alpha=0.05)
    truth, logged_truth = site.value(fixed, count), site.value(logged, count)
    given = {"policies": {"learning": Policy(l2=1)}} if judged == "learning" else plan_for(fixed)
    while True:
        evaluation = Evaluation(RULES, Plan(**given, pace=Pace(seed=int(site.world.random.integers(2**32)))))
        rates = watched(site, evaluation.players[0]) if judged == "learning" else [truth]
        log = site.log(logged, events, count)
        evaluation.run([with_amounts(log, site.world.random) if amounts else log], Offers(lambda: ARMS))
        yield covered(evaluation, np.mean(rates), logged_truth)


REAL_CASES = {
    "Thompson rows as they are, 0.42% for all": partial(on_real_probabilities, redrawn=False),
    "Thompson, rare arms are worse": partial(on_real_probabilities, tilt=0.5),
    "Thompson, rare arms are better": partial(on_real_probabilities, tilt=-0.5),
    "Thompson, 5%, rare arms are worse": partial(on_real_probabilities, 0.05, tilt=0.5),
    "Thompson, 5%, amounts": partial(on_real_probabilities, 0.05, amounts=True),
}
OWN_CASES = {
    "uniform": on_own_logs,
    "uniform, 0.5%": partial(on_own_logs, 0.005),
    "epsilon 0.1, 5 slots": partial(on_own_logs, epsilon=0.1, count=5, events=2000),
    "epsilon 0.2, 3 slots, amounts": partial(on_own_logs, epsilon=0.2, count=3, amounts=True, events=2000),
    "epsilon 0.2, its own greedy part": partial(on_own_logs, epsilon=0.2, judged="logged"),
    "epsilon 0.2, a learning policy": partial(on_own_logs, epsilon=0.2, judged="learning"),
}


def coverage(case, runs):
    """The share of runs in which each interval holds the truth."""
    times = Counter()
    for _, held in zip(range(runs), case, strict=False):
        times.update({name: int(each) for name, each in held.items()})
    return {name: count / runs for name, count in times.items()}


def main():
    header(f"{RUNS} logs each", *COLUMNS)
    for title, case in ((REAL_CASES if THOMPSON.exists() else {}) | OWN_CASES).items():
        shares = coverage(case(), RUNS)
        row(title, *(f"{shares[name]:.1%}" if name in shares else "" for name in COLUMNS))
