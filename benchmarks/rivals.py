"""What the service is timed against. Run as `python -m benchmarks.rivals KIND ADDRESS NAME ARMS`."""

import gc
import sys

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer


def echo(contexts, *_):
    return [{"event_id": each.get("event_id") or each["request"]["id"], "arm": "0", "score": 0.5} for each in contexts]


class PlainLoop:
    """contextualbandits, with rewards joined in dicts. Nothing that it holds survives a crash."""

    def __init__(self, arms):
        from contextualbandits.online import LinUCB

        self.bandit = LinUCB(arms, alpha=1.0, fit_intercept=False, use_float=True, ucb_from_empty=True, njobs=1)
        self.shown, self.early = {}, {}

    def __call__(self, contexts, rewards):
        late = [reward for reward in rewards if reward["event_id"] in self.shown]
        self.early.update((reward["event_id"], reward["reward"]) for reward in rewards)
        if late:
            X, arms = zip(*(self.shown[reward["event_id"]] for reward in late), strict=True)
            self.bandit.partial_fit(np.array(X), np.array(arms), np.array([reward["reward"] for reward in late]))
        if not contexts:
            return []
        ids = [context["event_id"] for context in contexts]
        X = np.array([context["features"] for context in contexts], np.float32)
        arms = self.bandit.predict(X)
        self.bandit.partial_fit(X, arms, np.array([self.early.pop(event_id, 0) for event_id in ids]))
        arms = arms.tolist()
        self.shown.update(zip(ids, zip(X, arms, strict=True), strict=True))
        return [{"event_id": event_id, "arm": arm} for event_id, arm in zip(ids, arms, strict=True)]


def run(kind, address, name, arms):
    gc.disable()
    common = {"bootstrap.servers": address, "socket.nagle.disable": True, "log_level": 3}
    reading = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 2, "session.timeout.ms": 280_000}
    contexts, rewards = (Consumer({**common, **reading, "group.id": f"{name}.{kind}.{n}"}) for n in range(2))
    contexts.subscribe([f"{name}.contexts"], on_assign=lambda *_: print("ready", flush=True))
    rewards.subscribe([f"{name}.rewards"])
    producer = Producer({**common, "enable.idempotence": True, "linger.ms": 0 if kind == "journaling-echo" else 5})
    answer, topic = PlainLoop(int(arms)) if kind == "plain-loop" else echo, f"{name}.{kind}"
    while True:
        first = contexts.poll(0.05)
        messages = [first, *contexts.consume(8000, 0)] if first else []
        clicks = [orjson.loads(each.value()) for each in rewards.consume(100_000, 0)] if kind == "plain-loop" else []
        answers = answer([orjson.loads(message.value()) for message in messages], clicks)
        if kind == "journaling-echo" and messages:
            producer.produce(f"{name}.echo-journal", b"".join(message.value() for message in messages[:1000]))
            producer.flush()
        for message, each in zip(messages, answers, strict=True):
            try:
                producer.produce(topic, orjson.dumps(each), message.key(), message.partition())
            except BufferError:
                producer.flush()
                producer.produce(topic, orjson.dumps(each), message.key(), message.partition())
        producer.poll(0)


if __name__ == "__main__":
    run(*sys.argv[1:])
