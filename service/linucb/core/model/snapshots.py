"""Defines the manifest of a snapshot, and the rules for which snapshots are kept."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from linucb.bandit.model.formats import Format
from linucb.settings.rules import Snapshots

PART_BYTES = 900_000
_HOUR_SECONDS = 3600
_UNDO_SECONDS = 7 * 24 * _HOUR_SECONDS

Kind = Literal["periodic", "undo", "import", "result"]


class Manifest(msgspec.Struct, frozen=True):
    """Says where a model file's parts are. It is written before them, and again, complete, after them.

    An `undo` snapshot is the model just before an operator replaced it, an `import` is what replaced it, and a
    `result` is the model just after.
    """

    name: str
    kind: Kind
    version: int
    time_seconds: float
    arms: int
    size: int
    partition: int
    offset: int  # no part lies before it
    complete: bool

    @property
    def part_keys(self) -> list[bytes]:
        return [f"{self.name}/{part}".encode() for part in range(-(-self.size // PART_BYTES))]


FORMAT = Format("snapshot manifest", b"LS", 1, msgspec.msgpack.Decoder(Manifest))


def restorable(manifests: Iterable[Manifest]) -> list[Manifest]:
    """Returns the complete snapshots that a replica can restore, newest first."""
    whole = [manifest for manifest in manifests if manifest.complete and manifest.kind != "import"]
    return sorted(whole, key=lambda manifest: (manifest.version, manifest.time_seconds), reverse=True)


def retention(
    manifests: list[Manifest], rules: Snapshots, replacements: Iterable[tuple[int, str]], now_seconds: float
) -> tuple[list[Manifest], int]:
    """Returns the snapshots to delete, and the offset below which the updates topic can be trimmed."""
    periodic = [manifest for manifest in restorable(manifests) if manifest.kind == "periodic"]
    newest = list({manifest.version: manifest for manifest in periodic}.values())[: rules.keep]
    first_needed = newest[-1].version + 1 if len(newest) == rules.keep else 0
    by_hour = {manifest.time_seconds // _HOUR_SECONDS: manifest for manifest in periodic}
    kept = {manifest.name for manifest in (*newest, *list(by_hour.values())[: rules.keep_hourly])}
    kept.update(name for version, name in replacements if version >= first_needed)

    def is_obsolete(manifest: Manifest) -> bool:
        age = now_seconds - manifest.time_seconds
        if not manifest.complete or manifest.kind == "import":
            return age > _HOUR_SECONDS  # before that, its writer may still be at work
        return manifest.kind == "periodic" or age > _UNDO_SECONDS

    return [manifest for manifest in manifests if manifest.name not in kept and is_obsolete(manifest)], first_needed
