"""Finds the snapshot from which a rebuild can start, and feeds it the journal up to where the model stands."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from linucb.bandit.arms import Arms
from linucb.failures import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.restoring import good_snapshots, restore
from linucb.loop.journal import offset_of, position_of
from linucb.loop.model import Model, genesis_for
from linucb.loop.relearning import Period, Relearning

_MOST_PASSES, _CAUGHT_UP_RECORDS = 5, 2000


class Rebuilding:
    """Every call blocks."""

    def __init__(self, cluster: Cluster, current: Model, excluded: Sequence[Period], *, forget_older: bool) -> None:
        self._cluster, self._topic = cluster, cluster.topic("journal")
        partitions = list(range(len(current.state.positions)))
        starts = cluster.starts(self._topic, partitions)
        limits = cluster.offsets_at(self._topic, partitions, min(excluded).start_ms) if excluded else starts
        self.base = self._newest_base(starts, limits)  # None for a blank model
        self.forgets = self.base is None and any(starts.values())
        if self.forgets and not forget_older:
            raise Failure(
                "the journal no longer goes back to the model's start, and no snapshot from before the excluded "
                "time leads into what is left of it, so a rebuild would lose all older learning. "
                "Pass --forget-older to accept that, or roll back to one of `linucb snapshots`."
            )
        self.relearning = Relearning(self.base or _blank(current, starts), current, excluded)

    def caught_up(self) -> Arms:
        """The relearned arms. The model moves on meanwhile, so the journal is read in ever shorter passes."""
        for _ in range(_MOST_PASSES):
            # Going past the model would have those impressions learned twice.
            ends = dict(enumerate(map(offset_of, restore(self._cluster).state.positions)))
            unread = {partition: end - self.relearning.next_offset(partition) for partition, end in ends.items()}
            for partition, end in ends.items():
                if unread[partition] > 0:
                    self.relearning.fold(partition, self._records(partition, end))
            if sum(unread.values()) < _CAUGHT_UP_RECORDS:
                break
        return self.relearning.model.arms

    def _records(self, partition: int, end: int) -> Iterator[tuple[int, int, bytes | None]]:
        messages = self._cluster.read(self._topic, partition, self.relearning.next_offset(partition))
        records = ((message.offset() or 0, message.timestamp()[1], message.value()) for message in messages)
        return takewhile(lambda record: record[0] < end, records)

    def _newest_base(self, starts: dict[int, int], limits: dict[int, int]) -> Model | None:
        """One that has learned nothing from `limits` on, and needs nothing from before `starts`."""
        for model in good_snapshots(self._cluster, lambda _: True):
            if any(model.state.recovery_offsets[partition] < start for partition, start in starts.items()):
                break
            if all(model.state.positions[partition] <= position_of(limit) for partition, limit in limits.items()):
                return model
        return None


def _blank(current: Model, starts: dict[int, int]) -> Model:
    model = Model.begin(genesis_for(current.arms.layout, len(starts)))
    for partition, start in starts.items():
        model.state.positions[partition], model.state.recovery_offsets[partition] = position_of(start), start
    return model
