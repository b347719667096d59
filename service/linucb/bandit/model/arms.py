"""The table of arms: each one's id, status in the catalogue, features and sums.

The arrays are longer than the table and zero past its end, so index -1 is always a blank arm. That is the
index of an id that the table does not hold.
"""

from collections.abc import Sequence
from copy import copy
from enum import IntEnum
from itertools import repeat
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Hashes, Ints, Mask, Strings, blocks, strings, with_rows
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.forgetting import DECAY_PER_TICK, Clock
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.retired import RetiredIds, RetiredSums
from linucb.bandit.model.statistics import IMPRESSIONS, WEIGHT, Sums
from linucb.bandit.model.woodbury import RecentRows
from linucb.errors import Code, Refusal, quoted
from linucb.limits import MAX_ARM_FEATURES, MAX_MAGNITUDE, max_arm_features
from linucb.settings.layout import Layout

UNKNOWN = -1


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


def check_features(arm: str, features: Sequence[float], width: int) -> None:
    """Refuses arm features beyond the limits, under either model, since `policy.model` can change later."""
    name = f"the features of arm {quoted(arm)}"
    if len(features) > (most := max_arm_features(width)):
        code: Code = "out_of_range" if len(features) > MAX_ARM_FEATURES else "too_large"
        raise Refusal(
            code, f"{name} are {len(features)} values; the limit is {most} where a context has {width} columns"
        )
    if not all(abs(value) <= MAX_MAGNITUDE for value in features):
        raise Refusal("out_of_range", f"{name} must be numbers within ±{MAX_MAGNITUDE:,.0f}")


class Draft(NamedTuple):
    revision: int
    source: Floats
    moments: Floats


class Arms:
    """Everything that a bandit has learned, and its catalogue. It takes no locks: one thread changes it."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.clock = Clock()
        self.index: dict[str, int] = {}
        self.ids: Strings = np.zeros(1, object)
        self.hashes: Hashes = np.zeros(1, np.uint64)
        self.status: Ints = np.zeros(1, np.int64)
        self.features: Floats = np.zeros((1, 0))
        self.sums = Sums.zeros(1, layout.width)
        self.retired = RetiredIds()  # retired arms that were evicted from the table
        self.retired_sums = RetiredSums(layout.width)
        self.prior: Prior | None = None  # assigning another makes a solver solve every arm again
        self.identity = object()
        self.copied_from: object = None  # the identity of the table that this is a copy of
        # Revisions tell a solver what to solve again.
        self.revision = self.catalogue_revision = 1
        self.changed_at: Ints = np.zeros(1, np.int64)
        self.recent = RecentRows()

    def __len__(self) -> int:
        return len(self.index)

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

    def set_status(self, arm: str, status: Status, features: Sequence[float] | None = None) -> None:
        """Sets an arm's status, and its features if given. Retiring clears its own sums. Raises Refusal."""
        if features is not None:
            check_features(arm, features, self.layout.width)
        self.set_entry(arm, status, features)

    def set_entry(self, arm: str, status: Status, features: Sequence[float] | None) -> None:
        """Does what `set_status` does without its checks, for an entry that was accepted and stored before."""
        index = self.enter([arm])
        self.retired = self.retired.without(self.hashes[index])
        self.status[index] = status
        if status is Status.RETIRED:
            self.retired_sums = self.retired_sums.including(self.sums, self.features, self.clock.tick, index)
            self.sums[index] = Sums.zeros(1, self.layout.width)
            features = ()
        if features is not None:
            self.features = np.ascontiguousarray(with_rows(self.features.T, len(features)).T)
            self.features[index] = 0
            self.features[index, : len(features)] = features
        self.catalogue_revision += 1
        self._changed(index)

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
        """Makes every arm unlisted."""
        self.status[:] = Status.UNLISTED
        self.catalogue_revision += 1

    def learn(self, ids: Sequence[str], X: Floats, amounts: Floats) -> None:
        self.add_rows(self.enter(ids), X, amounts)

    def add_rows(self, arms: Ints, X: Floats, amounts: Floats) -> None:
        """Adds each row of features, with its amounts, to the sums of its arm."""
        if len(X):
            self.add(*Sums.of_rows(arms, X, amounts))
            self.recent.record(self.revision, arms, X, amounts[:, WEIGHT])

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

    def draft(self) -> Draft:
        """Copies the bulk of the sums for `copy`. Any thread may call it: a revision is raised after its change."""
        revision, source = self.revision, self.sums.moments
        return Draft(revision, source, source.copy())

    def copy(self, draft: Draft | None = None) -> "Arms":
        """Returns a copy. Given a draft, it takes over the draft's array and copies only the arms changed since."""
        if draft is None or draft.source is not self.sums.moments:
            draft = self.draft()
        stale = (self.changed_at > draft.revision).nonzero()[0]
        draft.moments[stale] = draft.source[stale]
        table = copy(self)
        table.index, table.sums = self.index.copy(), Sums(draft.moments, self.sums.totals.copy())
        table.recent, table.identity, table.copied_from = RecentRows(), object(), self.identity
        for name in ("ids", "hashes", "status", "features", "changed_at"):
            setattr(table, name, getattr(self, name).copy())
        return table

    def subset(self, arms: Ints) -> "Arms":
        """Returns a copy that holds only `arms`, in that order. It treats the others as evicted."""
        table = Arms(self.layout)
        others = np.delete(np.arange(len(self)), arms)
        table.retired = self.retired.including(self.hashes[others[self.status[others] == Status.RETIRED]])
        table.fill(self.ids[arms].tolist(), self.status[arms], self.features[arms], self.sums[arms])
        table.retired_sums = self.retired_sums.including(self.sums, self.features, self.clock.tick, others)
        table.clock, table.prior = self.clock, self.prior
        return table

    def fill(self, ids: Sequence[str], status: Ints, features: Floats, sums: Sums) -> None:
        """Fills an empty table."""
        self.features = np.zeros((1, features.shape[1]))
        self._append(ids)
        all_arms = slice(0, len(ids))
        self.status[all_arms], self.features[all_arms], self.sums[all_arms] = status, features, sums

    def _append(self, ids: Sequence[str]) -> None:
        new = slice(len(self), len(self) + len(ids))
        if new.stop >= len(self.ids):
            rows = max(new.stop + 1, len(self.ids) * 3 // 2)
            self.ids, self.hashes = with_rows(self.ids, rows), with_rows(self.hashes, rows)
            self.status, self.features = with_rows(self.status, rows), with_rows(self.features, rows)
            self.sums = Sums(with_rows(self.sums.moments, rows), with_rows(self.sums.totals, rows))
            self.changed_at = with_rows(self.changed_at, rows)
        self.index.update(zip(ids, range(new.start, new.stop), strict=True))
        self.ids[new], self.hashes[new] = strings(ids), hashes_of(ids)
        self._changed(new)

    def _changed(self, arms: Ints | slice) -> None:
        self.revision += 1
        self.changed_at[arms] = self.revision
