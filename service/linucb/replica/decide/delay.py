"""Parks the records whose schema has not been fetched yet, and lets all others pass.

A parked record is neither committed nor bookmarked, and nor is any record behind it. So a crash loses none, and no
window closes while a reward waits here.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from confluent_kafka import Consumer, Message, TopicPartition

import linucb.registry
from linucb.errors import Failure, Refusal
from linucb.kafka.cluster import Cluster
from linucb.registry.framing import framed_values, schema_keys
from linucb.registry.wanted import wanted_of
from linucb.settings.service import Settings
from linucb.telemetry.health import UNREADY_AFTER_SECONDS, Health
from linucb.telemetry.logs import log
from linucb.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from linucb.registry.answers import AnswerWriter
    from linucb.registry.schemas import Schemas

MOST_BYTES = 32 * 2**20  # of each input; beyond it, the partitions that have parked records are paused
_RECORD_BYTES = 500  # what a parked record takes beside its key and value
_RELEASED_A_TURN = 2000

Partition = tuple[str, int]


class Registry(NamedTuple):
    """What a replica keeps of the registry from one run to the next."""

    settings: Settings
    schemas: "Schemas"
    delayed: dict[str, int]  # how many records are parked, by role


def open_registry(settings: Settings) -> Registry | None:
    return Registry(settings, linucb.registry.open_registry(settings), {}) if settings.schema_registry else None


def answer_writer(registry: Registry | None, cluster: Cluster) -> "AnswerWriter | None":
    """Returns None if answers are JSON. Otherwise it blocks until the registry has their schema."""
    if not registry or registry.settings.answers.format == "json":
        return None
    from linucb.registry.answers import AnswerWriter
    from linucb.registry.client import Unavailable
    from linucb.registry.schemas import RETRY_SECONDS

    while True:
        try:
            writer = AnswerWriter(registry.settings, registry.schemas.client)
        except Unavailable as error:
            log.warning("waiting to register the answers' schema", detail=str(error))
            cluster.health.set_unready("answers", f"the answers' schema is not registered: {error}")
            if not cluster.health.sleep(RETRY_SECONDS):
                raise Failure("stopped before the answers' schema was registered") from None
        else:
            cluster.health.set_ready("answers")
            return writer


class Delay:
    """Stands between one input's consumer and Decide. Without a registry it does nothing."""

    def __init__(self, registry: Registry | None, role: str, health: Health, metrics: Metrics) -> None:
        self._registry, self._role, self._health, self._metrics = registry, role, health, metrics
        self._wanted = registry and wanted_of(registry.settings, role)
        self._parked: defaultdict[bytes, list[Message]] = defaultdict(list)  # by schema key
        self._released: deque[Message] = deque()  # their schemas have a verdict, and they wait for their turn
        self._sizes: defaultdict[Partition, OrderedDict[int, int]] = defaultdict(OrderedDict)  # of both, by offset
        self._bytes, self._verdicts, self._paused = 0, -1, set[Partition]()
        self._report()

    def admit(self, records: list[Message], consumer: Consumer) -> list[Message]:
        """Returns the records that can be read now: some that were parked, then those of these that need not be."""
        if not self._registry:
            return records
        schemas, keys = self._registry.schemas, schema_keys(framed_values(records))
        missing = set(filter(schemas.is_missing, filter(None, set(keys))))
        if not missing and not self._sizes:
            return records
        if not self._sizes:
            cause = f"{self._role} have long been waiting for the schema registry; the log names the cause"
            self._health.set_unready(f"{self._role} delayed", cause, UNREADY_AFTER_SECONDS)
        admitted = self._release(schemas)
        for record, key in zip(records, keys, strict=True):
            if key in missing:
                self._park(record, key)
            else:
                admitted.append(record)
        if missing:
            schemas.request(Counter(key for key in keys if key in missing))
        self._pause_if_full(consumer)
        self._report()
        return admitted

    def values_of(self, messages: list[Message]) -> tuple[list[bytes | None], dict[int, Refusal]]:
        """Returns the JSON of admitted records. One that cannot be read is None, with a refusal under its index."""
        if not self._registry or not self._wanted:
            return list(map(Message.value, messages)), {}
        return self._registry.schemas.to_json(framed_values(messages), self._wanted)

    def first_offsets(self) -> dict[Partition, int]:
        """Returns the offset of each partition's first record that has not been admitted."""
        return {partition: next(iter(sizes)) for partition, sizes in self._sizes.items()}

    def drop(self, partitions: Iterable[Partition], consumer: Consumer) -> None:
        """Forgets the records of partitions that will be read again, here or by another replica."""
        if not (dropped := self._sizes.keys() & set(partitions)):
            return
        self._bytes -= sum(sum(self._sizes.pop(partition).values()) for partition in dropped)
        self._released = deque(each for each in self._released if _partition_of(each) not in dropped)
        for key, records in list(self._parked.items()):
            records[:] = (each for each in records if _partition_of(each) not in dropped)
            if not records:
                del self._parked[key]
        self._pause_if_full(consumer)
        self._report()

    def _park(self, record: Message, key: bytes) -> None:
        size = len(record) + len(record.key() or b"") + _RECORD_BYTES
        self._parked[key].append(record)
        self._sizes[_partition_of(record)][record.offset() or 0] = size
        self._bytes += size

    def _release(self, schemas: "Schemas") -> list[Message]:
        if self._verdicts != (verdicts := schemas.verdicts):
            self._verdicts = verdicts
            for key in schemas.settled(set(self._parked)):
                self._released += self._parked.pop(key)
        records = [self._released.popleft() for _ in range(min(len(self._released), _RELEASED_A_TURN))]
        for record in records:
            sizes = self._sizes[partition := _partition_of(record)]
            self._bytes -= sizes.pop(record.offset() or 0)
            if not sizes:
                del self._sizes[partition]
        return records

    def _pause_if_full(self, consumer: Consumer) -> None:
        """A pause throws away what was fetched ahead, so it lasts until half the room is free."""
        is_full = self._bytes > (MOST_BYTES // 2 if self._paused else MOST_BYTES)
        paused = set(self._sizes) if is_full else set()
        if stopping := paused - self._paused:
            log.warning("too many records wait for their schema; pausing their partitions", input=self._role)
            consumer.pause([TopicPartition(*each) for each in stopping])
        if resuming := self._paused - paused:
            consumer.resume([TopicPartition(*each) for each in resuming])
        self._paused = paused

    def _report(self) -> None:
        if self._registry:
            self._registry.delayed[self._role] = sum(map(len, self._sizes.values()))
            self._metrics.delayed.set(sum(self._registry.delayed.values()))
            if not self._sizes:
                self._health.set_ready(f"{self._role} delayed")


def _partition_of(record: Message) -> Partition:
    return record.topic() or "", record.partition() or 0
