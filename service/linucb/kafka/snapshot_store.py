"""The snapshots topic: manifests on its first partition, so that listing is cheap, and parts on its last."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from confluent_kafka import OFFSET_BEGINNING
from msgspec.structs import replace

from linucb.bandit.model.file import ModelFile
from linucb.core.model.snapshots import FORMAT, PART_BYTES, Kind, Manifest
from linucb.errors import Damaged
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import OutOfRange, read_partition
from linucb.kafka.producer import ReliableProducer


class SnapshotStore:
    """Lists, reads, writes and deletes snapshots. Every call blocks."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._topic = cluster, cluster.topic("snapshots")

    @cached_property
    def _producer(self) -> ReliableProducer:
        return ReliableProducer(self._cluster)

    def now_seconds(self) -> float:
        """Returns the time by the broker's clock, which dates the manifests."""
        return self._cluster.clock.now_ms() / 1000

    def manifests(self) -> list[Manifest]:
        """Returns the manifest of each snapshot, complete or not. Raises TooNew."""
        latest: dict[bytes, Manifest] = {}
        for message in read_partition(self._cluster, self._topic, 0, OFFSET_BEGINNING):
            key = message.key() or b""
            if b"/" not in key:
                latest.pop(key, None)
                with suppress(Damaged):
                    latest[key] = FORMAT.decode(message.value())
        return list(latest.values())

    def read(self, manifest: Manifest) -> ModelFile:
        """Raises Damaged or TooNew."""
        parts: dict[bytes | None, bytes] = dict.fromkeys(manifest.part_keys, b"")
        last_key = manifest.part_keys[-1]
        with suppress(OutOfRange):
            for message in read_partition(self._cluster, self._topic, manifest.partition, manifest.offset):
                if message.key() in parts:
                    parts[message.key()] = message.value() or b""
                if message.key() == last_key:
                    break
        if not all(parts.values()):
            raise Damaged(f"snapshot {manifest.name} has lost a part")
        return ModelFile.from_bytes(b"".join(parts.values()))

    def write(self, file: ModelFile, kind: Kind, version: int) -> Manifest:
        (size, pieces), cluster = file.in_pieces(), self._cluster
        partition = cluster.partitions(self._topic)[-1]
        offset = cluster.ends(self._topic, [partition])[partition]
        name = f"{kind}-{version}-{uuid.uuid4().hex[:12]}"
        manifest = Manifest(name, kind, version, self.now_seconds(), len(file.arms), size, partition, offset, False)
        self._publish(manifest)
        for part, key in zip(_parts(pieces), manifest.part_keys, strict=True):
            self._producer.send(self._topic, part, key, partition)
            self._producer.flush()
        return self.confirm(manifest)

    def confirm(self, manifest: Manifest) -> Manifest:
        """Marks a snapshot as complete, and dates it now."""
        return self._publish(replace(manifest, complete=True, time_seconds=self.now_seconds()))

    def drop(self, manifests: Iterable[Manifest]) -> None:
        # In the reverse order of writing, so that a crash leaves neither orphaned parts nor a false manifest.
        for manifest in manifests:
            self._publish(replace(manifest, complete=False))
            for key in manifest.part_keys:
                self._producer.send(self._topic, None, key, manifest.partition)
            self._producer.flush()
            self._producer.send(self._topic, None, manifest.name.encode(), 0)
            self._producer.flush()

    def _publish(self, manifest: Manifest) -> Manifest:
        self._producer.send(self._topic, FORMAT.encode(manifest), manifest.name.encode(), 0)
        self._producer.flush()
        return manifest


def _parts(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts the same bytes anew, into parts of PART_BYTES and a rest."""
    rest = bytearray()
    for piece in pieces:
        rest += piece
        while len(rest) > PART_BYTES:
            yield bytes(rest[:PART_BYTES])
            del rest[:PART_BYTES]
    yield bytes(rest)
