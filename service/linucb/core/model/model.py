"""The model: the fold over the updates topic. Its version is the offset of the last record folded.

An update counts only if each of its stretches starts where the model stands and its epoch is current. That
one comparison makes learning exactly-once: every replica alike skips a repeat or a stale writer's update.

An arm's *floors* are the journal positions below which its sums hold nothing. Whatever drops sums raises the
floors and the epoch, so that no writer takes back an impression that is no longer there. A *hole* is a
range of the journal that a rollback or a rebuild left out, for all arms.

Every release must agree on which records count and when the epoch rises, or their replicas would part ways.
"""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from linucb.bandit.arrays import Ints, with_rows
from linucb.bandit.model.arms import UNKNOWN, Arms, Draft, Status, is_listed
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.forgetting import DECAY_PER_TICK
from linucb.bandit.model.formats import array_from
from linucb.bandit.model.statistics import TOTALS, Sums, packed_length
from linucb.core.journal.records import position_of
from linucb.core.model.click_feed import ClickFeed
from linucb.core.model.migration import migrated, with_catalogue_of
from linucb.core.model.state import State
from linucb.core.model.updates import (
    Bookmark,
    Catalogue,
    Gap,
    Genesis,
    ModelRecord,
    NewTopic,
    Pause,
    PositionRange,
    Replace,
    Resume,
    Rewind,
    Starting,
    Update,
)
from linucb.errors import Damaged
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy

_CTR_HALF_LIFE_MS = 300_000
_ARM_BYTES = 2**29
_REMEMBERED_REPLACEMENTS = 100


class _Progress(Struct):
    state: State
    floors: bytes
    used_at: bytes


def genesis_for(layout: Layout, partitions: int) -> Genesis:
    """The arm limit holds for the catalogue, and again for all other arms together."""
    bytes_per_arm = 18 * layout.width**2 + 1024
    return Genesis(layout.declared(), partitions, min(max(_ARM_BYTES // bytes_per_arm, 256), 2**17))


class Model:
    def __init__(self, arms: Arms, state: State, floors: Ints, used_at: Ints) -> None:
        self.arms, self.state = arms, state
        self._floors, self._used_at = floors, used_at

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
        return cls(
            file.arms,
            state,
            with_rows(floors, k + 1),
            with_rows(array_from(progress.used_at, "<i8", k), k + 1),
        )

    def to_file(self, policy: Policy, draft: Draft | None = None) -> ModelFile:
        """A copy, which another thread may encode while this model moves on."""
        k = len(self.arms)
        floors, used_at = (array[:k].astype("<i8").tobytes() for array in (self._floors, self._used_at))
        return ModelFile(self.arms.copy(draft), policy, msgspec.msgpack.encode(_Progress(self.state, floors, used_at)))

    @property
    def version(self) -> int:
        return self.state.version

    @property
    def ctr(self) -> float:
        """Over all replicas, with a half-life of five minutes."""
        return min(self.state.recent_clicks / (self.state.recent_impressions or np.inf), 1.0)

    @property
    def expected_ctr(self) -> float:
        """The CTR that the guard expects, from before any current shortfall of clicks."""
        return self.state.click_feed.expected_ctr

    def floors(self, ids: Sequence[str]) -> Ints:
        """(arms, partitions). Nothing of an arm that the model lacks has been learned, or kept."""
        arms = self.arms.find(ids)
        return np.where((arms == UNKNOWN)[:, None], self.state.positions, self._floors[arms])

    def apply(self, version: int, record: ModelRecord | None, fetch: Callable[[str], ModelFile]) -> bool:
        """Returns whether the record counted. None stands for a damaged one. `fetch` reads a snapshot by name."""
        known = len(self.arms)
        replacement = fetch(record.snapshot) if isinstance(record, Replace | Rewind) else None
        self.state.version = version
        match record:
            case Update():
                counted = self._learn(record)
            case Gap():
                counted = self._jump(record.stretch)
            case NewTopic():
                counted = self._renew(record)
            case Catalogue():
                counted = self._edit(record)
            case Starting():
                counted = self._start_with(record.arms)
            case Pause() | Resume():
                counted = self._switch(record)
            case Replace() if replacement is not None:
                counted = self._replace(record, replacement.arms)
            case Rewind() if replacement is not None:
                counted = self._rewind(record, Model.from_file(replacement))
            case _:
                counted = False
        if len(self.arms) > max(known, self.state.arm_limit) or isinstance(record, Catalogue):
            self._evict()
        return counted

    def note_bookmarks(self, bookmarks: dict[str, Bookmark]) -> None:
        for topic, new in bookmarks.items():
            old = self.state.bookmarks.get(topic)
            kept = old.offsets if old and old.topic_id == new.topic_id else {}
            self.state.bookmarks[topic] = Bookmark(new.topic_id, kept | new.offsets)

    def _learn(self, update: Update) -> bool:
        state = self.state
        self.note_bookmarks(update.bookmarks)
        if update.topic_ids:
            state.topic_ids = update.topic_ids | state.topic_ids
        if update.epoch != state.epoch or not all(map(self._continues, update.stretches)):
            return False
        try:
            lessons = _observations_of(update, self.arms.layout.width)
        except Damaged:
            return False
        arms = self._enter(update.arms)
        self._used_at[arms] = state.version
        self.arms.advance(update.clock)
        for taught, sums in lessons:
            if ticks := self.arms.clock.tick - update.clock.tick:
                sums.decay(DECAY_PER_TICK**ticks)
            self.arms.add(arms[taught], sums)
        for stretch in update.stretches:
            self._pass(stretch)
        self._count(update)
        return True

    def _count(self, update: Update) -> None:
        state = self.state
        elapsed_ms = max(update.time_ms - state.time_ms, 0)
        fading = 0.5 ** (elapsed_ms / _CTR_HALF_LIFE_MS)
        state.time_ms = max(state.time_ms, update.time_ms)
        state.recent_impressions = state.recent_impressions * fading + update.impressions
        state.recent_clicks = state.recent_clicks * fading + update.clicks
        state.impressions += update.impressions
        state.clicks += update.clicks
        state.credited += update.credited
        state.dry_impressions = 0 if update.credited else state.dry_impressions + update.impressions
        feed = state.click_feed
        feed.count(update.impressions, update.clicks, elapsed_ms, is_paused=state.pause == "guard")
        if state.pause == "guard":
            evidence = {"reward": update.credited, "click": update.clicks, "recovery": feed.has_recovered}
            if evidence[state.pause_until]:
                state.pause = None
                feed.end_shortfall()

    def _jump(self, stretch: PositionRange) -> bool:
        if not self._continues(stretch) or self.state.recovery_offsets[stretch.partition] == stretch.recovery_offset:
            return False
        self._pass(stretch)
        self._floors[:, stretch.partition] = stretch.end
        self.state.epoch += 1
        self.state.gaps += 1
        return True

    def _renew(self, record: NewTopic) -> bool:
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
        """Moves to an offset of a journal partition, before which no impression is corrected any more."""
        state = self.state
        state.positions[partition], state.recovery_offsets[partition] = position_of(offset), offset
        self._floors[:, partition] = position_of(offset)
        state.holes = [hole for hole in state.holes if hole.partition != partition]

    def _edit(self, edit: Catalogue) -> bool:
        state = self.state
        if edit.start != state.arms_offsets.get(edit.partition, 0):
            return False
        state.arms_offsets[edit.partition] = edit.end
        for arm, index in zip(edit.arms, self._enter([str(arm.arm) for arm in edit.arms]).tolist(), strict=True):
            # A retired arm's impressions are passed over, so coming back needs new floors too.
            if arm.status == "retired" or self.arms.status[index] == Status.RETIRED:
                self._floors[index] = state.positions
                state.epoch += 1
            self.arms.set_entry(str(arm.arm), Status[arm.status.upper()], arm.features)
            self._used_at[index] = state.version
        return True

    def starts_with(self, ids: Sequence[str]) -> bool:
        """Whether a Starting record of these arms would change nothing."""
        status = self.arms.status[self.arms.find(list(set(ids)))]
        starting = np.count_nonzero(self.arms.status == Status.STARTING)
        return bool(Status.UNLISTED not in status and np.count_nonzero(status == Status.STARTING) == starting)

    def _start_with(self, ids: list[str]) -> bool:
        arms = self._enter(ids)
        status = self.arms.status
        status[status == Status.STARTING] = Status.UNLISTED
        status[arms[status[arms] == Status.UNLISTED]] = Status.STARTING
        self.arms.catalogue_revision += 1
        return True

    def _switch(self, record: Pause | Resume) -> bool:
        state = self.state
        if isinstance(record, Resume):
            if state.pause == "guard":
                state.click_feed.accept_shortfall()
            state.click_feed.end_shortfall()
            state.pause, state.dry_impressions = None, 0
            return True
        limit = record.lapses_at_clicks
        has_lapsed = record.credited != state.credited if limit is None else state.clicks >= limit
        if record.by == "guard" and (state.pause or has_lapsed):
            return False
        state.pause, state.pause_until = record.by, record.until
        return True

    def _replace(self, record: Replace, source: Arms) -> bool:
        state = self.state
        self.arms = migrated(source, self.arms, with_catalogue=record.catalogue)
        self._floors = np.tile(np.array(state.positions, np.int64), (len(self.arms.ids), 1))
        self._note_replacement(record.snapshot)
        return True

    def _rewind(self, record: Rewind, source: "Model") -> bool:
        state, place = self.state, source.state
        if place.gaps != state.gaps:  # its positions may be those of another journal
            return False
        target = with_catalogue_of(source.arms, self.arms) if record.catalogue else self.arms
        self.arms = migrated(source.arms, target, with_catalogue=False)
        self._floors = with_rows(source.floors(list(self.arms.index)), len(self.arms.ids))
        state.positions, state.recovery_offsets, state.holes = place.positions, place.recovery_offsets, place.holes
        state.rewinds += 1
        self._note_replacement(record.snapshot)
        return True

    def _note_replacement(self, snapshot: str) -> None:
        state = self.state
        self._used_at = with_rows(self._used_at, len(self.arms.ids))
        state.epoch += 1
        state.replacements = [*state.replacements, (state.version, snapshot)][-_REMEMBERED_REPLACEMENTS:]

    def _evict(self) -> None:
        """Past the limit, drops the longest unused of the arms outside the catalogue, a tenth at a time."""
        k, limit = len(self.arms), self.state.arm_limit
        spare = (~is_listed(self.arms.status[:k])).nonzero()[0]
        if len(spare) > limit:
            dropped = spare[self._used_at[spare].argsort(kind="stable")][: len(spare) - limit * 9 // 10]
            self.keep_only(np.delete(np.arange(k), dropped))

    def keep_only(self, arms: Ints) -> None:
        """Drops all other arms from the table."""
        self.arms = self.arms.subset(arms)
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

    def _continues(self, stretch: PositionRange) -> bool:
        positions = self.state.positions
        return stretch.partition < len(positions) and positions[stretch.partition] == stretch.start

    def _pass(self, stretch: PositionRange) -> None:
        state = self.state
        state.positions[stretch.partition] = stretch.end
        state.recovery_offsets[stretch.partition] = stretch.recovery_offset
        if state.holes:
            state.holes = [
                hole for hole in state.holes if hole.end > position_of(state.recovery_offsets[hole.partition])
            ]


def _observations_of(update: Update, d: int) -> list[tuple[Ints, Sums]]:
    """Indexes into `update.arms`, and what to add to those arms. Raises Damaged."""
    summed, by_row = (array_from(data, "<u4", -1).astype(np.int64) for data in (update.summed_arms, update.row_arms))
    if max(summed.max(initial=-1), by_row.max(initial=-1)) >= len(update.arms):
        raise Damaged("an update teaches an arm that it does not name")
    lessons = []
    if k := len(summed):
        lessons.append((summed, Sums.unpacked(array_from(update.sums, "<f8", k, packed_length(d)), d)))
    if n := len(by_row):
        X, amounts = array_from(update.row_features, "<f8", n, d), array_from(update.row_amounts, "<f8", n, TOTALS)
        lessons.append(Sums.of_rows(by_row, X, amounts))
    return lessons
