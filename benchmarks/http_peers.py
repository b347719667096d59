"""The FastAPI services that the gateway is timed against. Run as `python -m benchmarks.http_peers KIND PORT ARMS`.

Each is one uvicorn worker, since its model is in that process's memory, and keeps nothing through a crash. An
impression waits a second for its click, and is then learned once.
"""

import asyncio
import gc
import itertools
import random
import sys
import time
import uuid
from collections import OrderedDict
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

WINDOW_SECONDS = 1


class Context(BaseModel):
    features: list[float]


class Recommendation(BaseModel):
    event_id: str
    arm: str


class Reward(BaseModel):
    event_id: str
    reward: float


@dataclass(slots=True)
class Impression:
    features: Any
    arm: int
    probability: float
    closes: float = 0
    reward: float = 0


class ContextualBandits:
    """Its calls cost much more than their rows, so requests that arrive together share one, and so does learning."""

    learn_every_seconds = 0.25

    def __init__(self, arms):
        from contextualbandits.online import LinUCB

        self.bandit = LinUCB(arms, alpha=1.0, fit_intercept=False, use_float=True, ucb_from_empty=True, njobs=1)
        self.waiting = []

    async def choose(self, features):
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self._choose_for_all)
        self.waiting.append((features, chosen := loop.create_future()))
        return await chosen

    def _choose_for_all(self):
        waiting, self.waiting = self.waiting, []
        X = np.array([features for features, _ in waiting], np.float32)
        for (_, chosen), x, arm in zip(waiting, X, self.bandit.predict(X).tolist(), strict=True):
            chosen.set_result(Impression(x, arm, 1))

    def learn(self, impressions):
        columns = zip(*((each.features, each.arm, each.reward) for each in impressions), strict=True)
        self.bandit.partial_fit(*map(np.array, columns))


class VowpalWabbit:
    """Its cheapest bandit, with epsilon-greedy exploration. It learns row by row, so often and in short pauses."""

    learn_every_seconds = 0.005
    epsilon = 0.05

    def __init__(self, arms):
        from vowpalwabbit import Workspace

        self.arms, self.workspace = arms, Workspace(f"--cb {arms} --quiet")

    async def choose(self, features):
        text = "| " + " ".join([f"{column}:{value}" for column, value in enumerate(features)])
        best = self.workspace.predict(text)
        arm = random.randint(1, self.arms) if random.random() < self.epsilon else best
        return Impression(text, arm, self.epsilon / self.arms + (1 - self.epsilon) * (arm == best))

    def learn(self, impressions):
        for each in impressions:
            self.workspace.learn(f"{each.arm}:{-each.reward}:{each.probability} {each.features}")


def service(model):
    shown, learned = OrderedDict(), {"impressions": 0, "clicks": 0}

    async def learn():
        while True:
            await asyncio.sleep(model.learn_every_seconds)
            now = time.monotonic()
            due = list(itertools.takewhile(lambda event_id: shown[event_id].closes <= now, shown))  # noqa: B023
            if closed := [shown.pop(event_id) for event_id in due]:
                model.learn(closed)
                learned["impressions"] += len(closed)
                learned["clicks"] += sum(each.reward > 0 for each in closed)

    @asynccontextmanager
    async def lifespan(_):
        learning = asyncio.create_task(learn())
        gc.freeze()
        yield
        learning.cancel()

    app = FastAPI(lifespan=lifespan)

    @app.post("/v1/recommend")
    async def recommend(context: Context) -> Recommendation:
        event_id, impression = uuid.uuid4().hex, await model.choose(context.features)
        impression.closes, shown[event_id] = time.monotonic() + WINDOW_SECONDS, impression
        return Recommendation(event_id=event_id, arm=str(impression.arm))

    @app.post("/v1/rewards", status_code=202)
    async def reward(event: Reward) -> None:
        if impression := shown.get(event.event_id):
            impression.reward = event.reward

    @app.get("/learned")
    async def totals() -> dict[str, int]:
        return learned

    return app


PEERS = {"contextualbandits": ContextualBandits, "Vowpal Wabbit": VowpalWabbit}

if __name__ == "__main__":
    kind, port, arms = sys.argv[1:]
    options = {"loop": "uvloop", "http": "httptools", "access_log": False, "log_level": "warning"}
    uvicorn.run(service(PEERS[kind](int(arms))), host="127.0.0.1", port=int(port), proxy_headers=False, **options)
