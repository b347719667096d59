"""Each feature through Kafka, HTTP, the command line and Python, at two sizes that nothing was tuned for. Needs wrk.

Through Kafka and in Python a context is answered and learned, after as many again with 5% clicks as a warm-up. HTTP is
driven by 256 connections. The command is `linucb ask`, from its start to its exit.
"""

import signal
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import Producer

from benchmarks import gateway
from benchmarks.stage import seconds_to_drain, staged
from benchmarks.tables import header, row
from linucb import Bandit
from tests.support.broker import real_broker
from tests.support.waiting import now_ms, until

SIZES = [(70, 5), (2200, 50)]  # arms, and buckets of a city
BACKLOG, BATCH, CLICK_RATE, DAY_MS = 20_000, 500, 0.05, 86_400_000
SECTIONS = [f"section-{number}" for number in range(7)]
SECTION = {"section": {"type": "category", "values": SECTIONS}}
RANDOM = np.random.default_rng(0)


class Feature(NamedTuple):
    """`fields` gives a context's own fields, and `entry` those of the nth arm. The rest are settings."""

    fields: Callable[[list[str]], dict] = lambda _: {}
    entry: Callable[[int], dict] = lambda _: {}
    taste: int = 0  # the size of an embedding in each context
    arm_features: dict | None = None
    at_most: dict | None = None
    holdout: float | None = None


def some(arms, count):
    return [arms[each] for each in RANDOM.choice(len(arms), count, replace=False)]


def embedding(size):
    return RANDOM.normal(size=size).round(3).tolist()


FEATURES = {
    "named features": Feature(),
    "four slots, eight exclusions": Feature(lambda arms: {"count": 4, "exclude": some(arms, 8)}),
    "30 candidates": Feature(lambda arms: {"candidates": some(arms, 30)}),
    "`explain`": Feature(lambda _: {"explain": True}),
    "an embedding of 96 in the context": Feature(taste=96),
    "arms with an embedding and a schedule": Feature(
        entry=lambda nth: {
            "features": {"section": SECTIONS[nth % 7], "text": embedding(256)},
            "ends_at": now_ms() + DAY_MS,
        },
        arm_features=SECTION | {"text": {"type": "vector", "size": 256}},
    ),
    "four slots, `where`, a pin and `at_most`": Feature(
        lambda _: {"count": 4, "where": {"section": [SECTIONS[0], *some(SECTIONS[1:], 3)]}},
        lambda nth: {"features": {"section": SECTIONS[nth % 7]}, "pin": 0 if nth else 2},
        arm_features=SECTION,
        at_most={"section": 2},
    ),
    "four slots, half held out": Feature(
        lambda arms: {"count": 4, "user_id": int(RANDOM.integers(10**9)), "baseline": arms[:4]}, holdout=0.5
    ),
}


def named(feature, buckets):
    declared = {"hour": {"type": "number", "min": 0, "max": 24}, "city": {"type": "category", "buckets": buckets}}
    return declared | ({"taste": {"type": "vector", "size": feature.taste, "columns": 12}} if feature.taste else {})


def context(feature, arms):
    features = {"hour": int(RANDOM.integers(24)), "city": f"city-{RANDOM.integers(300)}"}
    return {"features": features | ({"taste": embedding(feature.taste)} if feature.taste else {})} | feature.fields(
        arms
    )


def through_kafka(service, replica, contexts):
    producer, slots = Producer(service.client), contexts[0].get("count", 1)
    replica.send_signal(signal.SIGSTOP)
    for total in (len(contexts), 2 * len(contexts)):
        for number, each in enumerate(contexts, total - len(contexts)):
            producer.produce(service.topic("contexts"), orjson.dumps({"event_id": number, **each}))
        producer.flush()
        seconds = seconds_to_drain(service, "recommendations", replica, total, impressions=slots * total)
        for answer, *_ in list(service.answers().values())[total - len(contexts) :: round(1 / CLICK_RATE)]:
            click = {key: orjson.loads(answer.value())[key] for key in ("event_id", "arm")} | {"reward": 1}
            producer.produce(service.topic("rewards"), orjson.dumps(click))
    producer.flush()
    replica.send_signal(signal.SIGCONT)
    return len(contexts) / seconds


def through_http(service, contexts):
    bodies = service.folder / "contexts.jsonl"
    bodies.write_bytes(b"\n".join(map(orjson.dumps, contexts)))
    with gateway.ours(service) as side:
        found = gateway.turn(bodies, [], side, 3)
    assert not found["failures"]
    return found["answers"] / found["seconds"]


def through_the_command(service, context):
    options = ["--explain"] * context.get("explain", False)
    for field in context.keys() - {"features", "explain"}:
        values = [f"section={each}" for each in context[field]["section"]] if field == "where" else context[field]
        option = "--" + field.removesuffix("s").replace("_", "-")
        options += [f"{option}={value}" for value in np.atleast_1d(values)]
    started = time.perf_counter()
    result = service.run("ask", orjson.dumps(context["features"]).decode(), *options)
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - started


def in_python(bandit, contexts):
    for _ in range(2):
        started = time.perf_counter()
        for start in range(0, len(contexts), BATCH):
            columns = {field: [each[field] for each in contexts[start : start + BATCH]] for field in contexts[0]}
            X, count = columns.pop("features"), columns.pop("count", [1])[0]
            if columns.pop("explain", None):
                bandit.explain(X)
            arms = bandit.recommend(X, count=count, at_seconds=time.time(), **columns).arms
            bandit.learn(X, arms, RANDOM.random(arms.shape) < CLICK_RATE / count)
    return len(contexts) / (time.perf_counter() - started)


def measured(address, feature, count, buckets):
    arms = [f"item-{number}" for number in range(count)]
    entries = [{"arm": arm, **feature.entry(nth)} for nth, arm in enumerate(arms)]
    contexts = [context(feature, arms) for _ in range(BACKLOG)]
    settings = {
        "features": {"named": named(feature, buckets)},
        "arm_features": {"named": feature.arm_features or {}},
        "ranking": {"at_most": feature.at_most or {}},
        "experiment": {"holdout": feature.holdout} if feature.holdout else {},
        "policy": {"alpha": "auto"},
    }
    with staged(address, 0, 0, **settings) as (service, sides):
        for entry in entries:
            service.producer.produce(service.topic("arms"), orjson.dumps(entry), entry["arm"])
        service.producer.flush()
        until(lambda: service.metric("arms") == count)
        kafka, http = through_kafka(service, sides["recommendations"], contexts), through_http(service, contexts)
        cells = [f"{kafka:,.0f}", f"{http:,.0f}", f"{through_the_command(service, contexts[0]):.1f} s"]
    if feature.holdout:
        return [*cells, ""]
    bandit = Bandit(named=named(feature, buckets), arm_features=feature.arm_features, at_most=feature.at_most)
    for entry in entries:
        bandit.set_arm(**entry)
    return [*cells, f"{in_python(bandit, contexts):,.0f}"]


def main():
    """Arguments choose the features whose names contain them."""
    header("contexts a second", "arms", "Kafka", "HTTP", "`ask`", "Python")
    with real_broker() as address:
        for title, feature in FEATURES.items():
            for size in SIZES if any(word in title for word in sys.argv[1:] or [""]) else ():
                row(title, f"{size[0]:,}", *measured(address, feature, *size))


if __name__ == "__main__":
    main()
