"""Applies the records of the updates topic to the model.

An update counts only if its epoch is current and each of its ranges starts at the model's position. This makes learning
exactly-once, because every replica skips the same duplicates and the same updates of a stale writer. Every release must
agree on which records count and when the epoch rises, or their models would diverge.

An arm's *floors* are the journal positions below which its sums hold nothing. Whatever drops sums raises the floors and
the epoch, so that no writer corrects an impression that is no longer in them.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy

import msgspec
import numpy as np
from msgspec import Struct

from linucb.bandit.arrays import Floats, Ints, with_rows
from linucb.bandit.features.arm_encoder import ArmEncoder
from linucb.bandit.model.arms import UNKNOWN, Arms, Status
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.forgetting import DECAY_PER_TICK
from linucb.bandit.model.formats import array_from
from linucb.bandit.model.prior import Prior
from linucb.bandit.model.statistics import DECAYING, TOTALS, Sums, packed_length
from linucb.core.journal.records import position_of
from linucb.core.model import updates
from linucb.core.model.click_feed import ClickFeed
from linucb.core.model.eviction import arm_limit_for, arms_to_evict
from linucb.core.model.migration import migrated, with_catalogue_of
from linucb.core.model.state import State
from linucb.core.model.updates import Genesis, ModelRecord, PositionRange, Update
from linucb.errors import Damaged
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy

_REMEMBERED_REPLACEMENTS = 100
_SWEEP_MS = 60_000  # how often the model looks for ended arms


class _Progress(Struct):
    state: State
    floors: bytes
    used_at: bytes
    described_at: int = 0


def genesis_for(layout: Layout, partitions: int) -> Genesis:
    return Genesis(layout.declared(), partitions, arm_limit_for(layout.width))


class Model:
    """The arms and the state after some record of the updates topic. The offset of that record is its version."""

    def __init__(self, arms: Arms, state: State, floors: Ints, used_at: Ints, described_at: int = 0) -> None:
        self.arms, self.state = arms, state
        self._floors, self._used_at = floors, used_at
        self._described_at = described_at  # the version at which the arm layout last changed

    @classmethod
    def begin(cls, genesis: Genesis, version: int = 0) -> "Model":
        zeros = [0] * genesis.partitions
        state = State(genesis.arm_limit, zeros, zeros.copy(), version, arms_topic=genesis.arms_topic)
        state.topic_ids.update(genesis.topic_ids)
        return cls(Arms(Layout(**genesis.layout)), state, np.zeros((1, len(zeros)), np.int64), np.zeros(1, np.int64))

    @classmethod
    def from_file(cls, file: ModelFile) -> "Model":
        try:
            progress = msgspec.msgpack.decode(file.progress, type=_Progress)
        except ValueError:
            raise Damaged("this model file is not a snapshot") from None
        k, state = len(file.arms), progress.state
        if len(state.positions) != len(state.recovery_offsets):
            raise Damaged("damaged snapshot: its journal partitions do not line up")
        if state.click_feed == ClickFeed():  # an earlier release kept only the totals
            dry = state.dry_impressions
            state.click_feed = ClickFeed(state.impressions - dry, state.clicks, dry, 0, dry)
        floors = array_from(progress.floors, "<i8", k, len(state.positions))
        used_at = array_from(progress.used_at, "<i8", k)
        return cls(file.arms, state, with_rows(floors, k + 1), with_rows(used_at, k + 1), progress.described_at)

    def to_file(self, policy: Policy) -> ModelFile:
        """Returns a copy, which another thread may encode while this model keeps changing."""
        k = len(self.arms)
        floors, used_at = (array[:k].astype("<i8").tobytes() for array in (self._floors, self._used_at))
        progress = _Progress(self.state, floors, used_at, self._described_at)
        return ModelFile(self.arms.copy(), policy, msgspec.msgpack.encode(progress))

    def successor(self) -> "Model":
        """Returns a copy to apply the next records to, while this model stands still."""
        floors, used_at = self._floors.copy(), self._used_at.copy()
        return Model(self.arms.successor(), deepcopy(self.state), floors, used_at, self._described_at)

    @property
    def version(self) -> int:
        return self.state.version

    @property
    def ctr(self) -> float:
        """The click-through rate over all replicas, with a half-life of five minutes."""
        return min(self.state.recent_clicks / (self.state.recent_impressions or np.inf), 1.0)

    @property
    def expected_ctr(self) -> float:
        """The CTR that the guard expects, from before any current shortfall of clicks."""
        return self.state.click_feed.expected_ctr

    def floors(self, ids: Sequence[str]) -> Ints:
        """Returns the floors by arm and partition. An unknown arm's floors are the model's current positions."""
        arms = self.arms.find(ids)
        return np.where((arms == UNKNOWN)[:, None], self.state.positions, self._floors[arms])

    def may_copy_table(self, entering: int, time_ms: int) -> bool:
        """Returns whether updates up to this time, with that many new arms, may make the table grow or evict some."""
        if not (entering or time_ms // _SWEEP_MS > self.state.time_ms // _SWEEP_MS):
            return False
        evicted = arms_to_evict(self.arms, self._used_at, max(self.state.arm_limit - entering, 0), time_ms)
        return len(evicted) > 0 or not self.arms.has_room_for(entering)

    def apply(self, version: int, record: ModelRecord | None, fetch: Callable[[str], ModelFile]) -> bool:
        """Applies a record, or None for a damaged one, and returns whether it counted. `fetch` reads a snapshot."""
        known, time_ms = len(self.arms), self.state.time_ms
        replacement = fetch(record.snapshot) if isinstance(record, updates.Replace | updates.Rewind) else None
        self.state.version = version
        match record:
            case Update():
                counted = self._learn(record)
            case updates.Gap():
                counted = self._skip_gap(record.skipped)
            case updates.NewTopic():
                counted = self._follow_new_topic(record)
            case updates.Catalogue():
                counted = self._edit_catalogue(record)
            case updates.Starting():
                self.arms.set_starting(self._enter(record.arms))
                counted = True
            case updates.ArmLayout():
                counted = self.describe_arms(Layout(**record.layout) if record.layout else None)
            case updates.Pause() | updates.Resume():
                counted = self.state.pause_or_resume(record)
            case updates.Replace() if replacement is not None:
                counted = self._replace(record, replacement.arms)
            case updates.Rewind() if replacement is not None:
                counted = self._rewind(record, Model.from_file(replacement))
            case _:
                counted = False
        is_sweep_due = self.state.time_ms // _SWEEP_MS > time_ms // _SWEEP_MS
        if isinstance(record, updates.Catalogue):
            self._evict(max(record.time_ms, self.state.time_ms))
        elif len(self.arms) > max(known, self.state.arm_limit) or (is_sweep_due and self.arms.ends_ms.any()):
            self._evict(self.state.time_ms)
        return counted

    def _evict(self, time_ms: int) -> None:
        if len(evicted := arms_to_evict(self.arms, self._used_at, self.state.arm_limit, time_ms)):
            self.keep_only(np.delete(np.arange(len(self.arms)), evicted), time_ms)

    def _learn(self, update: Update) -> bool:
        state = self.state
        state.note_bookmarks(update.bookmarks)
        self.arms.prior = self._prior_in(update) or self.arms.prior
        if update.topic_ids:
            state.topic_ids = update.topic_ids | state.topic_ids
        if update.epoch != state.epoch or not all(map(self.state.is_next, update.ranges)):
            return False
        try:
            summed, sums, by_row, X, amounts = _observations_of(update, self.arms.layout.width)
        except Damaged:
            return False
        arms = self._enter(update.arms)
        self._used_at[arms] = state.version
        self.arms.advance(update.clock)
        if ticks := self.arms.clock.tick - update.clock.tick:
            sums.decay(DECAY_PER_TICK**ticks)
            amounts[:, DECAYING] *= DECAY_PER_TICK**ticks
        if len(summed):
            self.arms.add(arms[summed], sums)
        self.arms.add_rows(arms[by_row], X, amounts)
        for covered in update.ranges:
            state.advance(covered)
        state.count(update)
        return True

    def _prior_in(self, update: Update) -> Prior | None:
        if not update.prior:
            return None
        if update.fitted_at < max([self._described_at, *(version for version, _ in self.state.replacements)]):
            return None
        try:
            return Prior.from_bytes(update.prior, self.arms.layout.width)
        except Damaged:
            return None

    def _skip_gap(self, skipped: PositionRange) -> bool:
        if not self.state.is_next(skipped) or self.state.recovery_offsets[skipped.partition] == skipped.recovery_offset:
            return False
        self.state.advance(skipped)
        self._floors[:, skipped.partition] = skipped.end
        self.state.epoch += 1
        self.state.gaps += 1
        return True

    def _follow_new_topic(self, record: updates.NewTopic) -> bool:
        state = self.state
        if record.epoch != state.epoch:
            return False
        state.epoch += 1
        state.topic_ids[record.role] = record.topic_id
        if record.role == "arms":
            state.arms_offsets = {}
            return True
        for partition in range(len(state.positions)):
            self.start_at(partition, 0)
        state.gaps += 1
        state.rewinds += 1
        return True

    def start_at(self, partition: int, offset: int) -> None:
        """Moves to an offset of a journal partition. Impressions before it can no longer be corrected."""
        state = self.state
        state.positions[partition], state.recovery_offsets[partition] = position_of(offset), offset
        self._floors[:, partition] = position_of(offset)
        state.holes = [hole for hole in state.holes if hole.partition != partition]
        state.counted_below.pop(partition, None)

    def _edit_catalogue(self, edit: updates.Catalogue) -> bool:
        state = self.state
        if edit.start != state.arms_offsets.get(edit.partition, 0):
            return False
        state.arms_offsets[edit.partition] = edit.end
        for arm, index in zip(edit.arms, self._enter([str(arm.arm) for arm in edit.arms]).tolist(), strict=True):
            # A retired arm's impressions are not learned, so its floors must also rise when it comes back.
            if arm.status == "retired" or self.arms.status[index] == Status.RETIRED:
                self._floors[index] = state.positions
                state.epoch += 1
            self.arms.put_checked(arm)
            self._used_at[index] = state.version
        return True

    def describe_arms(self, layout: Layout | None) -> bool:
        """Puts these named arm features in force, and returns whether that changed anything."""
        encoder = ArmEncoder(layout, self.arms.layout.width)
        if encoder.is_like(self.arms.encoder):
            return False
        self.arms, self._described_at = self.arms.described(encoder), self.version
        return True

    def starts_with(self, ids: Sequence[str]) -> bool:
        """Returns whether a Starting record of these arms would change nothing."""
        status = self.arms.status[self.arms.find(list(set(ids)))]
        starting = np.count_nonzero(self.arms.status == Status.STARTING)
        return bool(Status.UNLISTED not in status and np.count_nonzero(status == Status.STARTING) == starting)

    def _replace(self, record: updates.Replace, source: Arms) -> bool:
        state = self.state
        self.arms = migrated(source, self.arms, with_catalogue=record.catalogue)
        self._floors = np.tile(np.array(state.positions, np.int64), (len(self.arms.ids), 1))
        self._note_replacement(record.snapshot)
        return True

    def _rewind(self, record: updates.Rewind, source: "Model") -> bool:
        state, earlier = self.state, source.state
        if earlier.gaps != state.gaps:  # its positions may be those of another journal
            return False
        target = with_catalogue_of(source.arms, self.arms) if record.catalogue else self.arms
        self.arms = migrated(source.arms, target, with_catalogue=False)
        self._floors = with_rows(source.floors(list(self.arms.index)), len(self.arms.ids))
        state.rewind_to(earlier)
        self._note_replacement(record.snapshot)
        return True

    def _note_replacement(self, snapshot: str) -> None:
        state = self.state
        self._used_at = with_rows(self._used_at, len(self.arms.ids))
        state.epoch += 1
        state.replacements = [*state.replacements, (state.version, snapshot)][-_REMEMBERED_REPLACEMENTS:]

    def keep_only(self, arms: Ints, time_ms: int = 0) -> None:
        """Drops all other arms, with what they have learned."""
        self.arms = self.arms.subset(arms, time_ms)
        self._floors, self._used_at = (with_rows(array[arms], len(arms) + 1) for array in (self._floors, self._used_at))
        self.state.epoch += 1

    def _enter(self, ids: Sequence[str]) -> Ints:
        known = len(self.arms)
        arms = self.arms.enter(ids)
        if len(self.arms) > known:
            rows = len(self.arms.ids)
            self._floors, self._used_at = with_rows(self._floors, rows), with_rows(self._used_at, rows)
            self._floors[known : len(self.arms)] = self.state.positions
        return arms


def _observations_of(update: Update, d: int) -> tuple[Ints, Sums, Ints, Floats, Floats]:
    """Returns an update's sums and its rows, each after their indexes into `update.arms`. Raises Damaged."""
    summed, by_row = (array_from(data, "<u4", -1).astype(np.int64) for data in (update.summed_arms, update.row_arms))
    if max(summed.max(initial=-1), by_row.max(initial=-1)) >= len(update.arms):
        raise Damaged("an update teaches an arm that it does not name")
    sums = Sums.unpacked(array_from(update.sums, "<f8", len(summed), packed_length(d)), d)
    X = array_from(update.row_features, "<f8", len(by_row), d)
    return summed, sums, by_row, X, array_from(update.row_amounts, "<f8", len(by_row), TOTALS).copy()
