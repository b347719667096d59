"""Summarises the experiment's counts, for `linucb lift` and the metrics."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from linucb.bandit.arrays import Floats
from linucb.core.experiment.counts import Counts, compared
from linucb.core.experiment.labels import OUTSIDE, seed_and_share
from linucb.core.experiment.sequential import CLICKS, CONTEXTS, REWARD, Evidence, evidence_of, is_mismatched, weighted

Verdict = Literal["no_comparison", "untrusted", "undecided", "winning", "losing"]


@dataclass(frozen=True)
class Totals:
    contexts: int
    clicks: int
    reward: float
    ctr: float | None  # clicks for each context
    mean_reward: float | None


@dataclass(frozen=True)
class PeriodSummary:
    share: float
    first_ms: int
    last_ms: int
    holdout: Totals
    bandit: Totals
    outside: Totals
    mismatch: bool  # whether the groups' sizes contradict the share


@dataclass(frozen=True)
class Lift:
    """The relative gain in reward for each context. A figure that the clicks do not yet bound is None."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Summary:
    verdict: Verdict
    seed: int
    share: float | None  # that of the latest contexts
    holdout: Totals  # over all periods, so the groups' rates cannot be compared if the share has changed
    bandit: Totals
    outside: Totals
    lift: Lift
    contexts_needed: int | None  # about how many more a verdict needs at this share, if that can be told
    has_enough_users: bool
    mismatch: bool
    largest_bucket: float  # its part of all contexts; a large one is the work of a single user id
    periods: list[PeriodSummary]


def summary_of(counts: Counts) -> Summary:
    periods = counts.current()
    groups = compared(periods)
    outside = np.array([period.cells[OUTSIDE].sum(axis=0) for period in periods.values()]).reshape(-1, 3)
    totals = np.concatenate([groups.sum(axis=2), outside[:, None]], axis=1)  # by period, group and measure
    mismatches = is_mismatched(groups, np.array(list(periods))).tolist()
    rows = [
        PeriodSummary(share, period.first_ms, period.last_ms, *_by_group(sums), mismatch)
        for (share, period), sums, mismatch in zip(periods.items(), totals, mismatches, strict=True)
    ]
    evidence, weight = evidence_of(groups), float(weighted(totals[:, :2, None], CONTEXTS)[0, 0])
    lift = _lift(evidence) if weight else Lift(None, None, None)
    verdict, share = _verdict(lift, any(mismatches)), seed_and_share(counts.latest)[1] if periods else None
    by_bucket = groups[..., CONTEXTS].sum(axis=(0, 1))
    return Summary(
        verdict,
        counts.seed,
        share,
        *_by_group(totals.sum(axis=0)),
        lift,
        _contexts_needed(evidence, weight, share or 0) if verdict == "undecided" else None,
        bool(evidence.has_enough_users),
        any(mismatches),
        float(by_bucket.max() / max(by_bucket.sum(), 1)),
        rows,
    )


def history_of(counts: Counts) -> tuple[list[int], Floats, Floats, Floats]:
    """Returns the times of the checkpoints, and the lift with its lower and upper bound at each."""
    history = counts.history()
    holdout, bandit, scale, has_enough_users = np.array([each.evidence for each in history]).reshape(-1, 4).T
    evidence = Evidence(holdout, bandit, scale, has_enough_users > 0)
    return [each.time_ms for each in history], evidence.lift(), *evidence.interval()


def _by_group(sums: Floats) -> tuple[Totals, Totals, Totals]:
    holdout, bandit, outside = map(_totals, sums.tolist())
    return holdout, bandit, outside


def _totals(sums: list[float]) -> Totals:
    contexts, clicks = round(sums[CONTEXTS]), round(sums[CLICKS])
    reward = sums[REWARD] if clicks else 0.0  # amounts that were taken back can leave a rounding error
    ctr, mean = (clicks / contexts, reward / contexts) if contexts > 0 else (None, None)
    return Totals(contexts, clicks, reward, ctr, mean)


def _lift(evidence: Evidence) -> Lift:
    return Lift(*(float(each) if math.isfinite(each) else None for each in (evidence.lift(), *evidence.interval())))


def _verdict(lift: Lift, has_mismatch: bool) -> Verdict:
    if lift.low is None:
        return "no_comparison"
    if has_mismatch:
        return "untrusted"
    return "winning" if lift.low > 0 else "losing" if lift.high is not None and lift.high < 0 else "undecided"


def _contexts_needed(evidence: Evidence, weight: float, share: float) -> int | None:
    """The evidence grows with `weight`, to which each context adds `share * (1 - share)`."""
    if not (0 < share < 1 and evidence.has_enough_users and evidence.holdout + evidence.bandit):
        return None
    contexts = math.ceil((evidence.growth_for_verdict() - 1) * weight / (share * (1 - share)))
    return round(contexts, 2 - len(str(contexts)))
