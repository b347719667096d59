"""The experiment's metrics. They are read from the model at each scrape, so each replica reports those of all."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from linucb.core.experiment.counts import Counts
from linucb.core.experiment.summary import Summary, summary_of

_GROUPS = "holdout", "bandit", "outside"
_BY_GROUP = {
    "contexts": "The experiment's contexts over all replicas, by `group`: holdout, bandit, or outside the comparison.",
    "clicks": "The clicks on those contexts, by `group`.",
    "reward": "The sum of their rewards, by `group`.",
}
_OF_THE_WHOLE: dict[str, tuple[str, Callable[[Summary], float | None]]] = {
    "lift": ("The bandit's relative gain in reward over the holdout; absent while unknown.", lambda s: s.lift.value),
    "lift_low": ("The lower end of its 95% interval.", lambda s: s.lift.low),
    "lift_high": ("The upper end; absent while there is none.", lambda s: s.lift.high),
    "experiment_holdout": ("The holdout's share of users, as of the latest contexts.", lambda s: s.share),
    "experiment_mismatch": ("1 if the groups' sizes contradict the share, in any period.", lambda s: s.mismatch),
}


class ExperimentMetrics(Collector):
    """Has no samples until an experiment has counted something."""

    def __init__(self) -> None:
        self.counts: Callable[[], Counts] = Counts

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = self.counts()
        summary = summary_of(counts) if counts.periods else None
        for name, (meaning, read) in _OF_THE_WHOLE.items():
            yield GaugeMetricFamily(f"linucb_{name}", meaning, read(summary) if summary else None)
        for measure, meaning in _BY_GROUP.items():
            family = GaugeMetricFamily(f"linucb_experiment_{measure}", meaning, labels=["group"])
            for group in _GROUPS if summary else ():
                family.add_metric([group], getattr(getattr(summary, group), measure))
            yield family
