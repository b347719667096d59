"""The whole loop in one process, with lists for topics and a clock that moves only when told to."""

import itertools

import numpy as np
import orjson

from linucb.bandit.model.file import ModelFile
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.core.decide.rewards import Forward
from linucb.core.join.changes import Outcome
from linucb.core.join.writer import PartitionState, next_update
from linucb.core.journal import records as journal
from linucb.core.model import updates
from linucb.core.model.catalogue import valid_arms
from linucb.core.model.model import Model, genesis_for
from linucb.core.model.summary import summary_of
from linucb.settings.rules import Rules
from tests.support.deployment import X, merged
from tests.support.oracle import PlainJoin, recomputed

START_MS = 1_800_000_000_000


def encoded(event):
    return event if event is None or isinstance(event, bytes) else orjson.dumps(event)


class Loop:
    """Settings are given as keywords, a dict for each table. Nothing is learned until `learn`.

    `journal` holds the records of each partition, and `updates` the value at each version.
    """

    def __init__(self, arm_limit=None, **settings):
        self._settings = {"arms": ["a", "b"], "policy": {"alpha": 1}, "journal": {"partitions": 3}}
        self.configure(**settings)
        genesis = genesis_for(self.rules.features, self.rules.journal.partitions)
        genesis.arm_limit = arm_limit or genesis.arm_limit
        self.model, self.updates = Model.begin(genesis), [updates.FORMAT.encode(genesis)]
        self.model.describe_arms(self.rules.arm_features.layout)
        self.journal = [[] for _ in range(genesis.partitions)]
        self.now_ms, self.snapshots, self.dead_letters, self.outliers = START_MS, {}, [], 0
        self._outcomes, self._ids = np.zeros(len(Outcome), int), itertools.count()
        self.take_over()
        self.submit(updates.Starting(list(self.rules.arms)))

    def configure(self, **settings):
        self._settings = merged(self._settings, settings)
        self.rules = Rules(**self._settings)
        self.responder, self.forward = (
            Responder(self.rules, JsonCodec(self.rules)),
            Forward(self.rules, JsonCodec(self.rules)),
        )

    def contexts(self, events, age_ms=0, frozen_ms=0):
        """The answer to each, or None where there is no id to answer to. Decide ran `frozen_ms` ago."""
        values, answers, then_ms = list(map(encoded, events)), {}, self.now_ms - frozen_ms
        times_ms = np.full(len(values), then_ms - age_ms)
        for draft in self.responder.decided_portions(lambda: self.model, values, times_ms, {}, lambda: then_ms):
            answers.update(self.deliver(draft, values))
        return [orjson.loads(answers.get(index, "null")) for index in range(len(values))]

    def deliver(self, draft, values):
        """Journals a decided portion, and returns its encoded answers by input."""
        outputs = self.responder.answers(draft, values, self.now_ms)
        for record in [*draft.decision.records, *self.forward.cancel(outputs.unseen, self.now_ms)]:
            self.append(record.partition, record.value)
        self.dead_letters += [refusal for _, refusal in sorted(outputs.refusals.items())]
        self.outliers += draft.decision.outliers
        return dict([*zip(*outputs.recommended, strict=True), *zip(*outputs.refused, strict=True)])

    def context(self, features=X, **fields):
        return {"event_id": f"e{next(self._ids)}", "features": features, **fields}

    def ask(self, features=X, **fields):
        return self.contexts([self.context(features, **fields)])[0]

    def rewards(self, events):
        """The refusals, by index."""
        records, refusals = self.forward(list(map(encoded, events)), np.full(len(events), self.now_ms))
        for record in records:
            self.append(record.partition, record.value)
        self.dead_letters += refusals.values()
        return refusals

    def reward(self, answer, reward=1, **fields):
        return self.rewards([{"event_id": answer["event_id"], "reward": reward, **fields}]).get(0)

    def train(self, arm="a", reward=1, features=X):
        self.reward(self.ask(features, candidates=[arm]), reward)
        return self.learn()

    def edit(self, *events):
        """Records for the arms topic, each an event or (key, value). Returns the refusals."""
        records = [each if isinstance(each, tuple) else (str(each["arm"]).encode(), encoded(each)) for each in events]
        arms, refusals = valid_arms(self.model, records, self.now_ms)
        start = self.model.state.arms_offsets.get(0, 0)
        assert self.submit(updates.Catalogue(0, start, start + len(records), arms, self.now_ms))
        return refusals

    def append(self, partition, value):
        assert len(value) <= 1_000_000, "a broker would refuse this journal record"
        self.journal[partition].append(journal.JournalRecord(len(self.journal[partition]), self.now_ms, value))

    def submit(self, record):
        """Whether the model took it."""
        self.updates.append(value := updates.FORMAT.encode(record))
        assert len(value) <= 1_000_000, "a broker would refuse this update"
        return self.model.apply(len(self.updates) - 1, updates.FORMAT.decode(value), self.snapshots.__getitem__)

    def fold(self):
        for partition, writer in self.writers.items():
            writer.fold(self.model, self.journal[partition][journal.offset_of(writer.join.position) :])

    def learn(self):
        """Takes the whole journal into the model, and returns the arms as `model show` has them."""
        self.fold()
        while written := next_update(self.model, self.writers, self.now_ms):
            assert self.submit(written[0])
            self._outcomes += written[1].outcomes
        return self.arms()

    def wait(self, seconds):
        """Lets time pass, and marks the windows that it closes."""
        self.learn()
        self.now_ms += round(seconds * 1000)
        for partition, writer in self.writers.items():
            if below := writer.join.closable_below(self.now_ms):
                self.append(partition, journal.FORMAT.encode(journal.Mark(below)))
        return self.learn()

    def take_over(self):
        """A new writer, which has only the model to go by."""
        self.writers = {partition: PartitionState(self.model, partition) for partition in range(len(self.journal))}

    def snapshot(self):
        return self.model.to_file(self.rules.policy).to_bytes()

    def restored(self):
        return Model.from_file(ModelFile.from_bytes(self.snapshot()))

    def restart(self):
        self.model = self.restored()
        self.take_over()

    def replace(self, snapshot, catalogue=False):
        name = f"import-{len(self.snapshots)}"
        self.snapshots[name] = ModelFile.from_bytes(snapshot)
        assert self.submit(updates.Replace(name, catalogue))

    def arms(self):
        return {arm: vars(shown) for arm, shown in summary_of(self.model, self.rules.policy).arms.items()}

    @property
    def outcomes(self):
        """The counts that are not zero, by the outcome's name in lower case."""
        return {outcome.name.lower(): int(self._outcomes[outcome]) for outcome in Outcome if self._outcomes[outcome]}

    @property
    def pending(self):
        return sum(writer.join.pending for writer in self.writers.values())

    def recomputed(self):
        """A PlainLinUCB that has learned the journal."""
        width = self.rules.features.width
        joins = [PlainJoin(width) for _ in self.journal]
        for join, records in zip(joins, self.journal, strict=True):
            for record in records:
                join.read(*record)
        return recomputed(joins, width)


def tangled(seed, partitions=1, learning=True, between=lambda loop, draw: None):
    """A Loop after traffic in which ids collide in every way, and settings change. `between` runs each turn."""
    draw = np.random.default_rng(seed)
    loop = Loop(features={"dimension": 2}, journal={"partitions": partitions}, policy={"position_weights": [1, 0.5]})

    def one_of(*choices):
        return choices[draw.integers(len(choices))]

    for turn in range(90):
        if turn % 15 == 0:
            rewards = {"silence": one_of("no_click", "ignore"), "max": 3, "window_seconds": one_of(10, 30)}
            loop.configure(rewards=rewards, journal={"max_open_events": one_of(4, 25, 60, None)})
            loop.submit(one_of(updates.Pause("hand"), *[updates.Resume()] * 4))
        ids, kind = (turn // 2 + draw.integers(8, size=draw.integers(1, 6))).tolist(), draw.random()
        if kind < 0.45:
            offers = [{"candidates": one_of(["a"], ["a"], ["a", "b", "c"]), "count": 1 + each % 3} for each in ids]
            events = [loop.context(draw.random(2).tolist(), event_id=a, **b) for a, b in zip(ids, offers, strict=True)]
            loop.contexts(events, frozen_ms=one_of(*[0] * 9, 40_000))
        elif kind < 0.9:
            arms, amounts = (None, None, "a", "b"), (1, 1, 0, -1, -1, 0.5, 3)
            loop.rewards([{"event_id": each, "reward": one_of(*amounts), "arm": one_of(*arms)} for each in ids])
        else:
            partition = draw.integers(partitions)
            mark = journal.Mark(max(len(loop.journal[partition]) + 1 - draw.integers(9).item(), 0))
            loop.append(partition, journal.FORMAT.encode(mark))
        loop.now_ms += 1000
        if learning and draw.random() < 0.2:
            loop.learn()
        between(loop, draw)
    return loop
