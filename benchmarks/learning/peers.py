"""Searches each peer's best settings for each problem, and adds its lost clicks to results.jsonl.

It takes hours, so what the file has already is not run again; delete a line to repeat it. Settings are searched on the
first seed. The best few then run on all seeds, and the one that loses least is kept.
"""

from functools import partial
from itertools import product

import numpy as np

from benchmarks.learning import results
from benchmarks.learning.players import LinUCB, Thompson, VowpalWabbit, lost, model_for, outcome
from benchmarks.learning.problems import REPORTING, TUNING, episodes_of
from benchmarks.tables import header, row

ALPHAS, PENALTIES = (0.03, 0.1, 0.2, 0.4, 1), (0.1, 1, 10, 100, 1000, 10_000)
EXPLORATIONS = [*(f"--squarecb --gamma_scale {scale}" for scale in (1000, 100, 10, 10_000)), "--epsilon 0.03"]
RATES = ["-l 0.5", "-l 0.1", "-l 0.02", "-l 2", "-l 0.005 --power_t 0"]


def default(episode, _):
    return LinUCB, [{"l2": 1, "model": model_for(episode)}]


def thompson(*_):
    return Thompson, [{}]


def fixed(episode, seed):
    models = [{}]
    if episode.features is not None:
        models = [{"model": "hybrid", "constant": True, "shared_l2": shared} for shared in (1, 30)]
    grid = [{"alpha": alpha, "l2": l2, **model} for alpha, l2, model in product(ALPHAS, PENALTIES, models)]
    return LinUCB, sorted(grid, key=lambda settings: lost(episode, partial(LinUCB, **settings), seed))[:3]


def vw(episode, seed):
    """Varies one choice at a time, since a whole grid would take hours."""
    crosses = ["-q UA", ""] if episode.features is None else ["-q UA -q UF", "-q UF"]
    if len(episode.batches[0].live) < 10:
        crosses = crosses[:1]
    axes = [RATES, EXPLORATIONS, crosses, [0, round(episode.delay)]]
    best, tried = tuple(axis[0] for axis in axes), {}

    def settings(choices):
        return {"arguments": " ".join(choices[:-1]).strip(), "wait": choices[-1]}

    for place, axis in enumerate(axes):
        for choice in axis:
            if (choices := (*best[:place], choice, *best[place + 1 :])) not in tried:
                tried[choices] = lost(episode, partial(VowpalWabbit, **settings(choices)), seed)
        best = min(tried, key=tried.get)
    return VowpalWabbit, [settings(choices) for choices in sorted(tried, key=tried.get)[:2]]


def main():
    header("problem", "peer", "lost clicks", "settings")
    for name, search in product(REPORTING | TUNING, (default, thompson, fixed, vw)):
        if search.__name__ not in results.load()[name]:
            episodes = episodes_of(name)
            player, finalists = search(episodes[min(episodes)], min(episodes))
            outcomes = [{"settings": each, **outcome(episodes, partial(player, **each))} for each in finalists]
            best = min(outcomes, key=lambda each: sum(each["lost"]))
            results.save(name, search.__name__, best)
            row(name, search.__name__, f"{np.mean(best['lost']):,.0f}", best["settings"])
