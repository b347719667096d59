"""What goes wrong, and the supervisor that starts replicas again. Faults overlap: each heals in its own time."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import NewPartitions

from tests.support.waiting import until

SESSION_SECONDS, WINDOW_SECONDS = 6, 12
# How often each comes in a round of faults, after a first round that has each once.
KINDS = {
    "kill": 5,
    "freeze_past_session": 2,
    "freeze_past_window": 2,
    "terminate": 3,
    "add_replica": 2,
    "remove_replica": 2,
    "kill_all": 1,
    "restart_broker": 2,
    "add_partition": 1,
}


def schedule(count, seed, kinds=KINDS):
    draw, planned = random.Random(seed), []
    while len(planned) < count:
        one_round = list(Counter(kinds).elements() if planned else kinds)
        planned += draw.sample(one_round, len(one_round))
    return planned[:count]


class Faults:
    """Has a method for each of KINDS. `crashes` has the number and status of each replica that died unasked."""

    def __init__(self, service, brokers, seed, env):
        self.counts, self.crashes, self.leader_moves = Counter(), [], 0
        self._service, self._brokers, self._random, self._env = service, brokers, random.Random(seed), env
        self._wanted, self._members, self._ready, self._thaws = 3, [], set(), {}
        self._all_down_until, self._restart, self._leaders = 0.0, None, {}

    def inflict(self, kind):
        """Waits for a replica that is at work, so that no fault is wasted."""
        until(lambda: self.tend() or self._working(), 300)
        getattr(self, kind)()
        self.counts[kind] += 1

    def tend(self):
        now = time.monotonic()
        for replica in [replica for replica, due in self._thaws.items() if due <= now]:
            replica.process.send_signal(signal.SIGCONT)
            del self._thaws[replica]
        for replica in [replica for replica in self._members if replica.process.poll() is not None]:
            self._members.remove(replica)
            # One that cannot reach Kafka at its start is right to exit.
            if replica.process.returncode < 0 or replica.logs("ready"):
                self.crashes.append((self._service.replicas.index(replica), replica.process.returncode))
        while len(self._members) < self._wanted and now >= self._all_down_until:
            self._members.append(self._service.launch(self._env))

    def wait(self, seconds):
        deadline = time.monotonic() + seconds
        until(lambda: self.tend() or time.monotonic() >= deadline, seconds + 60)

    def heal(self):
        """Returns once the brokers and all wanted replicas are at work, and the others have gone."""
        self._await_brokers()
        until(lambda: self.tend() or len(self._working()) == len(self._service.running()) == self._wanted, 300)

    def kill(self):
        self._dismiss(self._victim(), signal.SIGKILL)

    def terminate(self):
        self._dismiss(self._victim(), signal.SIGTERM)

    def freeze_past_session(self):
        self._freeze(SESSION_SECONDS + 2)

    def freeze_past_window(self):
        self._freeze(WINDOW_SECONDS + 3)

    def add_replica(self):
        self._wanted += 1

    def remove_replica(self):
        """The last one is replaced instead."""
        self._wanted = max(self._wanted - 1, 1)
        self.terminate()

    def kill_all(self):
        for replica in list(self._members):
            self._dismiss(replica, signal.SIGKILL)
        self._all_down_until = time.monotonic() + self._random.choice([0, 0, WINDOW_SECONDS])

    def restart_broker(self):
        """One at a time, by SIGKILL or SIGTERM. Its partitions' leaders move away, and are then moved back."""
        self._await_brokers()
        arguments = self._random.choice(self._brokers), self._random.random() < 0.5
        self._restart = threading.Thread(target=self._cycle, args=arguments, daemon=True)
        self._restart.start()

    def add_partition(self):
        topic, admin = self._service.topic(self._random.choice(["contexts", "rewards"])), self._service.admin

        def added():
            self.tend()
            with suppress(KafkaException):
                count = len(admin.list_topics(topic, 2).topics[topic].partitions)
                return admin.create_partitions([NewPartitions(topic, count + 1)])[topic].result() is None

        until(added, 300)

    def _working(self):
        self._ready.update(each for each in self._members if each not in self._ready and each.logs("ready"))
        return [each for each in self._members if each in self._ready and each not in self._thaws]

    def _victim(self):
        return self._random.choice(self._working())

    def _dismiss(self, replica, number):
        self._members.remove(replica)
        replica.process.send_signal(number)

    def _freeze(self, seconds):
        replica = self._victim()
        replica.process.send_signal(signal.SIGSTOP)
        self._thaws[replica] = time.monotonic() + seconds

    def _await_brokers(self):
        until(lambda: self.tend() or not (self._restart and self._restart.is_alive()), 400)

    def _cycle(self, broker, kill):
        until(self._is_replicated, 120)
        broker.stop(kill=kill)
        broker.start()
        broker.wait_until_ready()
        until(self._is_replicated, 120)
        with suppress(KafkaException):
            self._service.admin.elect_leaders(ElectionType.PREFERRED).result()

    def _is_replicated(self):
        """Also counts the leaders that have moved since it last looked."""
        try:
            topics = self._service.admin.list_topics(timeout=2).topics
        except KafkaException:
            return False
        partitions = {(name, each.id): each for name, topic in topics.items() for each in topic.partitions.values()}
        leaders = {key: each.leader for key, each in partitions.items() if each.leader >= 0}
        self.leader_moves += sum(self._leaders.get(key, leader) != leader for key, leader in leaders.items())
        self._leaders.update(leaders)
        return all(each.leader >= 0 and len(each.isrs) == len(each.replicas) for each in partitions.values())
