"""State."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from linucb.core.model.click_feed import ClickFeed
from linucb.core.model.updates import Bookmark, PauseEnd


class Hole(NamedTuple):
    """The impressions at these journal positions teach nothing, and neither do their rewards."""

    partition: int
    start: int
    end: int


class State(Struct):
    """All of the model but its arms."""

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
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)  # by input topic
    topic_ids: dict[str, str] = field(default_factory=dict)  # of the journal and the arms topic, by role
    click_feed: ClickFeed = field(default_factory=ClickFeed)
    pause_until: PauseEnd = "reward"  # what lifts the guard's pause
    holes: list[Hole] = field(default_factory=list)  # only those that may still have open impressions
    rewinds: int = 0  # how often `positions` were set anew, after which every writer starts again
