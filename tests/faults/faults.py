"""What goes wrong, and the supervisor that starts replicas again. Faults overlap: each heals in its own time."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import cycle

from confluent_kafka import ElectionType, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions

from linucb.kafka.consumer import GROUPS
from tests.faults.patches import skewed_by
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
_YEAR_SECONDS = 365 * 86_400
# How far ahead the clock of each replica is, in the order of their starts.
_SKEWS = [0, 0.6 * WINDOW_SECONDS, 0, -_YEAR_SECONDS, 0, _YEAR_SECONDS, 0, -0.6 * WINDOW_SECONDS]


def schedule(count, seed, kinds=KINDS):
    draw, planned = random.Random(seed), []
    while len(planned) < count:
        one_round = list(Counter(kinds).elements() if planned else kinds)
        planned += draw.sample(one_round, len(one_round))
    return planned[:count]


class Faults:
    """Has a method for each of KINDS. `crashes` has the number and status of each replica that died unasked."""

    def __init__(self, service, brokers, seed, env, *, with_accidents):
        """With accidents, every second replica has a wrong clock, and the groups are deleted in a long outage."""
        self.counts, self.crashes, self.leader_moves = Counter(), [], 0
        self._service, self._brokers, self._random, self._env = service, brokers, random.Random(seed), env
        self._wanted, self._members, self._ready, self._thaws = 3, [], set(), {}
        self._all_down_until, self._restart, self._leaders = 0.0, None, {}
        self.accidents, self._with_accidents, self._turn = Counter(), with_accidents, threading.Lock()
        self._skews, self._outages = cycle(_SKEWS if with_accidents else [0]), cycle([WINDOW_SECONDS, 0, 0])

    def inflict(self, kind):
        """Waits for a replica that is at work, so that no fault is wasted."""
        until(lambda: self.tend() or self._turn.acquire(blocking=False), 900)
        try:
            until(lambda: self.tend() or self._working(), 300)
            getattr(self, kind)()
        finally:
            self._turn.release()
        self.counts[kind] += 1

    @contextmanager
    def suspended(self):
        """For another thread: all replicas are at work when the block begins, and no fault comes until it ends."""
        with self._turn:
            until(self._is_whole, 300)
            yield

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
            if skew := next(self._skews):
                self.accidents["replicas with a wrong clock"] += 1
            self._members.append(self._service.launch(self._env | (skewed_by(skew) if skew else {})))

    def wait(self, seconds):
        deadline = time.monotonic() + seconds
        until(lambda: self.tend() or time.monotonic() >= deadline, seconds + 60)

    def heal(self):
        """Returns once the brokers and all wanted replicas are at work, and the others have gone."""
        self._await_brokers()
        until(lambda: self.tend() or self._is_whole(), 300)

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
        """One time in three, none starts again for a window."""
        outage_seconds = next(self._outages)
        if deletes_groups := outage_seconds and self._with_accidents:
            self._await_brokers()  # an admin client can abort its process if a group's coordinator restarts
        for replica in list(self._members):
            self._dismiss(replica, signal.SIGKILL)
        self._all_down_until = time.monotonic() + outage_seconds
        if deletes_groups:
            until(self._delete_groups, 120)
            self.accidents["delete: groups"] += 1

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

    def _delete_groups(self):
        """Whether they are all gone. Kafka refuses while a group still has a member."""
        admin = AdminClient(self._service.client)  # one that has seen a coordinator restart can wait for it for ever
        futures = admin.delete_consumer_groups(
            [f"{self._service.name}.{g}" for g in GROUPS.values()], request_timeout=5
        )
        errors = [future.exception() for future in futures.values()]
        return all(error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND for error in errors if error)

    def _is_whole(self):
        return len(self._working()) == len(self._service.running()) == self._wanted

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
