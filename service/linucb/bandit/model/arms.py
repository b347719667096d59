"""The table of arms: each one's id, entry in the catalogue and sums.

The arrays are longer than the table and zero past its end, so index -1 is always a blank arm. That is the
index of an id that the table does not hold.
"""

from collections.abc import Sequence
from copy import copy
from enum import IntEnum
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, Strings, Table, blocks, strings, with_rows
from linucb.bandit.features.arm_encoder import ArmEncoder, Values, as_given, labels_in
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import DECAY_PER_TICK, Clock
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.retired import RetiredIds, RetiredSums, trimmed
from linucb.bandit.model.statistics import IMPRESSIONS, WEIGHT, Sums
from linucb.bandit.model.woodbury import RecentRows
from linucb.errors import Refusal, quoted
from linucb.events import PLACEMENT, Arm
from linucb.limits import MAX_COUNT
from linucb.settings.layout import Layout

UNKNOWN = -1

_PLACEMENT = ("starts_ms", "ends_ms", "pins")  # the arrays of an event's PLACEMENT
_ENTRY = ("status", "features", "values", *_PLACEMENT)
_BY_ARM = ("ids", "hashes", "changed_at", *_ENTRY)


class Status(IntEnum):
    UNLISTED = 0  # only ever a candidate
    STARTING = 1  # active only because the settings list it
    ACTIVE = 2
    PAUSED = 3
    RETIRED = 4

    @property
    def word(self) -> str:
        return "active" if self is Status.STARTING else self.name.lower()


def is_active(status: Ints) -> Mask:
    return (status >= Status.STARTING) & (status <= Status.ACTIVE)


def is_listed(status: Ints) -> Mask:
    return (status >= Status.STARTING) & (status <= Status.PAUSED)


class Arms:
    """Everything that a bandit has learned, and its catalogue. It takes no locks: one thread changes it."""

    def __init__(self, layout: Layout, arm_layout: Layout | None = None) -> None:
        self.layout, self.encoder = layout, ArmEncoder(arm_layout, layout.width)
        self.clock = Clock()
        self.index: dict[str, int] = {}
        self.ids: Strings = np.zeros(1, object)
        self.hashes: Hashes = np.zeros(1, np.uint64)
        self.status: Ints = np.zeros(1, np.int64)
        self.features: Floats = self.encoder([[]])
        self.values: Table = np.zeros(1, object)  # what `features` encode, or 0 where they are the list as given
        # The schedule in Unix milliseconds, and the pinned slot from 1. Each is 0 for an arm that has none.
        self.starts_ms: Ints = np.zeros(1, np.int64)
        self.ends_ms: Ints = np.zeros(1, np.int64)
        self.pins: Ints = np.zeros(1, np.int64)
        self.sums = Sums.zeros(1, layout.width)
        self.retired = RetiredIds()  # retired arms that were evicted from the table
        self.retired_sums = RetiredSums(layout.width)
        self.prior: Prior | None = None  # assigning another makes a solver solve every arm again
        # Revisions tell a solver what to solve again, in any later table of the same lineage.
        self.lineage = object()
        self.revision = self.catalogue_revision = 1
        self.changed_at: Ints = np.zeros(1, np.int64)
        self.recent = RecentRows()

    def __len__(self) -> int:
        return len(self.index)

    @property
    def arm_layout(self) -> Layout | None:
        """The named arm features in force, or None if arms have plain lists."""
        return self.encoder.layout

    def find(self, ids: Sequence[str]) -> Ints:
        """Returns the index of each id, or UNKNOWN."""
        return np.fromiter(map(self.index.get, ids, repeat(UNKNOWN)), np.int64, len(ids))

    def enter(self, ids: Sequence[str]) -> Ints:
        """Returns the index of each id, after adding the unknown ones to the table as unlisted arms."""
        if UNKNOWN in (arms := self.find(ids)):
            self._append([arm for arm in dict.fromkeys(ids) if arm not in self.index])
            return self.find(ids)
        return arms

    def status_of(self, ids: Sequence[str], arms: Ints | None = None) -> Ints:
        """Returns each id's status, even that of an evicted retired arm. `arms` is `find(ids)`, if at hand."""
        arms = self.find(ids) if arms is None else arms
        status: Ints = self.status[arms]
        if self.retired:
            is_retired = self.retired.contains(self.hashes_of(ids, arms))
            status[is_retired & (status == Status.UNLISTED.value)] = Status.RETIRED
        return status

    def hashes_of(self, ids: Sequence[str], arms: Ints) -> Hashes:
        """Returns the hash of each id. `arms` is `find(ids)`, so only the unknown ones are hashed anew."""
        hashes = self.hashes[arms]
        new = (arms == UNKNOWN).nonzero()[0]
        hashes[new] = hashes_of([ids[each] for each in new.tolist()])
        return hashes

    def has_ended(self, time_ms: int) -> Mask:
        return (self.ends_ms > 0) & (self.ends_ms <= time_ms)

    def is_live(self, time_ms: int) -> Mask:
        """Returns which arms take up a place in the catalogue, which those that have yet to start also do."""
        return is_listed(self.status) & ~self.has_ended(time_ms)

    def labels(self, name: str) -> list[tuple[str, ...]]:
        """Returns the exact labels that each row of the arrays has for a named feature."""
        return [labels_in(values, name) if values else () for values in self.values.tolist()]

    def values_of(self, index: int) -> Values:
        """Returns an arm's features as the catalogue keeps them."""
        values: Values = self.values[index] or trimmed(self.features[index])
        return values

    def entry(self, index: int, *, is_compact: bool = False) -> Arm:
        """Returns the record that gives any arm this one's entry. An arm outside the catalogue reads as active."""
        status = max(Status(self.status[index]), Status.ACTIVE)
        placement = (int(getattr(self, name)[index]) or None for name in _PLACEMENT)
        values = self.values_of(index) if is_compact else as_given(self.values_of(index))
        return Arm(self.ids[index], status.word, values, *placement)  # type: ignore[arg-type]

    def checked(self, arm: Arm) -> Arm:
        """Returns the record as the catalogue would keep it. Raises Refusal."""
        name = str(arm.arm)
        if arm.pin not in (None, UNSET) and not (isinstance(arm.pin, int) and 1 <= arm.pin <= MAX_COUNT):
            raise Refusal("invalid_field", f"the pin of arm {quoted(name)} must be a slot from 1 to {MAX_COUNT}")
        if isinstance(arm.starts_at, int) and isinstance(arm.ends_at, int) and arm.ends_at <= arm.starts_at:
            raise Refusal("invalid_field", f"ends_at of arm {quoted(name)} must be later than its starts_at")
        features = None if arm.features is None else self.encoder.checked(name, arm.features)
        return Arm(name, "retired") if arm.status == "retired" else replace(arm, arm=name, features=features)

    def put(self, arm: Arm) -> None:
        """Does what a record on the arms topic does. Raises Refusal, and then changes nothing."""
        self.put_checked(self.checked(arm))

    def put_checked(self, arm: Arm, status: Status | None = None) -> None:
        """Applies a record that was accepted before. `status` overrides the record's."""
        self.set_entry(str(arm.arm), Status[arm.status.upper()] if status is None else status, arm.features)
        for name, field in zip(_PLACEMENT, PLACEMENT, strict=True):
            if (value := getattr(arm, field)) is not UNSET:
                getattr(self, name)[self.index[str(arm.arm)]] = value or 0

    def set_status(self, arm: str, status: Status, features: Sequence[float] | dict[str, Any] | None = None) -> None:
        """Sets an arm's status, which may be one that no record has, and its features if given. Raises Refusal."""
        self.set_entry(arm, status, None if features is None else self.encoder.checked(arm, features))

    def set_entry(self, arm: str, status: Status, values: Values | None) -> None:
        """Does what `set_status` does without its checks. Retiring clears the arm's entry and its own sums."""
        index = self.enter([arm])
        self.retired = self.retired.without(self.hashes[index[0]])
        if status is Status.RETIRED:
            self.retired_sums = self._retired_sums_with(index)
            self.sums[index] = Sums.zeros(1, self.layout.width)
            for name in _ENTRY:
                getattr(self, name)[index] = 0
        elif values is not None:
            (features,) = self.encoder([values])
            self.features = np.ascontiguousarray(with_rows(self.features.T, len(features)).T)
            self.features[index] = with_rows(features, self.features.shape[1])
            self.values[index[0]] = values if values and (self.arm_layout or isinstance(values, dict)) else 0
        self.status[index] = status
        self.catalogue_revision += 1
        self._changed(index)

    def described(self, encoder: ArmEncoder) -> "Arms":
        """Returns a copy with all features encoded anew. It has the same sums, and no prior."""
        table = self.copy()
        table.encoder, table.prior = encoder, None
        values = [self.values_of(index) for index in range(len(self.ids))]
        kept = [each if each and (encoder.layout or isinstance(each, dict)) else 0 for each in values]
        table.features, table.values = encoder(values), strings(kept)
        table.retired_sums = self.retired_sums.encoded_by(encoder)
        table.catalogue_revision += 1
        return table

    def set_starting(self, arms: Ints) -> None:
        """Makes `arms` the ones that are active only because the settings list them. Catalogue entries prevail."""
        self.status[self.status == Status.STARTING] = Status.UNLISTED
        self.status[arms[self.status[arms] == Status.UNLISTED]] = Status.STARTING
        self.catalogue_revision += 1

    def forget(self, arms: Ints | slice) -> None:
        """Drops what these arms have learned."""
        self.sums[arms] = Sums.zeros(1, self.layout.width)
        self._changed(arms)

    def clear_catalogue(self) -> None:
        """Makes every arm unlisted, and one that never ends."""
        self.status[:], self.ends_ms[:] = Status.UNLISTED, 0
        self.catalogue_revision += 1

    def learn(self, ids: Sequence[str], X: Floats, amounts: Floats) -> None:
        self.add_rows(self.enter(ids), X, amounts)

    def add_rows(self, arms: Ints, X: Floats, amounts: Floats) -> None:
        """Adds each row of features, with its amounts, to the sums of its arm."""
        if len(X):
            self.add(*Sums.of_rows(arms, X, amounts))
            self.recent = self.recent.including(self.revision, arms, X, amounts[:, WEIGHT])

    def add(self, arms: Ints, sums: Sums) -> None:
        """Adds `sums` to distinct `arms`. A retired arm learns nothing."""
        for block in blocks(len(arms), self.sums.moments[0].size):
            self.sums.moments[arms[block]] += sums.moments[block]
        self.sums.totals[arms] += sums.totals
        # Taking back an arm's last impression leaves rounding errors, which would keep it from tying.
        blank = arms[(self.sums.totals[arms, IMPRESSIONS] == 0) | (self.status[arms] == Status.RETIRED.value)]
        if len(blank):
            self.sums[blank] = Sums.zeros(1, self.layout.width)
        self._changed(arms)

    def advance(self, clock: Clock) -> None:
        """Moves the forgetting clock forward, and decays the sums by the ticks that have passed."""
        if clock.tick > self.clock.tick:
            self.sums.decay(DECAY_PER_TICK ** (clock.tick - self.clock.tick))
            self._changed(slice(0, len(self)))
        self.clock = max(self.clock, clock)

    def successor(self) -> "Arms":
        """Returns a copy to go on with, once this table no longer changes."""
        table = self.copy()
        table.lineage, table.recent = self.lineage, self.recent
        return table

    def copy(self) -> "Arms":
        table, held = self.unlearned(), slice(len(self))
        table.sums[held] = self.sums[held]
        return table

    def unlearned(self) -> "Arms":
        """Returns a copy whose sums are zero. They take no memory until they are written."""
        table = copy(self)
        table.index, table.sums = self.index.copy(), Sums.zeros(len(self.ids), self.layout.width)
        table.lineage, table.recent = object(), RecentRows()
        for name in _BY_ARM:
            setattr(table, name, getattr(self, name).copy())
        return table

    def subset(self, arms: Ints, time_ms: int = 0) -> "Arms":
        """Returns a copy that holds only `arms`, in that order. It treats the others as evicted at that time."""
        table = Arms(self.layout)
        others = np.delete(np.arange(len(self)), arms)
        retired, ended = (others[mask[others]] for mask in (self.status == Status.RETIRED, self.has_ended(time_ms)))
        table.retired = self.retired.including(self.hashes[retired]).ending(self.hashes[ended], len(arms))
        table.fill(self.ids[arms].tolist(), self.status[arms], self.features[arms], self.sums[arms])
        for name in ("values", *_PLACEMENT):
            getattr(table, name)[: len(arms)] = getattr(self, name)[arms]
        table.retired_sums = self._retired_sums_with(others)
        table.clock, table.prior, table.encoder = self.clock, self.prior, self.encoder
        return table

    def fill(self, ids: Sequence[str], status: Ints, features: Floats, sums: Sums) -> None:
        """Fills an empty table."""
        self.features = np.zeros((1, features.shape[1]))
        self._append(ids)
        all_arms = slice(0, len(ids))
        self.status[all_arms], self.features[all_arms], self.sums[all_arms] = status, features, sums

    def has_room_for(self, arms: int) -> bool:
        """Returns whether that many more arms fit the arrays, which are otherwise copied to longer ones."""
        return len(self) + arms < len(self.ids)

    def _retired_sums_with(self, arms: Ints) -> RetiredSums:
        return self.retired_sums.including(self.sums, self.features, self.values, self.clock.tick, arms)

    def _append(self, ids: Sequence[str]) -> None:
        new = slice(len(self), len(self) + len(ids))
        if not self.has_room_for(len(ids)):
            rows = max(new.stop + 1, len(self.ids) * 3 // 2)
            for name in _BY_ARM:
                setattr(self, name, with_rows(getattr(self, name), rows))
            self.sums = Sums(with_rows(self.sums.moments, rows), with_rows(self.sums.totals, rows))
        self.index.update(zip(ids, range(new.start, new.stop), strict=True))
        self.ids[new], self.hashes[new] = strings(ids), hashes_of(ids)
        self._changed(new)

    def _changed(self, arms: Ints | slice) -> None:
        self.revision += 1
        self.changed_at[arms] = self.revision
