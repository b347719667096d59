"""A plain loop around contextualbandits that does the front page's job. Nothing that it holds survives a crash.

Run it as `python -m benchmarks.front_page.peer ADDRESS NAME`.
"""

import gc
import sys
from itertools import chain, repeat

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer
from contextualbandits.online import LinUCB
from xxhash import xxh3_64_intdigest

from benchmarks.front_page.workload import CITY_BUCKETS, DEVICES, INTERESTS, SLOTS, FrontPage

_DEVICE = {name: 4 + column for column, name in enumerate(DEVICES)}
_INTEREST = {name: 7 + column for column, name in enumerate(INTERESTS)}
_FIRST_CITY = 13


def features_of(visitors):
    X, rows = np.zeros((len(visitors), _FIRST_CITY + CITY_BUCKETS), np.float32), np.arange(len(visitors))
    X[:, 0] = 1
    X[:, 1] = np.array([visitor["age"] for visitor in visitors]) / 45 - 1
    X[:, 2] = np.array([visitor["visits"] for visitor in visitors]) / 25 - 1
    X[:, 3] = [visitor["member"] for visitor in visitors]
    X[rows, [_DEVICE[visitor["device"]] for visitor in visitors]] = 1
    X[rows, [_FIRST_CITY + xxh3_64_intdigest(each["geo"]["city"].encode()) % CITY_BUCKETS for each in visitors]] = 1
    X[cells([visitor["interests"] for visitor in visitors], _INTEREST)] = 1
    return X


def cells(lists, column_of):
    rows = np.arange(len(lists)).repeat(list(map(len, lists)))
    columns = np.fromiter(map(column_of.get, chain.from_iterable(lists), repeat(-1)), np.int64, len(rows))
    return rows[columns >= 0], columns[columns >= 0]


class PlainLoop:
    def __init__(self):
        self.stories = FrontPage().stories
        self.bandit = LinUCB(len(self.stories), 0.3, fit_intercept=False, use_float=True, ucb_from_empty=True, njobs=1)
        self.column_of, self.shown = {story: column for column, story in enumerate(self.stories)}, {}

    def edit(self, story, value):
        if value is None:
            self.bandit.drop_arm(self.stories.index(story))
            self.bandit.choice_names = None  # so that arms are still named by their places, which is fastest
            self.stories.remove(story)
        else:
            self.bandit.add_arm()
            self.stories.append(story)
        self.column_of = {story: column for column, story in enumerate(self.stories)}

    def learn(self, events):
        clicks = [event["properties"] for event in events if event["event"] == "Story Clicked"]
        if clicks := [click for click in clicks if click["story"] in self.column_of]:
            X = np.array([self.shown[click["request_id"]] for click in clicks])
            arms = np.array([self.column_of[click["story"]] for click in clicks])
            self.bandit.partial_fit(X, arms, np.ones(len(clicks)))

    def answer(self, contexts):
        requests, X = [each["request"] for each in contexts], features_of([each["visitor"] for each in contexts])
        scores = self.bandit.decision_function(X)
        if "stories" in requests[0]:
            scores[cells([request["stories"] for request in requests], self.column_of)] += 1000
        scores[cells([request["seen"] for request in requests], self.column_of)] = -np.inf
        best = np.argpartition(scores, -SLOTS, axis=1)[:, -SLOTS:]
        best = np.take_along_axis(best, (-np.take_along_axis(scores, best, axis=1)).argsort(axis=1), axis=1)
        self.bandit.partial_fit(X.repeat(SLOTS, axis=0), best.ravel(), np.zeros(best.size))
        ids = [request["id"] for request in requests]
        self.shown.update(zip(ids, X, strict=True))
        stories, scores = (
            np.array(self.stories, object)[best].tolist(),
            np.take_along_axis(scores, best, axis=1).tolist(),
        )
        return [
            {"event_id": event_id, "ranking": [{"arm": arm, "score": score} for arm, score in zip(*row, strict=False)]}
            for event_id, *row in zip(ids, stories, scores, strict=True)
        ]


def run(address, name):
    gc.disable()
    common = {"bootstrap.servers": address, "socket.nagle.disable": True, "log_level": 3}
    reading = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 2, "session.timeout.ms": 280_000}
    contexts, tracking, arms = (Consumer({**common, **reading, "group.id": f"{name}.peer.{n}"}) for n in range(3))
    contexts.subscribe([f"{name}.contexts"], on_assign=lambda *_: print("ready", flush=True))
    tracking.subscribe([f"{name}.peer-tracking"])
    arms.subscribe([f"{name}.arms"])
    producer, loop = Producer({**common, "enable.idempotence": True, "queue.buffering.max.messages": 0}), PlainLoop()
    topic = f"{name}.peer"
    while True:
        first = contexts.poll(0.05)
        messages = [first, *contexts.consume(8000, 0)] if first else []
        for edit in arms.consume(1000, 0):
            loop.edit(edit.key().decode(), edit.value())
        loop.learn([orjson.loads(each.value()) for each in tracking.consume(100_000, 0)])
        answers = loop.answer([orjson.loads(message.value()) for message in messages]) if messages else []
        for message, answer in zip(messages, answers, strict=True):
            producer.produce(topic, orjson.dumps(answer), message.key(), message.partition(), headers=message.headers())
        producer.poll(0)


if __name__ == "__main__":
    run(*sys.argv[1:])
