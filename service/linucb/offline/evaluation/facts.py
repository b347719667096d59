"""Counts what a log holds, whichever policies are judged on it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from linucb.offline.evaluation.rounds import Fate, Round

_ROUNDING = 0.01


@dataclass
class Facts:
    impressions: int = 0
    clicks: int = 0
    fates: Counter[int] = field(default_factory=Counter)
    out_of_order: int = 0
    latest_seconds: float | None = None
    # The rest is about the judged rows alone.
    judged_clicks: int = 0
    uniform: int = 0
    certain: int = 0
    orphans: int = 0
    without_propensity: int = 0
    later_slots: int = 0
    narrowed: int = 0  # chosen from fewer arms than the slots before it left, as under `ranking.at_most`
    _least_odds: float = 1.0  # the smallest propensity, over that of uniform choice
    _surest: float = 0.0  # the largest propensity of a first slot

    @property
    def judged(self) -> int:
        return self.fates[Fate.JUDGED]

    @property
    def epsilon(self) -> float | None:
        """The random share of the logged policy, if its propensities are those of a greedy one with such a share."""
        share = self._least_odds
        return share if 1 - share - _ROUNDING < self._surest < 1 - share / 2 + _ROUNDING else None

    def add(self, round_: Round) -> None:
        batch, judged = round_.batch, round_.is_judged
        self.impressions += len(batch)
        self.clicks += int(np.count_nonzero(batch.rewards))
        self.fates.update(dict(enumerate(np.bincount(round_.fates).tolist())))
        self.judged_clicks += int(np.count_nonzero(batch.rewards[judged]))
        self.uniform += int(round_.is_uniform[judged].sum())
        self.certain += int(round_.is_certain[judged].sum())
        self.orphans += int(round_.is_orphan[judged].sum())
        self.later_slots += int(np.count_nonzero(round_.ranks[judged]))
        if batch.eligible is not None:
            is_narrowed = (batch.eligible > 0) & (batch.eligible < round_.arm_counts - round_.ranks)
            self.narrowed += int(is_narrowed[judged].sum())
        if round_.propensities is None:
            self.without_propensity += int(judged.sum())
        else:
            firsts = judged & (round_.ranks == 0) & (round_.arm_counts > 1)
            self._least_odds = float((round_.propensities * round_.arm_counts)[firsts].min(initial=self._least_odds))
            self._surest = float(round_.propensities[firsts].max(initial=self._surest))
        if batch.seconds is not None:
            times = np.append(self.latest_seconds or 0, batch.seconds)
            self.out_of_order += int((np.diff(times) < 0).sum())
            self.latest_seconds = float(times[-1])
