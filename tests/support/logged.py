"""Simulated logs, with the true value of any policy on them."""

import tempfile
from pathlib import Path

import numpy as np
import orjson

from linucb import Bandit
from linucb.bandit.arrays import strings
from linucb.offline.evaluation.offers import Offers
from linucb.offline.evaluation.run import Evaluation
from linucb.offline.logs.batch import LogBatch
from linucb.settings.layout import Layout
from linucb.settings.rules import Rules
from linucb.simulation.environment import Environment

ARMS = list("abcdefgh")
RULES = Rules(features={"dimension": 4})
SEEN = np.array([1.0, 0.6, 0.4, 0.3, 0.25])  # how often each slot is looked at


class Site:
    def __init__(self, mean_ctr=0.1):
        self.world = Environment(Layout(dimension=4), seed=1, mean_ctr=mean_ctr)

    def rates(self, X, arms, slots=0):
        return np.vecdot(X, self.world.click_rates(arms.tolist())) * SEEN[slots]

    def bandit(self, trained_on=0, **policy):
        bandit = Bandit(ARMS, 4, seed=int(self.world.random.integers(2**32)), **policy)
        if trained_on:
            log = self.log(self.bandit(epsilon=1), trained_on)
            bandit.learn(log.X, log.arms, log.rewards)
        return bandit

    def log(self, bandit, events, count=1):
        """One event a second."""
        X, _ = self.world.readers(events)
        choices = bandit.recommend(X, count=count)
        X, arms, slots = X.repeat(count, axis=0), choices.arms.ravel(), np.tile(np.arange(count), events)
        rewards = (self.world.random.random(len(X)) < self.rates(X, arms, slots)).astype(float)
        seconds = np.arange(events).repeat(count)
        ids = strings(list(map(str, seconds.tolist())))
        return LogBatch(
            np.arange(len(X)), X, None, arms, rewards, choices.probabilities.ravel(), slots, seconds * 1.0, ids
        )

    def value(self, bandit, count=1, events=200_000):
        log = self.log(bandit, events, count)
        return self.rates(log.X, log.arms, log.slots).mean()


def greedy_part(bandit):
    with tempfile.TemporaryDirectory() as folder:
        bandit.save(Path(folder, "model"))
        return Bandit.load(Path(folder, "model"), epsilon=0)


def plan_for(bandit):
    """The part of a Plan that holds a trained bandit still."""
    return {"policies": {"fixed": bandit._engine.policy}, "start": bandit._engine.arms, "learns": False}


def evaluated(log, plan, rules=RULES):
    return Evaluation(rules, plan).run([log], Offers(lambda: ARMS))


def write_log(path, log, without=()):
    columns = {
        "event_id": log.event_ids,
        "time_ms": log.seconds * 1000 + 1.7e12,
        "arm": log.arms,
        "position": log.slots,
        "reward": log.rewards,
        "probability": log.probabilities,
        "features": log.X,
    }
    kept = {name: column.tolist() for name, column in columns.items() if name not in without}
    rows = (dict(zip(kept, values, strict=True)) for values in zip(*kept.values(), strict=True))
    path.write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return path
