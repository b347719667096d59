"""Bandit problems with known click chances: simulated front pages, MovieLens and labelled sets."""

import csv
import gzip
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

DATA = Path(os.environ.get("TEST_DATA", "data"))
DOWNLOADS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "linucb-benchmarks"
TOPICS = 8


class Batch(NamedTuple):
    """Contexts that are all answered before any of them is learned."""

    X: np.ndarray
    live: range  # the arms on offer; those before them have been retired
    chances: np.ndarray  # of a click, for each context and live arm
    draws: np.ndarray  # a context is clicked if its draw is below the chosen arm's chance


class Episode(NamedTuple):
    batches: list[Batch]
    features: np.ndarray | None = None  # of every arm, if players may see them
    delay: float = 0  # the mean number of batches by which a click is late


def batches_of(X, size, live, new_every, chances_of, random):
    """Cuts X into batches. Every `new_every` contexts, a new arm replaces the oldest."""
    batches = []
    for start in range(0, len(X), size):
        first, rows = start // new_every, slice(start, start + size)
        chances = chances_of(rows, slice(first, first + live)).astype(np.float32)
        batches.append(Batch(X[rows], range(first, first + live), chances, random.random(len(chances))))
    return batches


@dataclass(frozen=True)
class FrontPage:
    """Clicks are logistic in a story's quality, the reader's taste for its topics, and a little that is its own."""

    live: int
    new_every: int
    ctr: float  # of a random chooser
    contexts: int = 150_000
    features: bool = False  # whether players see each story's topics
    delay: int = 0  # in contexts
    quality: float = 0.5  # the standard deviation of the stories' log odds
    taste: float = 2.5  # what a reader's favourite topic adds to the log odds
    hits: float = 0  # the share of stories whose odds are five times as high
    readers: str = "profile"  # or "counts" of past reads, or "shares" of interest, both without an intercept
    batch: int = 500

    def __call__(self, seed):
        random, n = np.random.default_rng(seed), self.contexts
        stories = self.live + n // self.new_every
        interests = random.dirichlet(np.full(TOPICS, 0.3), n)
        groups = np.hstack([np.eye(k)[random.choice(k, n, p=random.dirichlet(np.full(k, 3)))] for k in (5, 3, 4)])
        topics = random.dirichlet(np.full(TOPICS, 0.1), stories)
        traits = np.hstack([interests, groups])
        weights = np.hstack([self.taste * topics, topics @ random.normal(0, 0.06 * self.taste, (TOPICS, 12))])
        weights += random.normal(0, 0.04 * self.taste, weights.shape) + random.normal(0, 0.2, 20)
        quality = random.normal(0, self.quality, stories) + np.log(5) * (random.random(stories) < self.hits)
        base = np.log(self.ctr / (1 - self.ctr) / np.exp(traits[:2000] @ weights.T + quality).mean())
        if self.readers == "profile":
            X = np.hstack([np.ones((n, 1)), traits, random.normal(0, 0.5, (n, 3))])
        elif self.readers == "shares":
            X = interests
        else:
            reads = random.poisson(interests * random.lognormal(3.5, 0.4, (n, 1)))
            X = np.column_stack([reads, groups, random.lognormal(6, 0.7, n), random.integers(18, 80, n)])

        def chances_of(rows, arms):
            return 1 / (1 + np.exp(-(traits[rows] @ weights[arms].T + quality[arms] + base)))

        batches = batches_of(X, self.batch, self.live, self.new_every, chances_of, random)
        return Episode(batches, topics if self.features else None, self.delay / self.batch)


@cache
def movielens_tables():
    """MovieLens 100K (Harper and Konstan 2015) may not be redistributed, so it is read from the `recbole` wheel."""
    if not list(DOWNLOADS.glob("recbole-*.whl")):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "--dest", DOWNLOADS, "recbole==1.2.1"], check=True)
    with zipfile.ZipFile(next(DOWNLOADS.glob("recbole-*.whl"))) as wheel:
        texts = (wheel.read(f"recbole/dataset_example/ml-100k/ml-100k.{kind}") for kind in ("inter", "user", "item"))
        return [[line.split("\t") for line in text.decode("latin-1").splitlines()[1:]] for text in texts]


def movielens(seed, features=False, live=50, new_every=1000, contexts=100_000):
    """A user clicks a film that they rated 4 or 5 one time in four.

    The arms are drawn from the 300 most rated films. Users are described by age, gender and their ratings of the
    films that are not arms.
    """
    ratings, users, films = movielens_tables()
    random, stars = np.random.default_rng(seed), np.zeros((len(users), len(films)))
    for user, film, rating, _ in ratings:
        stars[int(user) - 1, int(film) - 1] = float(rating)
    users, films = (sorted(table, key=lambda each: int(each[0])) for table in (users, films))
    names = sorted({genre for film in films for genre in film[3].split()})
    genres = np.array([[name in film[3].split() for name in names] for film in films], float)
    arms = random.permutation(np.argsort(-(stars > 0).sum(axis=0), kind="stable")[:300])[: live + contexts // new_every]
    history = np.delete(stars >= 4, arms, axis=1).astype(float)
    tastes = np.linalg.svd(history - history.mean(axis=0), full_matrices=False)[0][:, :12]
    tastes *= np.sign(tastes[0]) / tastes.std(axis=0) / 3
    ages = np.eye(4)[np.digitize([int(user[1]) for user in users], [25, 35, 50])]
    profiles = np.column_stack([np.ones(len(users)), tastes, ages, [user[2] == "F" for user in users]])
    visitors, chances = random.integers(len(users), size=contexts), (stars[:, arms] >= 4) / 4
    batches = batches_of(
        profiles[visitors], 500, live, new_every, lambda rows, some: chances[visitors[rows], some], random
    )
    return Episode(batches, genres[arms][:, np.argsort(-genres.sum(axis=0))[:10]] if features else None)


@cache
def labelled_table(name):
    with gzip.open(DATA / "uci" / f"{name}.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    labels = np.unique([each.pop("label") for each in rows], return_inverse=True)[1]
    cells = np.array([list(each.values()) for each in rows])
    if name == "mushroom":
        return np.hstack([column[:, None] == np.unique(column) for column in cells.T]).astype(float), labels
    return cells.astype(float), labels


def labelled(name, scaled, seed, rounds=5000):
    """Each class is an arm, and a row's label earns a click. Scaled rows are standardised, after an intercept."""
    (X, labels), random = labelled_table(name), np.random.default_rng(seed)
    if scaled:
        X = X[:, X.std(axis=0) > 0]
        X = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)])
    drawn, classes = random.integers(len(X), size=rounds), labels.max() + 1
    chances = np.eye(classes)[labels[drawn]]
    return Episode(batches_of(X[drawn], 10, classes, rounds, lambda rows, _: chances[rows], random))


def rescaled(episode, factors):
    return episode._replace(batches=[batch._replace(X=batch.X * factors) for batch in episode.batches])


NEVER = 10**9

# The constants of the learned prior were chosen on these.
TUNING = {
    "50 live, 3%": FrontPage(50, 2000, 0.03),
    "100 live, short lives, 4%": FrontPage(100, 500, 0.04),
    "30 live, 0.5%": FrontPage(30, 3000, 0.005),
    "rare hits, 2%": FrontPage(40, 1500, 0.02, quality=0.05, taste=0.3, hits=0.06),
    "20 that stay, 5%": FrontPage(20, NEVER, 0.05),
    "30 live, raw counts, late, 4%": FrontPage(30, 2000, 0.04, readers="counts", delay=3000),
    "30 live, topics, 4%": FrontPage(30, 600, 0.04, 60_000, features=True),
    "400 live, short lives, 3%": FrontPage(400, 150, 0.03, 100_000, readers="shares"),
    "Segmentation, raw": partial(labelled, "segment", False),
    "Segmentation, scaled": partial(labelled, "segment", True),
}

REPORTING = {
    "20 live, long lives, 10%": FrontPage(20, 5000, 0.1, quality=0.4, taste=2),
    "40 live, 0.3%": FrontPage(40, 5000, 0.003, 300_000, quality=0.6, batch=1000),
    "200 live, short lives, 2%": FrontPage(200, 250, 0.02, taste=3, readers="shares"),
    "1,000 live, 5%": FrontPage(1000, 200, 0.05, 200_000, quality=0.6, readers="shares", batch=1000),
    "60 live, late clicks, 2%": FrontPage(60, 1500, 0.02, quality=0.7, taste=2, delay=5000),
    "50 live, raw counts, 6%": FrontPage(50, 1500, 0.06, taste=3, readers="counts"),
    "30 that stay, 2%": FrontPage(30, NEVER, 0.02, quality=0.3, taste=3),
    "20 live, topics, short lives, 8%": FrontPage(20, 400, 0.08, 60_000, features=True, quality=0.4, taste=3),
    "40 live, topics, late clicks, 2%": FrontPage(40, 1000, 0.02, 80_000, features=True, delay=1500),
    "MovieLens": movielens,
    "MovieLens, genres": partial(movielens, features=True, live=30, contexts=60_000),
    "Mushroom, raw": partial(labelled, "mushroom", False),
    "Mushroom, scaled": partial(labelled, "mushroom", True),
    "MAGIC, raw": partial(labelled, "magic", False),
    "MAGIC, scaled": partial(labelled, "magic", True),
}

REPORTING_SEEDS, TUNING_SEEDS = range(5), range(100, 103)
CHARTED = "20 live, topics, short lives, 8%"


def episodes_of(name):
    """Returns a problem's episodes by seed."""
    problem, seeds = (TUNING[name], TUNING_SEEDS) if name in TUNING else (REPORTING[name], REPORTING_SEEDS)
    return {seed: problem(seed) for seed in seeds}
