"""Works out which arms each row of a log had to choose from.

Candidates, exclusions and pins are in the log. Filters and schedules need a file of the arms. An export also says how
many arms each slot was chosen from, so a reconstruction that is wrong is noticed, and its event is not judged.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Mask
from linucb.offline.evaluation.listing import Listing
from linucb.offline.logs.batch import LogBatch

Spans = Mapping[str, tuple[int, int]]  # the first and the last line on which each arm is shown


class Offer(NamedTuple):
    """The arms of a batch's rows, without pinned ones. The mappings leave out the rows that had the whole catalogue."""

    arms: dict[int, list[str]]
    features: dict[int, Floats]
    is_known: Mask

    def keep(self, rows: range, arms: Sequence[str], kept: Sequence[bool]) -> None:
        """Narrows the offer of an event's rows from `arms` to those that are kept."""
        narrowed = list(compress(arms, kept))
        self.arms.update(dict.fromkeys(rows, narrowed))
        self.features.update({row: self.features[row][list(kept)] for row in rows if row in self.features})


class Offers:
    """Gives the offers of one log. `catalogue` and `spans` each cost a pass over it, so they are called on demand."""

    def __init__(
        self, catalogue: Callable[[], Sequence[str]], spans: Callable[[], Spans] = dict, listing: Listing | None = None
    ) -> None:
        self.catalogue: Sequence[str] = ()  # empty until a row comes without candidates
        self._read_catalogue, self._read_spans, self._listing = catalogue, spans, listing

    def of(self, batch: LogBatch, starts: Ints) -> Offer:
        """Returns the offer of each row. `starts` are the first rows of the events."""
        if not self.catalogue and len(batch.candidates) < len(batch):
            # Only a log that counts its arms can show whether those that it never mentions were on offer.
            listed = self._listing.arms if self._listing and batch.eligible is not None else ()
            self.catalogue = sorted({*self._read_catalogue(), *listed})
        offer = Offer(dict(batch.candidates), dict(batch.candidate_features), np.ones(len(batch), bool))
        for row, exclude in batch.exclude.items():
            arms, excluded = offer.arms.get(row, self.catalogue), set(exclude)
            offer.keep(range(row, row + 1), arms, [arm not in excluded for arm in arms])
        if batch.eligible is not None or batch.where or (self._listing and self._listing.has_placements):
            counts = [-1] * len(batch) if batch.eligible is None else batch.eligible.tolist()
            for start, end in pairwise([*starts.tolist(), len(batch)]):
                if not self._apply_rules(batch, range(start, end), counts[start:end], offer):
                    offer.is_known[start:end] = False
        return offer

    def _apply_rules(self, batch: LogBatch, rows: range, counts: list[int], offer: Offer) -> bool:
        """Narrows one event's offer, and returns whether it agrees with the log.

        Only the first free slot's count is compared, because that one is settled before anything is drawn.
        """
        first = rows.start
        arms = offer.arms.get(first, self.catalogue)
        if self._listing and (self._listing.has_placements or first in batch.where):
            seconds = None if batch.seconds is None else float(batch.seconds[first])
            if not all(kept := self._listing.allows(arms, batch.where.get(first), seconds, len(rows)).tolist()):
                offer.keep(rows, arms, kept)
        if 0 in counts:
            arms = offer.arms.get(first, self.catalogue)
            pinned = {batch.arms[row] for row, count in zip(rows, counts, strict=True) if not count}
            offer.keep(rows, arms, [arm not in pinned for arm in arms])
        arms, logged = offer.arms.get(first, self.catalogue), next(filter(None, counts), -1)
        if logged < 0:
            return first not in batch.where or self._listing is not None
        if len(arms) > logged and (first not in batch.where or self._listing):
            for kept in self._likely_active(arms, batch.lines[first], batch.lines[rows[-1]]):
                if sum(kept) == logged:
                    offer.keep(rows, arms, kept)
                    return True
        return len(arms) == logged

    def _likely_active(self, arms: Sequence[str], first_line: int, last_line: int) -> Iterator[list[bool]]:
        """Yields guesses at which arms were active during an event, with the boldest last."""
        spans = self._spans
        if self._listing and (inactive := self._listing.inactive):
            yield [arm in spans or arm not in inactive for arm in arms]
        # An arm counts only strictly between its first and last showing, so that no event vouches for itself.
        yield [arm in spans and spans[arm][0] < first_line and last_line < spans[arm][1] for arm in arms]

    @cached_property
    def _spans(self) -> Spans:
        return self._read_spans()
