"""The model's state apart from its arms, which is its place in each topic, its counters and any pause."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from linucb.core.experiment.counts import Counts
from linucb.core.journal.records import position_of
from linucb.core.model.click_feed import ClickFeed
from linucb.core.model.updates import Bookmark, Pause, PauseEnd, PositionRange, Resume, Update

_CTR_HALF_LIFE_MS = 300_000


class Hole(NamedTuple):
    """A range of journal positions that a rollback or a rebuild left out. Its impressions are never learned."""

    partition: int
    start: int
    end: int


class State(Struct):
    """Snapshots store this under its field names. An update must carry the current `epoch` to count."""

    arm_limit: int
    positions: list[int]
    recovery_offsets: list[int]
    version: int = 0
    epoch: int = 0
    arms_offsets: dict[int, int] = field(default_factory=dict)
    pause: Literal["hand", "guard"] | None = None
    gaps: int = 0
    replacements: list[tuple[int, str]] = field(default_factory=list)  # (version, snapshot)
    impressions: int = 0
    clicks: int = 0
    credited: int = 0
    dry_impressions: int = 0  # since the last credited reward
    recent_impressions: float = 0.0
    recent_clicks: float = 0.0
    time_ms: int = 0
    arms_topic: str = ""  # the one that `arms_offsets` count in
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)  # by each input's `bookmark_name`
    topic_ids: dict[str, str] = field(default_factory=dict)  # of the journal and the arms topic, by role
    click_feed: ClickFeed = field(default_factory=ClickFeed)
    pause_until: PauseEnd = "reward"  # what lifts the guard's pause
    holes: list[Hole] = field(default_factory=list)  # only those that may still have open impressions
    rewinds: int = 0  # how often `positions` were set anew, after which every writer starts again
    recent_reward: float = 0.0
    experiment: Counts = field(default_factory=Counts)
    # By partition, how far `experiment` had counted when a rewind set the positions back.
    counted_below: dict[int, int] = field(default_factory=dict)

    @property
    def mean_reward(self) -> float:
        """The reward for each impression over all replicas, with a half-life of five minutes."""
        return self.recent_reward / self.recent_impressions if self.recent_impressions else 0.0

    def is_next(self, covered: PositionRange) -> bool:
        return covered.partition < len(self.positions) and self.positions[covered.partition] == covered.start

    def advance(self, covered: PositionRange) -> None:
        self.positions[covered.partition] = covered.end
        self.recovery_offsets[covered.partition] = covered.recovery_offset
        if covered.end >= self.counted_below.get(covered.partition, 0):
            self.counted_below.pop(covered.partition, None)
        self.holes = [hole for hole in self.holes if hole.end > position_of(self.recovery_offsets[hole.partition])]

    def rewind_to(self, earlier: "State") -> None:
        """Takes the journal positions of another state, from which learning then goes on.

        The experiment keeps its counts, since what users saw stays true.
        """
        for partition, position in enumerate(self.positions):
            self.counted_below[partition] = max(position, self.counted_below.get(partition, 0))
        self.positions, self.recovery_offsets, self.holes = earlier.positions, earlier.recovery_offsets, earlier.holes
        self.rewinds += 1

    def note_bookmarks(self, bookmarks: dict[str, Bookmark]) -> None:
        for topic, new in bookmarks.items():
            old = self.bookmarks.get(topic)
            kept = old.offsets if old and old.topic_id == new.topic_id else {}
            self.bookmarks[topic] = Bookmark(new.topic_id, kept | new.offsets)

    def count(self, update: Update) -> None:
        """Adds an update to the counters, and lifts the guard's pause if the click feed is back."""
        elapsed_ms = max(update.time_ms - self.time_ms, 0)
        fading = 0.5 ** (elapsed_ms / _CTR_HALF_LIFE_MS)
        self.time_ms = max(self.time_ms, update.time_ms)
        self.recent_impressions = self.recent_impressions * fading + update.impressions
        self.recent_clicks = self.recent_clicks * fading + update.clicks
        self.recent_reward = self.recent_reward * fading + update.reward
        if update.experiment:
            self.experiment.add(update.experiment, self.time_ms)
        self.impressions += update.impressions
        self.clicks += update.clicks
        self.credited += update.credited
        self.dry_impressions = 0 if update.credited else self.dry_impressions + update.impressions
        feed = self.click_feed
        feed.count(update.impressions, update.clicks, elapsed_ms, is_paused=self.pause == "guard")
        if self.pause == "guard":
            evidence = {"reward": update.credited, "click": update.clicks, "recovery": feed.has_recovered}
            if evidence[self.pause_until]:
                self.pause = None
                feed.end_shortfall()

    def pause_or_resume(self, record: Pause | Resume) -> bool:
        if isinstance(record, Resume):
            if self.pause == "guard":
                self.click_feed.accept_shortfall()
            self.click_feed.end_shortfall()
            self.pause, self.dry_impressions = None, 0
            return True
        limit = record.lapses_at_clicks
        has_lapsed = record.credited != self.credited if limit is None else self.clicks >= limit
        if record.by == "guard" and (self.pause or has_lapsed):
            return False
        self.pause, self.pause_until = record.by, record.until
        return True
