"""Makes the model for a rebuild: finds a snapshot to start from, and learns the journal again from there."""

from collections.abc import Sequence

from linucb.core.history.period import Period
from linucb.core.history.rebuild import Rebuild
from linucb.core.journal.records import offset_of, position_of
from linucb.core.model.model import Model, genesis_for
from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.journal import read_journal
from linucb.kafka.restore import good_snapshots, restore

_MOST_PASSES, _CAUGHT_UP_RECORDS = 5, 2000


class RebuildReader:
    """Feeds the journal to a Rebuild. Every call blocks."""

    def __init__(self, cluster: Cluster, current: Model, excluded: Sequence[Period], *, forget_older: bool) -> None:
        self._cluster, self._topic = cluster, cluster.topic("journal")
        partitions = list(range(len(current.state.positions)))
        starts = cluster.starts(self._topic, partitions)
        self.base = self._newest_base(current, starts, min(excluded, default=None))  # None for a blank model
        self.crosses_gap = self.base is not None and self.base.state.gaps != current.state.gaps
        self.forgets = self.base is None and any(starts.values())
        if self.forgets and not forget_older:
            raise Failure(
                "the journal no longer goes back to the model's start, and no snapshot from before the excluded "
                "time leads into what is left of it, so a rebuild would lose all older learning. "
                "Pass --forget-older to accept that, or roll back to one of `linucb snapshots`."
            )
        self.relearning = Rebuild(self.base or _blank(current, starts), current, excluded)

    def caught_up(self) -> Model:
        """Returns the rebuilt model. The live one moves on meanwhile, so the journal is read in several passes."""
        relearning = self.relearning
        for _ in range(_MOST_PASSES):
            current, unread = restore(self._cluster), 0
            for partition, position in enumerate(current.state.positions):
                if (offset := relearning.next_offset(partition)) < offset_of(position):
                    relearning.fold(
                        partition, read_journal(self._cluster, partition, range(offset, offset_of(position)))
                    )
                    unread += offset_of(position) - offset
            if unread < _CAUGHT_UP_RECORDS:
                break
        return relearning.model

    def _newest_base(self, current: Model, starts: dict[int, int], first: Period | None) -> Model | None:
        """Returns the newest snapshot from before the excluded periods whose later journal records still exist."""
        limits = self._cluster.offsets_at(self._topic, list(starts), first.start_ms) if first else starts
        for model in good_snapshots(self._cluster, lambda _: True):
            if model.state.gaps != current.state.gaps:
                is_early = first and model.state.time_ms <= first.start_ms
                return self._across_gap(model, current, starts) if is_early else None
            if any(model.state.recovery_offsets[partition] < start for partition, start in starts.items()):
                break
            if all(model.state.positions[partition] <= position_of(limit) for partition, limit in limits.items()):
                return model
        return None

    def _across_gap(self, model: Model, current: Model, starts: dict[int, int]) -> Model:
        """Moves the journal positions of a snapshot from before a gap to the first records after that gap."""
        state, ends = model.state, self._cluster.ends(self._topic, starts)
        is_new = state.topic_ids.get("journal") not in (None, current.state.topic_ids.get("journal"))
        for partition, start in starts.items():
            if is_new or state.positions[partition] > position_of(ends[partition]):
                model.start_at(partition, start)
            elif state.recovery_offsets[partition] < start:
                model.start_at(partition, max(start, offset_of(state.positions[partition] - 1) + 1))
        return model


def _blank(current: Model, starts: dict[int, int]) -> Model:
    model = Model.begin(genesis_for(current.arms.layout, len(starts)))
    for partition, start in starts.items():
        model.start_at(partition, start)
    return model
