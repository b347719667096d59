"""What arm features are worth to a new item, in a simulated shop. Nothing here is a timing."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tables import header, row
from linucb.bandit.engine import Engine
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.learner import Learner
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.offline.catalogue import read_catalogue
from linucb.settings.loading import load_settings

START_MS, DAY_MS = 1_800_000_000_000, 86_400_000
LIVE, LIFE_DAYS, DAYS, WARM_DAYS = 300, 2, 5, 2
BATCHES_A_DAY, BATCH, FIRST = 240, 300, 1000
SIZE, STYLES = 384, 60
CATEGORIES = [f"category-{number}" for number in range(12)]
SEGMENTS = [f"segment-{number}" for number in range(5)]

VISITORS = f'[features.named]\nsegment = {{ type = "category", values = {json.dumps(SEGMENTS)} }}\n'
LABELS = f"""[arm_features.named]
category = {{ type = "category", values = {json.dumps(CATEGORIES)} }}
price = {{ type = "number", min = 0, max = 500 }}
"""
EMBEDDING = f'embedding = {{ type = "vector", size = {SIZE} }}\n'
SETTINGS = {"none": VISITORS, "category, price": VISITORS + LABELS, "and the embedding": VISITORS + LABELS + EMBEDDING}


class Shop:
    """Clicks are logistic in an item's category, price and hidden styles, and in a quality that no feature shows."""

    def __init__(self, seed):
        random, n = np.random.default_rng(seed), LIVE * (DAYS + LIFE_DAYS) // LIFE_DAYS
        self.starts = START_MS + (np.arange(n) + 1 - LIVE) * (LIFE_DAYS * DAY_MS // LIVE)
        self.categories, self.prices = random.integers(len(CATEGORIES), size=n), random.uniform(5, 500, n).round(2)
        # As in a real embedding, a few directions carry most of the variance, and all vectors share an offset.
        styles = random.normal(size=(n, STYLES)) / np.sqrt(np.arange(1, STYLES + 1))
        noise = random.normal(size=(n, SIZE)) + 2 * random.normal(size=SIZE)
        self.embeddings = (styles @ random.normal(size=(STYLES, SIZE)) + noise) / 60

        def tastes(rows):
            return (random.normal(size=(rows, 1)) + random.normal(size=(rows, len(SEGMENTS)))) / np.sqrt(2)

        by_style = styles @ tastes(STYLES)
        logits = 0.4 * tastes(len(CATEGORIES))[self.categories] + 0.4 * by_style / by_style.std()
        logits += -3.2 - self.prices[:, None] / 500 + 0.25 * random.normal(size=(n, 1))
        self.chances = 1 / (1 + np.exp(-logits))

    def write_catalogue(self, path):
        with path.open("w") as file:
            for item, start in enumerate(self.starts.tolist()):
                features = {"category": CATEGORIES[self.categories[item]], "price": self.prices[item]}
                features["embedding"] = self.embeddings[item].round(5).tolist()
                schedule = {"starts_at": start, "ends_at": start + LIFE_DAYS * DAY_MS}
                print(json.dumps({"arm": item, **features, **schedule}), file=file)

    def live(self, time_ms):
        return (self.starts <= time_ms) & (time_ms < self.starts + LIFE_DAYS * DAY_MS)


def play(shop, settings, catalogue, seed):
    """Returns the CTR of new items' first impressions, that of all, and those of a random and a perfect chooser."""
    table, random = Arms(settings.features, settings.arm_features.layout), np.random.default_rng(seed)
    for arm in read_catalogue(catalogue, settings).arms:
        table.put(arm)
    engine = Engine(table, settings.policy)
    visitors, _ = Encoder(settings.features)([{"segment": segment} for segment in SEGMENTS])
    learner = Learner(table, settings.policy, settings.contexts.outlier_factor)
    shown, first, overall = np.zeros(len(shop.starts), int), [], []
    for time_ms in range(START_MS, START_MS + DAYS * DAY_MS, DAY_MS // BATCHES_A_DAY):
        segments = random.integers(len(SEGMENTS), size=BATCH)
        X, seeds, live = visitors[segments], random.bit_generator.random_raw(BATCH), shop.live(time_ms)
        picks, _ = engine.recommend(Requests(X, seeds, np.ones(BATCH, int), times_ms=np.full(BATCH, time_ms)))
        items = picks.arms.astype(int)
        assert live[items].all()
        chances = shop.chances[items, segments]
        learner.learn(picks.arms.tolist(), X, amounts_of(1.0, 1.0 * (random.random(BATCH) < chances)), None)
        is_first = shown[items] + np.tril(items[:, None] == items, -1).sum(axis=1) < FIRST
        np.add.at(shown, items, 1)
        first.append(chances[is_first & (shop.starts[items] >= START_MS + WARM_DAYS * DAY_MS)])
        if time_ms >= START_MS + WARM_DAYS * DAY_MS:
            overall.append([chances.mean(), shop.chances[live].mean(), shop.chances[live].max(axis=0).mean()])
    return np.concatenate(first).mean(), *np.mean(overall, axis=0)


def main(seeds=3):
    results = {name: [] for name in SETTINGS}
    with tempfile.TemporaryDirectory() as folder:
        settings, catalogue = Path(folder, "linucb.toml"), Path(folder, "catalogue.jsonl")
        for seed in range(seeds):
            (shop := Shop(seed)).write_catalogue(catalogue)
            for name, text in SETTINGS.items():
                settings.write_text(text)
                results[name].append(play(shop, load_settings(settings), catalogue, seed))
    header("arm features", f"CTR of a new item's first {FIRST:,} impressions", "CTR of all impressions")
    for name, runs in results.items():
        row(name, *(f"{np.mean(each):.1%} ({min(each):.1%} to {max(each):.1%})" for each in np.array(runs).T[:2]))
    print("\nA random chooser gets {:.1%}, and a perfect one {:.1%}.".format(*np.mean(results["none"], axis=0)[2:]))
