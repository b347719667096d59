"""Every alert, run by promtool on two replicas and two gateways: quiet up to its threshold, and firing past it."""

import re

import pytest
import yaml

from linucb.gateway.metrics import GatewayMetrics
from linucb.telemetry.metrics import Metrics
from tests.support.chart import needs
from tools.generate_deploy import ALERTS
from tools.programs import CHART, run

RULES = sorted((CHART.parent / "prometheus").glob("*.yaml"))
HEALTHY_MINUTES, FAULTY_MINUTES = 120, 45
GATEWAY_UP, FALLBACKS = 'up{role="gateway"}', 'linucb_gateway_fallbacks_total{cause="timeout"}'
BANDIT_CONTEXTS = 'linucb_experiment_contexts{group="bandit"}'


def requests(path, status):
    return f'linucb_gateway_requests_total{{path="/v1/{path}",status="{status}"}}'


# What a counter gains in a minute on each replica, or what a gauge shows.
HEALTH = {
    "up": 1,
    "linucb_working": 1,
    "linucb_expected_ctr": 0.05,
    "linucb_stale_contexts_total": 0,
    'linucb_refused_outputs_total{topic="replies"}': 0,
    "linucb_recommendations_total": 1000,
    "linucb_impressions_total": 1000,
    "linucb_clicks_total": 50,
    'linucb_rewards_total{outcome="credited"}': 50,
    'linucb_rewards_total{outcome="unmatched"}': 0,
    'linucb_dead_letters_total{reason="expired"}': 0,
    'linucb_repeated_contexts_total{outcome="void"}': 0,
    "linucb_capped_impressions_total": 0,
    'linucb_recommendation_latency_seconds_bucket{le="0.1"}': 1000,
    'linucb_recommendation_latency_seconds_bucket{le="1.0"}': 1000,
    'linucb_recommendation_latency_seconds_bucket{le="+Inf"}': 1000,
    'linucb_input_lag_records{input="contexts"}': 10,
    "linucb_journal_lag_records": 10,
    "linucb_learning_paused": 0,
    "linucb_snapshot_age_seconds": 30,
    "linucb_model_version": 600,
    "linucb_delayed_records": 0,
    "linucb_lift_high": 0.3,
    "linucb_experiment_mismatch": 0,
    "linucb_experiment_holdout": 0.1,
    BANDIT_CONTEXTS: 900,
    GATEWAY_UP: 1,
    FALLBACKS: 0,
    requests("recommend", 200): 1000,
    requests("recommend", 504): 0,
    requests("rewards", 202): 50,
    requests("rewards", 401): 0,
    requests("rewards", 503): 0,
}

# The series that changes, its value on each replica when nearly at fault and when at fault, and the alert's labels.
CASES = {
    "LinucbDown": ("up", (1, 0), (0, 0), {}),
    "LinucbLag": ('linucb_input_lag_records{input="contexts"}', (9000, 9000), (11_000, 11_000), {"input": "contexts"}),
    "LinucbNotWorking": ("linucb_working", (1, 1), (1, 0), {"instance": "1"}),
    "LinucbShedding": ("linucb_stale_contexts_total", (90, 90), (110, 110), {}),
    "LinucbOutputsRefused": ('linucb_refused_outputs_total{topic="replies"}', (0, 0), (0, 1), {"topic": "replies"}),
    "LinucbCtrNearOne": ("linucb_clicks_total", (850, 850), (990, 990), {}),
    "LinucbLatency": ('linucb_recommendation_latency_seconds_bucket{le="0.1"}', (995, 995), (980, 980), {}),
    "LinucbRefusals": ('linucb_dead_letters_total{reason="expired"}', (18, 0), (22, 0), {"reason": "expired"}),
    "LinucbCtrFell": ("linucb_clicks_total", (38, 38), (28, 28), {}),
    "LinucbNoRewards": ('linucb_rewards_total{outcome="credited"}', (1, 0), (0, 0), {}),
    "LinucbLearningPaused": ("linucb_learning_paused", (0, 0), (1, 1), {}),
    "LinucbLearningLag": ("linucb_journal_lag_records", (9000, 9000), (11_000, 11_000), {}),
    "LinucbUnmatchedRewards": ('linucb_rewards_total{outcome="unmatched"}', (5, 5), (8, 8), {}),
    "LinucbVoidEvents": ('linucb_repeated_contexts_total{outcome="void"}', (9, 9), (11, 11), {}),
    "LinucbWindowsCutShort": ("linucb_capped_impressions_total", (0, 0), (0, 1), {}),
    "LinucbSnapshotStale": ("linucb_snapshot_age_seconds", (290, 290), (310, 310), {}),
    "LinucbModelsDiffer": ("linucb_model_version", (600, 590), (600, 0), {"instance": "1"}),
    "LinucbRegistryDelay": ("linucb_delayed_records", (0, 0), (0, 1), {}),
    "LinucbBanditLosing": ("linucb_lift_high", (0.001, 0.001), (-0.001, -0.001), {}),
    "LinucbGroupSizes": ("linucb_experiment_mismatch", (0, 0), (1, 1), {}),
    "LinucbGatewayDown": (GATEWAY_UP, (1, 0), (0, 0), {}),
    "LinucbGatewayUnanswered": (FALLBACKS, (45, 45), (55, 55), {}),
    "LinucbGatewayRewardsFailing": (requests("rewards", 503), (0.75, 0), (1.25, 0), {}),
    "LinucbGatewayRefusals": (requests("rewards", 401), (0.75, 0), (1.25, 0), {"path": "/v1/rewards"}),
}


def samples(series, later):
    if not re.search(r"_total|_bucket|_version|_contexts\{", series):
        return f"{HEALTH[series]}+0x{HEALTHY_MINUTES} {later}+0x{FAULTY_MINUTES}"
    reached = HEALTH[series] * HEALTHY_MINUTES
    return f"0+{HEALTH[series]}x{HEALTHY_MINUTES} {reached + later}+{later}x{FAULTY_MINUTES}"


def scenario(changed, firing):
    """A promtool test in which exactly the alerts `firing` end up firing."""
    given = []
    for series, usual in HEALTH.items():
        name, _, labels = series.removesuffix("}").partition("{")
        job = "linucb-gateway" if "gateway" in series else "linucb"
        for replica, later in enumerate(changed.get(series, (usual, usual))):
            own = f'{name}{{namespace="linucb",job="{job}",instance="{replica}",{labels}}}'
            given.append({"series": own, "values": samples(series, later)})
    query = 'count without (alertstate, severity, namespace, job) (ALERTS{alertstate="firing"})'
    selectors = [",".join(f'{name}="{value}"' for name, value in labels.items()) for labels in firing]
    expected = [{"labels": f"{{{selector}}}", "value": 1} for selector in selectors]
    checks = [
        {"expr": query, "eval_time": f"{HEALTHY_MINUTES}m", "exp_samples": []},
        {"expr": query, "eval_time": f"{HEALTHY_MINUTES + FAULTY_MINUTES}m", "exp_samples": expected},
    ]
    return {"interval": "1m", "input_series": given, "promql_expr_test": checks}


def hold(folder, *scenarios, step="1m"):
    needs("promtool")
    tests = {"rule_files": list(map(str, RULES)), "evaluation_interval": step, "tests": scenarios}
    (folder / "test.yaml").write_text(yaml.dump(tests))
    run("promtool", "test", "rules", folder / "test.yaml")


@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_is_quiet_near_its_threshold_and_fires_alone_past_it(alert, tmp_path):
    series, near, past, labels = CASES[alert]
    hold(tmp_path, scenario({series: near}, []), scenario({series: past}, [{"alertname": alert, **labels}]))


def test_no_alert_fires_when_the_traffic_stops(tmp_path):
    hold(tmp_path, scenario({series: (0, 0) for series in HEALTH if re.search("_total|_bucket|_version", series)}, []))


def named(*alerts):
    return [{"alertname": alert} for alert in alerts]


def test_lost_clicks_are_critical_while_other_rewards_come_but_a_halved_ctr_and_a_quiet_night_are_not(tmp_path):
    clicks, both = "linucb_clicks_total", named("LinucbNoRewards", "LinucbCtrFell")
    night = {"linucb_impressions_total": (20, 20), "linucb_recommendations_total": (20, 20), clicks: (0, 0)}
    hold(
        tmp_path,
        scenario({clicks: (2.5, 2.5)}, both),
        scenario({clicks: (0, 0), 'linucb_rewards_total{outcome="credited"}': (10, 10)}, both),
        scenario({clicks: (25, 25)}, named("LinucbCtrFell")),
        scenario(night, []),
    )


def test_an_experiment_that_has_ended_raises_no_alert(tmp_path):
    bad = {"linucb_lift_high": (-0.1, -0.1), "linucb_experiment_mismatch": (1, 1)}
    ends = {BANDIT_CONTEXTS: (0, 0)}, {"linucb_experiment_holdout": (0, 0)}
    hold(tmp_path, *(scenario(bad | end, []) for end in ends))


def test_refusing_a_tenth_as_expired_is_shedding(tmp_path):
    expired, refusals = (
        'linucb_dead_letters_total{reason="expired"}',
        [{"alertname": "LinucbRefusals", "reason": "expired"}],
    )
    hold(
        tmp_path,
        scenario({expired: (100, 100)}, refusals),
        scenario({expired: (120, 120)}, refusals + named("LinucbShedding")),
    )


def test_timeouts_and_fallbacks_add_up_to_unanswered_requests(tmp_path):
    timeouts = {requests("recommend", 504): (30, 30)}
    both = scenario(timeouts | {FALLBACKS: (30, 30)}, named("LinucbGatewayUnanswered"))
    hold(tmp_path, scenario(timeouts, []), both)


def not_working(replicas, counts):
    """A promtool test from each replica's `linucb_working`, every 15 s, and how many alerts fire at given times."""
    given = [
        {"series": f'linucb_working{{namespace="linucb",job="linucb",instance="{replica}"}}', "values": values}
        for replica, values in enumerate(replicas)
    ]
    query = 'count(ALERTS{alertname="LinucbNotWorking",alertstate="firing"}) or vector(0)'
    checks = [
        {"expr": query, "eval_time": at, "exp_samples": [{"labels": "{}", "value": count}]}
        for at, count in counts.items()
    ]
    return {"interval": "15s", "input_series": given, "promql_expr_test": checks}


def test_a_replica_that_stops_working_is_critical_in_30_seconds_and_a_slow_start_beside_others_is_not(tmp_path):
    steady, failing_at_10m = "1+0x80", "1+0x39 0+0x40"
    hold(
        tmp_path,
        not_working([failing_at_10m, failing_at_10m], {"10m15s": 0, "10m30s": 2}),
        not_working([steady, "_x36 1+0x3 0+0x40"], {"10m15s": 0, "10m30s": 1}),
        not_working([steady, "_x40 0+0x40"], {"15m": 0, "15m30s": 1}),
        not_working(["0+0x80", "0+0x80"], {"30s": 2}),
        step="15s",
    )


def test_the_rules_pass_promtool_and_name_only_metrics_that_exist():
    needs("promtool")
    run("promtool", "check", "rules", *RULES)
    for rules, metrics in zip(RULES, (Metrics(), GatewayMetrics()), strict=True):
        used = {re.sub("_(total|bucket)$", "", name) for name in re.findall(r"linucb_\w+", rules.read_text())}
        assert used <= {family.name for family in metrics.registry.collect()}


def test_every_alert_has_its_section_in_the_runbook():
    runbook = (CHART.parents[1] / "docs/guides/runbook.md").read_text("utf-8")
    assert sorted(re.findall(r"^## (Linucb\w+)$", runbook, re.MULTILINE)) == sorted(ALERTS)
