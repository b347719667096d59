"""Two replicas started as the chart starts them, under simulated readers, scraped by a real Prometheus."""

import json
import math
import os
import subprocess
import time
import urllib.parse
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import pytest

from tests.support.broker import free_port
from tests.support.chart import needs, one, render, staged
from tests.support.deployment import LINUCB
from tests.support.waiting import until
from tools.programs import CHART, run

DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text("utf-8"))
QUERIES = {panel["title"]: [each["expr"] for each in panel.get("targets", [])] for panel in DASHBOARD["panels"]}
EPSILON = 0.3


def get(port, path):
    """The body, or None unless the answer is 200."""
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=20) as response:
        return response.read().decode()


@contextmanager
def running(command, variables=None):
    with subprocess.Popen(command, env={**os.environ, **(variables or {})}) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def prometheus(folder, replica_ports):
    """Yields a function from a query of the dashboard to its values."""
    targets = {"targets": [f"127.0.0.1:{port}" for port in replica_ports], "labels": {"namespace": "linucb"}}
    scrape = {"job_name": "linucb", "scrape_interval": "1s", "static_configs": [targets]}
    (folder / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [scrape]}))
    port, started = free_port(), time.monotonic()

    def values(query):
        period = f"{math.ceil(time.monotonic() - started)}s"
        for variable, value in {
            "namespace": "linucb",
            "job": "linucb",
            "__range": period,
            "__rate_interval": period,
        }.items():
            query = query.replace(f"${variable}", value)
        answer = get(port, f"/api/v1/query?{urllib.parse.urlencode({'query': query})}")
        return [float(each["value"][1]) for each in json.loads(answer)["data"]["result"]] if answer else []

    files = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]
    with running([needs("prometheus"), *files, f"--web.listen-address=127.0.0.1:{port}"]):
        yield values


def finished(arguments, variables):
    done = subprocess.run([*LINUCB, *arguments], env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def live(broker, tmp_path_factory):
    root, ports = tmp_path_factory.mktemp("pod"), [free_port(), free_port()]
    settings = {
        "name": f"test-{uuid.uuid4().hex[:10]}",
        "arms": list("abcdef"),
        "kafka": {"bootstrap.servers": broker, "session.timeout.ms": 10_000},
        "topics": {"partitions": 4},
        "journal": {"partitions": 4},
        "policy": {"epsilon": EPSILON},
    }
    objects = render({"settings": settings, "autoscaling": {"enabled": True, "prometheusAddress": "unused"}})
    pod = one(objects, "Deployment")["spec"]["template"]["spec"]
    arguments, variables = staged(objects, pod, root)
    with ExitStack() as stack:
        values = stack.enter_context(prometheus(root, ports))
        for port in ports:
            # The one departure from the chart: a pod has an address of its own, and these share loopback.
            own = {"LINUCB_HTTP__HOST": "127.0.0.1", "LINUCB_HTTP__PORT": str(port)}
            stack.enter_context(running([*LINUCB, *arguments], variables | own))
        until(lambda: all(get(port, "/readyz") for port in ports) and values("count(linucb_clicks_total)") == [2])
        score = json.loads(
            finished(["simulate", "--seconds=6", "--rate=2000", "--click-delay=0.1", "--json"], variables)
        )
        until(lambda: values("sum(linucb_clicks_total)") == [score["clicks"]])
        until(lambda: values("sum(linucb_impressions_total)") == [score["answers"]])
        yield SimpleNamespace(objects=objects, pod=pod, root=root, ports=ports, values=values, score=score)


def test_every_probe_of_the_chart_is_answered(live):
    (container,) = live.pod["containers"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert get(live.ports[0], container[probe]["httpGet"]["path"])


def test_the_pod_of_helm_test_passes(live):
    assert "connection" in finished(*staged(live.objects, one(live.objects, "Pod")["spec"], live.root))


def test_promtool_passes_the_metrics(live):
    needs("promtool")
    run("promtool", "check", "metrics", input=get(live.ports[0], "/metrics"))


def test_every_query_of_the_dashboard_and_of_keda_returns_numbers(live):
    scaling = one(live.objects, "ScaledObject")["spec"]["triggers"][0]["metadata"]["query"]
    for query in (scaling, *(query for queries in QUERIES.values() for query in queries)):
        values = until(partial(live.values, query))
        assert all(map(math.isfinite, values)), query


def test_the_gauges_behind_the_critical_alerts_tell_the_truth(live):
    until(lambda: live.values("linucb_working") == [1, 1])
    ctr = pytest.approx(live.score["clicks"] / live.score["answers"], rel=0.2)
    until(lambda: live.values("max(linucb_expected_ctr)") == [ctr])


def test_the_dashboard_agrees_with_the_readers_own_count(live):
    def shown(title):
        return [value for query in QUERIES[title] for value in live.values(query)]

    score = live.score
    until(lambda: shown("Replicas up") == [2])
    # increase() extrapolates each series a little, so the ratio is not exact.
    assert shown("CTR in this period") == [pytest.approx(score["clicks"] / score["answers"], rel=0.03)]
    (random_impressions,) = live.values("sum(last_over_time(linucb_random_impressions_total[$__range]))")
    assert random_impressions / score["answers"] == pytest.approx(EPSILON, abs=0.03)
    chosen, random = shown("CTR")
    expected = score["random"] / score["answers"]
    assert random == pytest.approx(expected, abs=5 * math.sqrt(expected / random_impressions))
    assert shown("Lift over random") == [pytest.approx(chosen / random - 1, abs=0.1)]
