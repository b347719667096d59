"""One bandit on a broker, driven from outside as an application and an operator would."""

import gc
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from contextlib import closing
from functools import cached_property
from pathlib import Path

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from linucb.core.model.summary import summary_of
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.settings.loading import load_settings
from tests.support.waiting import now_ms, until

X = [1, 0, 0, 0, 0, 0]
LINUCB = [sys.executable, "-m", "linucb"]


def inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {inline(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(inline, value))}]" if isinstance(value, list | tuple) else json.dumps(value)


def toml(settings, path=""):
    tables = {key: value for key, value in settings.items() if isinstance(value, dict)}
    lines = [f"{json.dumps(key)} = {inline(value)}\n" for key, value in settings.items() if key not in tables]
    for key, table in tables.items():
        lines.append(f"[{path}{json.dumps(key)}]\n{toml(table, f'{path}{json.dumps(key)}.')}")
    return "".join(lines)


def merged(base, over):
    both = {key: merged(base[key], over[key]) for key in over if isinstance(base.get(key), dict)}
    return {**base, **over, **both}


class Replica:
    COMMAND = "serve"

    def __init__(self, config, log, env=None):
        self._log = log
        with log.open("wb") as stderr:
            command = [*LINUCB, self.COMMAND, "--config", config]
            self.process = subprocess.Popen(command, stderr=stderr, env={**os.environ, **(env or {})})

    def logs(self, event=None):
        entries = [orjson.loads(line) for line in self._log.read_bytes().split(b"\n")[:-1]]
        return [entry for entry in entries if event in (None, entry["event"])]

    def get(self, path):
        """The status and the body."""
        (listening,) = until(lambda: self._alive() and self.logs("listening"))
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{listening['port']}{path}", timeout=20) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def ready(self):
        until(lambda: self._alive() and self.logs("ready") and self.get("/readyz")[0] == 200)
        return self

    def metric(self, name, **labels):
        """The sum of the samples of `linucb_<name>` that have these labels."""
        samples = [
            each for family in text_string_to_metric_families(self.get("/metrics")[1]) for each in family.samples
        ]
        return sum(s.value for s in samples if s.name == f"linucb_{name}" and labels.items() <= s.labels.items())

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(number)
        return self.process.wait(40)

    def kill(self):
        return self.stop(signal.SIGKILL)

    def _alive(self):
        assert self.process.poll() is None, self._log.read_text()[-3000:]
        return True


class Deployment:
    """Settings are given as keywords, a dict for each table. `client` holds the test's own Kafka properties."""

    def __init__(self, address, folder, client=None, **settings):
        self.folder, self.replicas = Path(folder), []
        usual = {
            "name": f"test-{uuid.uuid4().hex[:10]}",
            "arms": ["a", "b"],
            "kafka": {"bootstrap.servers": address},
            "topics": {"partitions": 2},
            "journal": {"partitions": 3},
            "policy": {"alpha": 1},
            "http": {"port": 0},
        }
        self.settings = merged(usual, settings)
        self.name, self.client = self.settings["name"], client or {"bootstrap.servers": address}
        self.admin = AdminClient(self.client)
        self.producer = Producer({**self.client, "linger.ms": 1, "enable.idempotence": True})
        self._answers, self._reader = {}, None

    def topic(self, role):
        renamed = self.settings["topics"].get(role.replace("-", "_"))
        return renamed if isinstance(renamed, str) else f"{self.name}.{role}"

    @property
    def window_seconds(self):
        return self.settings.get("rewards", {}).get("window_seconds", 600)

    def config(self, **overrides):
        path = self.folder / f"{uuid.uuid4().hex[:8]}.toml"
        path.write_text(toml(merged(self.settings, overrides)))
        return path

    def create(self, role, partitions, config=None):
        name = self.topic(role)
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result()
        until(lambda: self.admin.list_topics(name, 10).topics[name].partitions)

    def launch(self, env=None, **overrides):
        """A replica, without waiting for it."""
        self.replicas.append(
            Replica(self.config(**overrides), self.folder / f"{self.name}-{len(self.replicas)}.log", env)
        )
        return self.replicas[-1]

    def start(self, env=None, **overrides):
        return self.launch(env, **overrides).ready()

    def run(self, *arguments, env=None, input="", **overrides):
        """Runs a `linucb` command to its end."""
        command = [*LINUCB, *map(str, arguments), "--config", self.config(**overrides)]
        return subprocess.run(command, capture_output=True, text=True, input=input, env={**os.environ, **(env or {})})

    def send(self, role, event, **options):
        """`event` is bytes, None for a tombstone, or anything for JSON. The options are those of `produce`."""
        value = event if event is None or isinstance(event, bytes) else orjson.dumps(event)
        self.producer.produce(self.topic(role), value, **options)
        assert self.producer.flush(30) == 0

    def answers(self):
        """Every answer that the topic holds now, as Kafka messages: a list for each event id."""
        self._gather()
        for partition in self._reader.assignment():
            start, end = self._reader.get_watermark_offsets(partition, 30)
            while max(self._reader.position([partition])[0].offset, start) < end:
                self._gather()
        return self._answers

    def answer(self, event_id):
        return orjson.loads(until(lambda: self._gather().get(event_id))[0].value())

    def ask(self, features=X, **fields):
        context = {"event_id": uuid.uuid4().hex, "features": features, **fields}
        self.send("contexts", context, timestamp=self.context_time())
        return self.answer(str(context["event_id"]))

    def context_time(self):
        """Ahead if the window is short, so that a stall expires no context. Windows close by the broker's stamps."""
        return now_ms() + 60_000 * ("window_seconds" in self.settings.get("rewards", {}))

    def reward(self, answer, reward=1, **fields):
        self.send("rewards", {"event_id": answer["event_id"], "reward": reward, **fields})

    def train(self, arm="a"):
        """One click for `arm`; returns once every running replica has learned it."""
        clicks = self.model()["arms"].get(arm, {}).get("clicks", 0)
        self.reward(self.ask(candidates=[arm]))
        return self.model_when(lambda arms: arms.get(arm, {}).get("clicks") == clicks + 1)

    @cached_property
    def cluster(self):
        return Cluster(load_settings(self.config(kafka={"security.protocol": "PLAINTEXT", **self.client})))

    def model(self):
        """What `linucb model show --json` prints. It is read in this process, which is much quicker."""
        summary = summary_of(restore(self.cluster), self.cluster.settings.policy, now_ms())
        return orjson.loads(orjson.dumps(summary, option=orjson.OPT_SERIALIZE_NUMPY))

    def model_when(self, condition):
        """The first model whose arms meet `condition`, once every running replica has it."""
        model = until(lambda: condition((found := self.model())["arms"]) and found)
        until(lambda: all(replica.metric("model_version") >= model["version"] for replica in self.running()))
        return model

    def running(self):
        return [replica for replica in self.replicas if replica.process.poll() is None]

    def metric(self, name, **labels):
        """Summed over the running replicas."""
        return sum(replica.metric(name, **labels) for replica in self.running())

    def read(self, role):
        """All that a topic holds now."""
        with closing(self._assigned(self.topic(role), {"enable.partition.eof": True})) as reader:
            unfinished, messages = {each.partition for each in reader.assignment()}, []
            while unfinished:
                for message in reader.consume(10_000, 0.05):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
        return messages

    def close(self):
        for replica in self.running():
            replica.kill()
        if self._reader:
            self._reader.close()
        if vars(self).pop("cluster", None):
            gc.collect()  # a cluster is in a cycle with its client, whose threads would go on polling

    def _gather(self):
        """The answers that have reached the reader, which may be behind the topic."""
        if not self._reader:
            self._reader = self._assigned(self.topic("recommendations"))
        while messages := self._reader.consume(10_000, 0.01):
            for message in messages:
                if not message.error():
                    self._answers.setdefault(orjson.loads(message.value())["event_id"], []).append(message)
        return self._answers

    def _assigned(self, topic, extra=None):
        quick = {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10, "enable.auto.commit": False}
        reader = Consumer({**self.client, "group.id": "test-reader", **quick, **(extra or {})})
        partitions = until(lambda: reader.list_topics(topic, 10).topics[topic].partitions)
        reader.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
        return reader
