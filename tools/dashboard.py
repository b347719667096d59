"""The Grafana dashboard: six questions, a row for each."""

import re

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}


def _rate(counter, by=""):
    return f"sum {f'by ({by}) ' if by else ''}(rate(linucb_{counter}[$__rate_interval]))"


def _total(counter, by=""):
    return f"sum {f'by ({by}) ' if by else ''}(increase(linucb_{counter}_total[$__range]))"


def _latency(buckets):
    quantiles = {"median": 0.5, "99th percentile": 0.99}
    return {legend: f"histogram_quantile({each}, {_rate(buckets, 'le')})" for legend, each in quantiles.items()}


def _ctr_chosen(of):
    return f"({of('clicks')} - {of('random_clicks')}) / ({of('impressions')} - {of('random_impressions')} > 0)"


def _ctr_random(of):
    return f"{of('random_clicks')} / ({of('random_impressions')} > 0)"


def _now(counter, by=""):
    return _rate(f"{counter}_total", by)


def _by_group(measure):
    """Every replica has the counts of all. They are gauges, since a cancelled context is taken back."""
    return f"max by (group) (deriv(linucb_experiment_{measure}[$__rate_interval]) >= 0)"


def _for_each_context(measure):
    return f"{_by_group(measure)} / ({_by_group('contexts')} > 0)"


_LIFT = {"lift": "max(linucb_lift)", "at least": "min(linucb_lift_low)", "at most": "max(linucb_lift_high)"}
_ARM_CTR = f"{_total('arm_clicks', 'arm')} / ({_total('arm_impressions', 'arm')} >= 100)"

# By row: each panel's title, type, unit, and queries by legend.
ROWS = {
    "Is it answering?": [
        ("Replicas up", "stat", "none", {"up": "sum(up)"}),
        ("Replicas working", "timeseries", "none", {"{{instance}}": "linucb_working"}),
        ("Recommendations", "timeseries", "reqps", {"{{instance}}": _now("recommendations", "instance")}),
        ("Latency", "timeseries", "s", _latency("recommendation_latency_seconds_bucket")),
        ("Waiting in Kafka", "timeseries", "short", {"{{input}}": "max by (input) (linucb_input_lag_records)"}),
        ("Refusals", "timeseries", "reqps", {"{{reason}}": _now("dead_letters", "reason")}),
        ("Skipped by `when`", "timeseries", "reqps", {"{{input}}": _now("skipped_records", "input")}),
        (
            "Failed writes and tasks",
            "timeseries",
            "ops",
            {
                "write {{topic}}": _now("refused_outputs", "topic"),
                "task {{task}}": _now("background_failures", "task"),
            },
        ),
        ("Waiting for the schema registry", "timeseries", "short", {"{{instance}}": "linucb_delayed_records"}),
        ("Clock skew", "timeseries", "s", {"{{instance}}": "abs(linucb_clock_skew_seconds)"}),
        ("Memory", "timeseries", "bytes", {"{{instance}}": "process_resident_memory_bytes"}),
    ],
    "Is it learning?": [
        ("CTR in this period", "stat", "percentunit", {"CTR": f"{_total('clicks')} / ({_total('impressions')} > 0)"}),
        ("Learning is paused", "stat", "bool_yes_no", {"paused": "max(linucb_learning_paused)"}),
        ("Age of the newest snapshot", "stat", "s", {"age": "max(linucb_snapshot_age_seconds)"}),
        ("Recent CTR", "timeseries", "percentunit", {"CTR": "max(linucb_ctr)", "expected": "max(linucb_expected_ctr)"}),
        ("Recent mean reward", "timeseries", "short", {"for each impression": "max(linucb_mean_reward)"}),
        ("Rewards", "timeseries", "reqps", {"{{outcome}}": _now("rewards", "outcome")}),
        ("Model version", "timeseries", "none", {"{{instance}}": "linucb_model_version"}),
        ("Open impressions", "timeseries", "short", {"open": "sum(linucb_pending_impressions)"}),
        ("Journal records not yet learned", "timeseries", "short", {"lag": "max(linucb_journal_lag_records)"}),
        (
            "Repeated or cut short",
            "timeseries",
            "reqps",
            {"repeat: {{outcome}}": _now("repeated_contexts", "outcome"), "cut short": _now("capped_impressions")},
        ),
        (
            "Stale contexts and outliers",
            "timeseries",
            "reqps",
            {"stale": _now("stale_contexts"), "outliers": _now("outliers")},
        ),
    ],
    "Which arms win?": [
        (
            "Share of impressions, top 10",
            "timeseries",
            "percentunit",
            {"{{arm}}": f"topk(10, {_now('arm_impressions', 'arm')}) / scalar({_now('impressions')} > 0)"},
        ),
        ("Most clicks", "bargauge", "short", {"{{arm}}": f"topk(10, {_total('arm_clicks', 'arm')})"}),
        ("Best CTR, of arms shown 100 times", "bargauge", "percentunit", {"{{arm}}": f"topk(10, {_ARM_CTR})"}),
    ],
    "Is it better than the baseline? (needs experiment.holdout)": [
        ("Lift over the baseline", "stat", "percentunit", _LIFT),
        ("Lift and its 95% interval", "timeseries", "percentunit", _LIFT),
        ("Groups have the wrong sizes", "stat", "bool_yes_no", {"wrong": "max(linucb_experiment_mismatch)"}),
        ("Contexts by group", "timeseries", "reqps", {"{{group}}": _by_group("contexts")}),
        ("CTR by group", "timeseries", "percentunit", {"{{group}}": _for_each_context("clicks")}),
        ("Reward for each context", "timeseries", "short", {"{{group}}": _for_each_context("reward")}),
    ],
    "Is it better than random? (needs policy.epsilon above 0)": [
        (
            "Lift over random",
            "stat",
            "percentunit",
            {"lift": f"{_ctr_chosen(_total)} / ({_ctr_random(_total)} > 0) - 1"},
        ),
        ("CTR", "timeseries", "percentunit", {"chosen": _ctr_chosen(_now), "random share": _ctr_random(_now)}),
        (
            "The random share behind it",
            "stat",
            "short",
            {"impressions": _total("random_impressions"), "clicks": _total("random_clicks")},
        ),
    ],
    "Is the gateway answering? (if it runs)": [
        ("Gateways up", "stat", "none", {"up": "count(linucb_gateway_waiting_requests)"}),
        (
            "HTTP requests",
            "timeseries",
            "reqps",
            {"{{path}} {{status}}": _rate('gateway_requests_total{path=~"/v1/.+"}', "path, status")},
        ),
        ("HTTP latency", "timeseries", "s", _latency('gateway_request_duration_seconds_bucket{path="/v1/recommend"}')),
        ("Fallbacks", "timeseries", "reqps", {"{{cause}}": _now("gateway_fallbacks", "cause")}),
        ("Requests waiting for Kafka", "timeseries", "short", {"{{instance}}": "linucb_gateway_waiting_requests"}),
        ("Dropped connections", "timeseries", "ops", {"{{bound}}": _now("gateway_dropped_connections", "bound")}),
    ],
}


def _selected(match):
    """Narrows a metric to the chosen release. Its gateway is scraped under a job of its own."""
    metric, labels = match.groups()
    job = "$job-gateway" if metric.startswith("linucb_gateway_") else "$job"
    return f'{metric}{{namespace="$namespace",job="{job}"{"," + labels if labels else ""}}}'


def _panel(title, kind, unit, queries):
    targets = [
        {
            "refId": chr(ord("A") + nth),
            "expr": re.sub(r"\b(linucb_\w+|process_\w+|up)\b(?:\{(.*?)\})?", _selected, query),
            "legendFormat": legend,
            "instant": kind != "timeseries",
        }
        for nth, (legend, query) in enumerate(queries.items())
    ]
    # Grafana's default thresholds would paint any value above 80 red.
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}} | (
        {} if kind == "stat" or queries is _LIFT else {"min": 0}
    )
    return {
        "type": kind,
        "title": title,
        "datasource": _SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": {"orientation": "horizontal"} if kind == "bargauge" else {},
    }


def _panels():
    top = 0
    for question, panels in ROWS.items():
        yield {"type": "row", "title": question, "gridPos": {"x": 0, "y": top, "w": 24, "h": 1}}
        for nth, panel in enumerate(panels):
            yield _panel(*panel) | {"gridPos": {"x": nth % 3 * 8, "y": top + 1 + nth // 3 * 7, "w": 8, "h": 7}}
        top += 1 + -(-len(panels) // 3) * 7


def _variable(label, selector=""):
    query = f"label_values(linucb_model_version{selector}, {label})"
    return {"name": label, "type": "query", "datasource": _SOURCE, "query": query, "refresh": 2}


def dashboard():
    source = {"name": "datasource", "type": "datasource", "query": "prometheus"}
    return {
        "uid": "linucb",
        "title": "LinUCB",
        "schemaVersion": 39,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,
        "templating": {"list": [source, _variable("namespace"), _variable("job", '{namespace="$namespace"}')]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(_panels(), 1)],
    }
