"""Two replicas and a gateway started as the chart starts them, under simulated readers and a real Prometheus."""

import json
import math
import os
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import pytest

from tests.support.broker import free_port
from tests.support.chart import needs, of_gateway, one, render, staged
from tests.support.deployment import LINUCB, X
from tests.support.waiting import until
from tools.programs import CHART, run

DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text("utf-8"))
QUERIES = {panel["title"]: [each["expr"] for each in panel.get("targets", [])] for panel in DASHBOARD["panels"]}
EPSILON, HOLDOUT = 0.3, 0.1
TOKENS = {"token": uuid.uuid4().hex, "editor-token": uuid.uuid4().hex}


def get(port, path):
    """The body, or None unless the answer is 200."""
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=20) as response:
        return response.read().decode()


def call(port, method, path, body, token):
    """The status and the body of the gateway's reply."""
    url, headers = f"http://127.0.0.1:{port}{path}", {"Authorization": f"Bearer {token}"}
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), headers, method=method)
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


@contextmanager
def running(command, variables=None):
    with subprocess.Popen(command, env={**os.environ, **(variables or {})}) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def prometheus(folder, ports_by_job):
    """Yields a function from a query of the dashboard to its values."""
    scrapes = []
    for job, ports in ports_by_job.items():
        targets = {"targets": [f"127.0.0.1:{port}" for port in ports], "labels": {"namespace": "linucb"}}
        scrapes.append({"job_name": job, "scrape_interval": "1s", "static_configs": [targets]})
    (folder / "prometheus.yaml").write_text(json.dumps({"scrape_configs": scrapes}))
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
    root, ports, gateway_port = tmp_path_factory.mktemp("pod"), [free_port(), free_port()], free_port()
    settings = {
        "name": f"test-{uuid.uuid4().hex[:10]}",
        "arms": list("abcdef"),
        "kafka": {"bootstrap.servers": broker, "session.timeout.ms": 10_000},
        "topics": {"partitions": 4},
        "journal": {"partitions": 4},
        "policy": {"epsilon": EPSILON},
        "experiment": {"holdout": HOLDOUT},
        "gateway": {"timeout_ms": 30_000},
    }
    gateway = {"enabled": True, "token": {"secret": "tokens"}, "editorToken": {"secret": "tokens"}}
    scaling = {"enabled": True, "prometheusAddress": "unused"}
    objects = render({"settings": settings, "gateway": gateway, "autoscaling": scaling})
    gateway_pod = one(of_gateway(objects), "Deployment")["spec"]["template"]["spec"]
    pod = one(objects, "Deployment")["spec"]["template"]["spec"]
    arguments, variables = staged(objects, pod, root)
    with ExitStack() as stack:
        values = stack.enter_context(prometheus(root, {"linucb": ports, "linucb-gateway": [gateway_port]}))
        for port in ports:
            # The one departure from the chart: a pod has an address of its own, and these share loopback.
            own = {"LINUCB_HTTP__HOST": "127.0.0.1", "LINUCB_HTTP__PORT": str(port)}
            stack.enter_context(running([*LINUCB, *arguments], variables | own))
        command, given = staged(objects, gateway_pod, root / "gateway", {"tokens": TOKENS})
        own = {"LINUCB_GATEWAY__HOST": "127.0.0.1", "LINUCB_GATEWAY__PORT": str(gateway_port)}
        stack.enter_context(running([*LINUCB, *command], given | own))
        until(lambda: all(get(port, "/readyz") for port in ports) and values("count(linucb_clicks_total)") == [2])
        score = json.loads(
            finished(["simulate", "--seconds=6", "--rate=2000", "--click-delay=0.1", "--json"], variables)
        )
        until(lambda: values("sum(linucb_clicks_total)") == [score["clicks"]])
        until(lambda: values("sum(linucb_impressions_total)") == [score["answers"]])
        until(lambda: get(gateway_port, "/readyz") and values("count(linucb_gateway_waiting_requests)"))
        gateway = SimpleNamespace(pod=gateway_pod, port=gateway_port, call=partial(call, gateway_port))
        gateway.reply = gateway.call("POST", "/v1/recommend", {"features": X}, TOKENS["token"])
        until(lambda: values('sum(linucb_gateway_requests_total{path="/v1/recommend"})') == [1])
        yield SimpleNamespace(
            objects=objects, pod=pod, root=root, ports=ports, values=values, score=score, gateway=gateway
        )


def test_every_probe_of_the_chart_is_answered(live):
    for pod, port in ((live.pod, live.ports[0]), (live.gateway.pod, live.gateway.port)):
        (container,) = pod["containers"]
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert get(port, container[probe]["httpGet"]["path"])


def test_the_gateway_answers_and_takes_each_token_of_the_secret_for_its_own_purpose(live):
    status, answer = live.gateway.reply
    assert status == 200 and answer["arm"] in "abcdef"
    assert live.gateway.call("POST", "/v1/recommend", {"features": X}, "wrong")[0] == 401
    edits = [live.gateway.call("PUT", "/v1/arms/g", {"status": "paused"}, token)[0] for token in TOKENS.values()]
    assert edits == [403, 202]


def test_the_pod_of_helm_test_passes(live):
    assert "connection" in finished(*staged(live.objects, one(live.objects, "Pod")["spec"], live.root))


def test_promtool_passes_the_metrics(live):
    needs("promtool")
    for port in (live.ports[0], live.gateway.port):
        run("promtool", "check", "metrics", input=get(port, "/metrics"))


def test_every_query_of_the_dashboard_and_of_keda_returns_numbers(live):
    scaling = one(live.objects, "ScaledObject")["spec"]["triggers"][0]["metadata"]["query"]
    for query in (scaling, *(query for queries in QUERIES.values() for query in queries)):
        if "linucb_lift" in query:  # so few clicks may leave it unbounded; tests/cli/test_lift.py reads these gauges
            continue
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
    until(lambda: shown("Replicas up") == [2] and shown("Gateways up") == [1])
    # increase() extrapolates each series a little, so the ratio is not exact.
    assert shown("CTR in this period") == [pytest.approx(score["clicks"] / score["answers"], rel=0.03)]
    (random_impressions,) = live.values("sum(last_over_time(linucb_random_impressions_total[$__range]))")
    assert random_impressions / score["answers"] == pytest.approx(EPSILON * (1 - HOLDOUT), abs=0.03)
    chosen, random = shown("CTR")
    expected = score["random"] / score["answers"]
    assert random == pytest.approx(expected, abs=5 * math.sqrt(expected / random_impressions))
    assert shown("Lift over random") == [pytest.approx(chosen / random - 1, abs=0.1)]
