"""Learning at once against learning when the window closes, on the product's loop. Nothing here is a timing."""

from collections import defaultdict

import numpy as np

from benchmarks.tables import header, row
from linucb.settings.layout import Layout
from linucb.simulation.environment import Environment
from tests.support.memory import Loop

ARMS, MEAN_CTR, WINDOW_SECONDS, DELAY_SECONDS, STEP_SECONDS = 20, 0.04, 600, 60, 5
ALPHAS, SEEDS = (0.01, 0.1, 0.3, 1), (0, 1)
PROBLEMS = {  # an arm's life, contexts a second, and the length of the run; times in seconds
    "25 minutes": (1500, 50, 3600),
    "4 hours": (14_400, 15, 14_400),
    "the whole run": (None, 50, 3600),
}


def catalogue_at(second, life):
    """Arms are replaced one at a time, evenly spaced."""
    oldest = second * ARMS // life if life else 0
    return [str(arm) for arm in range(oldest, oldest + ARMS)]


def lost(life, rate, seconds, alpha, seed, *, at_once):
    """The share of a perfect chooser's expected clicks that the loop does not get.

    To hold impressions until their windows close, the loop ignores silence, and hears every outcome just
    before the window ends.
    """
    rewards = {"window_seconds": WINDOW_SECONDS, "silence": "no_click" if at_once else "ignore"}
    loop = Loop(arms=[], policy={"alpha": alpha, "l2": 1}, rewards=rewards, journal={"partitions": 1})
    world, arms, due = Environment(Layout(), seed, MEAN_CTR), [], defaultdict(list)
    won = perfect = 0.0
    for second in range(0, seconds, STEP_SECONDS):
        if (current := catalogue_at(second, life)) != arms:
            retired = [{"arm": arm, "status": "retired"} for arm in arms if arm not in current]
            loop.edit(*retired, *({"arm": arm} for arm in current if arm not in arms))
            arms = current
        features, interests = world.readers(rate * STEP_SECONDS)
        answers = loop.contexts([loop.context(x) for x in features.tolist()])
        chances = interests @ world.click_rates(arms).T
        chosen = chances[np.arange(len(answers)), [int(answer["arm"]) - int(arms[0]) for answer in answers]]
        won, perfect = won + chosen.sum(), perfect + chances.max(axis=1).sum()
        schedule(due, second // STEP_SECONDS, answers, chosen, world.random, at_once)
        if arrived := due.pop(second // STEP_SECONDS, None):
            loop.rewards(arrived)
        loop.wait(STEP_SECONDS)
    return 1 - won / perfect


def schedule(due, step, answers, chances, random, at_once):
    delays = random.exponential(DELAY_SECONDS, len(answers))
    clicks = (random.random(len(answers)) < chances) & (delays < WINDOW_SECONDS)
    if at_once:
        for nth in clicks.nonzero()[0]:
            due[step + int(delays[nth] // STEP_SECONDS)].append({"event_id": answers[nth]["event_id"], "reward": 1})
    else:
        outcomes = zip(answers, clicks.tolist(), strict=True)
        due[step + WINDOW_SECONDS // STEP_SECONDS - 1] = [{"event_id": a["event_id"], "reward": c} for a, c in outcomes]


def main():
    header("arms live for", "learning", *(f"alpha {alpha}" for alpha in ALPHAS))
    for title, problem in PROBLEMS.items():
        for way, at_once in {"when the window closes": False, "at once": True}.items():
            means = (np.mean([lost(*problem, alpha, seed, at_once=at_once) for seed in SEEDS]) for alpha in ALPHAS)
            row(title, way, *(f"{mean:.1%}" for mean in means))
