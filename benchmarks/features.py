"""What each feature costs in the loop, from JSON contexts to answers and a learned model, without Kafka.

Batches of 2,000 go through Decide, Join, the writer and the model, with 5% clicks unless the row says otherwise.
"""

import statistics
import time
from functools import partial

import numpy as np
import orjson

from benchmarks.tables import header, row
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.core.decide.rewards import Forward
from linucb.core.join.writer import PartitionState, next_update
from linucb.core.model import updates
from linucb.core.model.model import Model, genesis_for
from linucb.events import Arm
from linucb.settings.rules import Rules

BATCH, ROUNDS = 2000, 9
random = np.random.default_rng(0)
NAMED = {
    "age": {"type": "number", "min": 13, "max": 90},
    "member": {"type": "boolean"},
    "device": {"type": "category", "values": ["ios", "android", "web"]},
    "city": {"type": "category", "buckets": 16},
    "tags": {"type": "categories", "values": list("abcd")},
    "both": {"type": "cross", "of": ["device", "age"]},
}
OTHER_FIELDS = {f"field-{number}": {"text": "some words", "n": number} for number in range(25)}


def vector(dimension=32):
    return (random.normal(size=dimension) / np.sqrt(dimension)).round(4).tolist()


def some(count, arms):
    return [f"arm-{number}" for number in random.choice(arms, count, replace=False)]


def person():
    age, city = random.integers(13, 90, 2).tolist()
    return {"age": age, "member": age > 40, "device": "ios", "city": f"city-{city}", "tags": ["a", "c"]}


def cost(extra=dict, *, arms=100, dimension=32, click_every=20, **settings):
    """Microseconds a context to answer, and to learn."""
    policy = {"l2": 1} | settings.pop("policy", {})
    rules = Rules(**{"features": {"dimension": dimension}, "policy": policy} | settings)
    model = Model.begin(genesis_for(rules.features, rules.journal.partitions))
    catalogue = [Arm(f"arm-{number}", features=vector(4)) for number in range(arms)]
    model.apply(1, updates.Catalogue(0, 0, 1, catalogue), None)
    responder, forward, offset, times = Responder(rules, JsonCodec(rules)), Forward(rules, JsonCodec(rules)), 0, []
    shares = {partition: PartitionState(model, partition) for partition in range(rules.journal.partitions)}
    for turn in range(ROUNDS):
        ids, now = range(turn * BATCH, (turn + 1) * BATCH), 1000 * turn
        contexts = [orjson.dumps({"event_id": n, "features": vector(dimension), **extra()}) for n in ids]
        started = time.perf_counter()
        drafts = list(responder.decided_portions(lambda: model, contexts, np.full(BATCH, now), {}, partial(int, now)))
        answers = [answer for draft in drafts for answer in draft.answers]
        answering = time.perf_counter() - started
        assert len(answers) == BATCH, drafts[0].decision.refusals
        clicks = [orjson.dumps(orjson.loads(answer) | {"reward": 1}) for answer in answers[::click_every]]
        records = [record for draft in drafts for record in draft.decision.records]
        started, by_partition = time.perf_counter(), {}
        for record in records + forward(clicks, np.full(len(clicks), now))[0]:
            by_partition.setdefault(record.partition, []).append((offset := offset + 1, now, record.value))
        for partition, records in by_partition.items():
            shares[partition].fold(model, records)
        while written := next_update(model, shares, now):
            model.apply(model.version + 1, updates.FORMAT.decode(updates.FORMAT.encode(written[0])), None)
        responder.decide.engines.of(model).solver.refresh()
        times.append((answering, time.perf_counter() - started))
    return [statistics.median(column) / BATCH * 1e6 for column in zip(*times[2:], strict=True)]


CASES = {
    "plain": cost,
    "six named features, 32 columns": lambda: cost(lambda: {"features": person()}, features={"named": NAMED}),
    "`[fields]`": lambda: cost(lambda: {"features": {"user": vector()}}, fields={"features": "features.user"}),
    "`[fields]`, in 1 KB of other fields": lambda: cost(
        lambda: {"features": {"user": vector()}, **OTHER_FIELDS}, fields={"features": "features.user"}
    ),
    "`exclude` of 5": lambda: cost(lambda: {"exclude": some(5, 100)}),
    "`deadline_ms`": lambda: cost(lambda: {"deadline_ms": 2**50}),
    "`epsilon` 0.1": lambda: cost(policy={"epsilon": 0.1}),
    "rankings of 5, with position weights": lambda: cost(lambda: {"count": 5}, policy={"position_weights": [1, 0.5]}),
    "`explain`": lambda: cost(lambda: {"explain": True}),
    "hybrid, 4 arm features": lambda: cost(policy={"model": "hybrid"}),
    "hybrid, 4 arm features, 2,000 arms": lambda: cost(arms=2000, policy={"model": "hybrid"}),
    "plain, 2,000 arms": lambda: cost(arms=2000),
    "forgetting": lambda: cost(policy={"half_life_seconds": 60}),
    "a reward for every context": lambda: cost(click_every=1),
    "20 candidates": lambda: cost(lambda: {"candidates": some(20, 100)}),
    "5 candidates with their own features": lambda: cost(
        lambda: {"candidates": [{"arm": arm, "features": vector()} for arm in some(5, 100)]}
    ),
    "6 features, 20 candidates of 20": lambda: cost(lambda: {"candidates": some(20, 20)}, arms=20, dimension=6),
    "6 features, 20 candidates of 50,000": lambda: cost(
        lambda: {"candidates": some(20, 50_000)}, arms=50_000, dimension=6
    ),
}


def main():
    header("100 x 32 unless stated, µs a context", "answering", "learning")
    for title, case in CASES.items():
        row(title, *(f"{each:.1f}" for each in case()))
