import json
import re
import tomllib
from importlib.metadata import version
from itertools import permutations, product
from pathlib import Path

import pytest
import yaml

from linucb.kafka.topics.acls import acls_of
from linucb.kafka.topics.specs import topics_of
from linucb.settings.loading import load_settings
from linucb.settings.service import Settings
from tests.support.chart import EVERYTHING, needs, of_gateway, one, render, staged
from tests.support.deployment import merged
from tools.generate_deploy import PLAIN_VALUES, chart_files, rendered_files
from tools.programs import CHART, run

STRIMZI = {"strimzi": EVERYTHING["strimzi"]}
GATEWAY = {"enabled": True, "token": {"secret": "tokens"}}
SECRETS = {
    "shop-linucb": {"password": "hunter2\n"},
    "shop-linucb-gateway": {"password": "swordfish"},
    "main-cluster-ca-cert": {"ca.crt": "a certificate"},
    "tokens": {"token": "for callers", "editor-token": "for editors"},
}


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING, release="shop", namespace="web")


def pod_of(objects):
    return one(objects, "Deployment")["spec"]["template"]


def settings_in_the_pod(objects, root, monkeypatch):
    _, variables = staged(objects, pod_of(objects)["spec"], root, SECRETS)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return load_settings(Path(variables["LINUCB_CONFIG"]))


@pytest.mark.parametrize("files", [chart_files, rendered_files])
def test_derived_files_have_not_drifted(files):
    needs("helm")
    stale = [path.name for path, text in files().items() if path.read_text("utf-8") != text]
    assert not stale, "run `make generate`"


def test_the_chart_lints_and_has_the_version_of_the_package():
    needs("helm")
    run("helm", "lint", "--strict", CHART, "--kube-version", "1.34.0", "--values", "-", input=json.dumps(EVERYTHING))
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("linucb-service")


def test_settings_reach_the_service_unchanged(tmp_path, monkeypatch):
    given = {
        "arms": ['say "hi"', "a\nb = 1", "<é😀>\\", "{{ .Values }}", "7"],
        "kafka": {"bootstrap.servers": ["a:1", "b:2"], "fetch.max.bytes": 50_000_000, "socket_keepalive_enable": True},
        "features": {"named": {"user.age": {"type": "number", "min": -1e21, "max": 90}, "on": {"type": "boolean"}}},
        "policy": {"alpha": 0, "l2": 1e-6, "position_weights": [1, 0.5], "half_life_seconds": None},
        "journal": {"max_open_events": 12_000_000},
    }
    found = settings_in_the_pod(render({"settings": given, "sizing": {"features": 3}}), tmp_path, monkeypatch)
    assert dict(found) == dict(Settings(**given, http={"host": "0.0.0.0"}))


def test_secrets_reach_the_service_as_contents_or_as_paths(everything, tmp_path, monkeypatch):
    kafka = settings_in_the_pod(everything, tmp_path, monkeypatch).kafka
    assert kafka["sasl.password"].get_secret_value() == "hunter2"
    assert Path(kafka["ssl.ca.location"].get_secret_value()).read_text() == "a certificate"


def test_a_changed_setting_rolls_the_pods():
    changed = merged(PLAIN_VALUES, {"settings": {"policy": {"alpha": 0.5}}})
    assert pod_of(render(changed)) != pod_of(render(PLAIN_VALUES)) == pod_of(render(PLAIN_VALUES))


@pytest.mark.parametrize("values", [PLAIN_VALUES | STRIMZI, EVERYTHING], ids=["defaults", "changed"])
def test_strimzi_gets_exactly_the_topics_and_rights_that_the_service_asks_for(values):
    objects, settings = render(values), Settings(**values["settings"])
    topics = [each for each in objects if each["kind"] == "KafkaTopic"]
    assert {each["spec"]["topicName"]: (each["spec"]["partitions"], each["spec"]["config"]) for each in topics} == {
        topic.name: (topic.partitions, topic.config | {"min.insync.replicas": "2"}) for topic in topics_of(settings)
    }
    assert all(each["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep" for each in topics)
    assert one(objects, "KafkaUser")["spec"]["authorization"]["acls"] == [
        {
            "resource": {"type": right.resource_type, "name": right.name, "patternType": right.pattern_type},
            "operations": list(right.operations),
        }
        for right in acls_of(settings)
    ]


def test_reward_events_and_the_registrys_secrets_reach_the_replicas():
    events = [{"topic": "tracking", "when": {"event": ["Clicked", "Tapped"]}, "value": 1}, {"value": "price"}]
    settings = {"rewards": {"events": events}, "schema_registry": {"url": "https://registry.example.com"}}
    secrets = {"basic.auth.user.info": {"secret": "registry", "key": "user-info"}}
    values = merged(EVERYTHING, {"settings": settings, "registrySecrets": secrets})
    objects = render(values)
    text = one(objects, "ConfigMap")["data"]["linucb.toml"]
    assert tomllib.loads(text)["rewards"]["events"] == events
    acls = one(objects, "KafkaUser")["spec"]["authorization"]["acls"]
    assert {each["resource"]["name"] for each in acls} == {
        each.name for each in acls_of(Settings(**values["settings"]))
    }
    variable = "LINUCB_SCHEMA_REGISTRY__BASIC_AUTH_USER_INFO_FILE"
    (container,) = pod_of(objects)["spec"]["containers"]
    assert {"name": variable, "value": "/etc/linucb/registry/basic.auth.user.info"} in container["env"]
    assert variable not in str(of_gateway(objects))


def test_a_topic_that_someone_else_manages_is_left_alone():
    objects = render(merged(EVERYTHING, {"strimzi": {"topics": {"existing": ["contexts"]}}}))
    names = [each["spec"]["topicName"] for each in objects if each["kind"] == "KafkaTopic"]
    assert len(names) == 7 and "page-views" not in names


def test_memory_follows_the_sizing_rule():
    values = merged(PLAIN_VALUES, {"sizing": {"arms": 500, "features": 100, "contextsPerSecond": 1000}})
    base, open_events = 300 + 90 * 500 * 100**2 // 10**6, 1000 * 750 * (72 + 8 * 100) // 10**6
    assert pod_of(render(values))["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "1", "memory": f"{base + open_events // 2}M"},
        "limits": {"memory": f"{base + 2000}M"},
    }


def test_keda_owns_the_count_between_the_replicas_and_the_partitions(everything):
    scaled = one(everything, "ScaledObject")["spec"]
    assert (scaled["minReplicaCount"], scaled["maxReplicaCount"]) == (3, 6)
    assert "replicas" not in one(everything, "Deployment")["spec"]


def test_the_check_pod_is_under_the_network_policy_but_is_no_replica(everything):
    check, replica = one(everything, "Pod")["metadata"]["labels"], pod_of(everything)["metadata"]["labels"]
    assert (
        one(everything, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"].items()
        <= check.items() & replica.items()
    )
    budget = one(everything, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"]
    for selector in (one(everything, "Service")["spec"]["selector"], budget):
        assert selector.items() <= replica.items() and not selector.items() <= check.items()


@pytest.mark.parametrize(
    ("account", "used", "created"),
    [
        ({}, None, []),
        ({"name": "theirs"}, "theirs", []),
        ({"create": True}, "linucb", ["linucb"]),
        ({"create": True, "name": "ours"}, "ours", ["ours"]),
    ],
)
def test_the_replicas_and_the_check_pod_run_as_the_same_service_account(account, used, created):
    objects = render(PLAIN_VALUES | {"serviceAccount": account})
    assert {pod["spec"].get("serviceAccountName") for pod in (pod_of(objects), one(objects, "Pod"))} == {used}
    assert [each["metadata"]["name"] for each in objects if each["kind"] == "ServiceAccount"] == created


def test_a_changed_role_reaches_the_service_account_and_rolls_the_pods():
    roles = [{"eks.amazonaws.com/role-arn": role} for role in ("old", "new")]
    old, new = (render(PLAIN_VALUES | {"serviceAccount": {"create": True, "annotations": role}}) for role in roles)
    assert one(new, "ServiceAccount")["metadata"]["annotations"] == roles[1]
    assert pod_of(old) != pod_of(new)


@pytest.mark.parametrize(
    ("identity", "token_service"),
    [
        ("none", set()),
        ("irsa", {(None, 443)}),
        ("eks-pod-identity", {("169.254.170.23/32", 80), ("fd00:ec2::23/128", 80)}),
        ("gke", {*product(["169.254.169.254/32"], [80, 8080]), *product(["169.254.169.252/32"], [987, 988])}),
    ],
)
def test_the_network_policy_lets_out_only_dns_kafka_and_the_chosen_token_service(identity, token_service):
    objects = render(PLAIN_VALUES | {"networkPolicy": {"enabled": True, "cloudIdentity": identity}})
    allowed = {
        (peer and peer["ipBlock"]["cidr"], port["port"])
        for rule in one(objects, "NetworkPolicy")["spec"]["egress"]
        for peer, port in product(rule.get("to", [None]), rule["ports"])
    }
    assert allowed == {(None, port) for port in (53, 5353, 9092, 9093, 9094, 9096, 9098)} | token_service


def test_a_release_watches_only_itself(everything):
    (group,) = one(everything, "PrometheusRule")["spec"]["groups"]
    assert one(everything, "Service")["metadata"]["name"] == "shop-linucb"
    assert "LinucbLatency" not in [rule["alert"] for rule in group["rules"]]
    for rule in group["rules"]:
        assert not re.search(r'\b(linucb_\w+|up)\b(?!\{namespace="web",job="shop-linucb")', rule["expr"])
    (shown,) = (each["data"] for each in everything if each["metadata"]["name"] == "shop-linucb-dashboard")
    variables = json.loads(shown["web_shop-linucb.json"])["templating"]["list"]
    assert [each["current"]["value"] for each in variables[1:]] == ["web", "shop-linucb"]


def test_the_gateway_is_off_by_default_and_switching_it_on_changes_none_of_the_replicas_objects():
    off, on = (render(merged(EVERYTHING, {"gateway": {"enabled": enabled}})) for enabled in (False, True))
    assert not of_gateway(render(PLAIN_VALUES))
    assert [each for each in on if each not in of_gateway(on)] == off


def test_the_gateway_has_its_own_credentials_and_the_replicas_have_none_of_them(everything, tmp_path, monkeypatch):
    found = settings_in_the_pod(of_gateway(everything), tmp_path, monkeypatch)
    kafka = {name: value.get_secret_value() for name, value in found.kafka.items()}
    assert (kafka["sasl.username"], kafka["sasl.password"]) == ("shop-gateway", "swordfish")
    assert Path(kafka["ssl.ca.location"]).read_text() == "a certificate"
    assert found.gateway.token_file.read_text() == "for callers"
    assert found.gateway.editor_token_file.read_text() == "for editors"
    assert pod_of(of_gateway(everything))["spec"]["serviceAccountName"] == "shop-linucb-gateway"
    assert not re.search("tokens|gateway", json.dumps([pod_of(everything), one(everything, "ConfigMap")]))


def test_the_gateway_and_the_replicas_are_each_selected_only_by_their_own_objects(everything):
    for own, other in permutations([everything, of_gateway(everything)]):
        pod, foreign = (pod_of(each)["metadata"]["labels"].items() for each in (own, other))
        for selector in (
            one(own, "Service")["spec"]["selector"],
            one(own, "Deployment")["spec"]["selector"]["matchLabels"],
            one(own, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
            one(own, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
        ):
            assert selector.items() <= pod and not selector.items() <= foreign
        scraped = one(own, "ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
        assert [scraped <= one(each, "Service")["metadata"]["labels"].items() for each in (own, other)] == [True, False]
        jobs = re.findall(r'job=\\"(.*?)\\"', json.dumps(one(own, "PrometheusRule")))
        assert set(jobs) == {one(own, "Service")["metadata"]["name"]}


def test_callers_reach_only_ready_gateways_whose_count_keda_leaves_alone(everything):
    gateway = of_gateway(everything)
    assert one(gateway, "Service")["spec"].keys() == {"selector", "ports"}
    assert one(gateway, "Deployment")["spec"]["replicas"] == 4
    assert pod_of(gateway)["spec"]["containers"][0]["ports"][0]["containerPort"] == Settings().gateway.port


def test_the_network_policy_lets_callers_in_to_the_gateway_only(everything):
    def besides_prometheus(objects):
        (rule,) = one(objects, "NetworkPolicy")["spec"]["ingress"]
        return rule["from"][1:]

    assert besides_prometheus(everything) == []
    assert besides_prometheus(of_gateway(everything)) == EVERYTHING["gateway"]["callers"]
    usual = render(PLAIN_VALUES | {"gateway": GATEWAY, "networkPolicy": {"enabled": True}})
    assert besides_prometheus(of_gateway(usual)) == [{"podSelector": {}}]


@pytest.mark.parametrize(("secret", "editing"), [("", {}), ("tokens", {"shop.arms": ["Write"]})])
def test_the_gateways_user_has_a_callers_rights_and_edits_arms_only_with_that_token(secret, editing):
    objects = of_gateway(render(merged(EVERYTHING, {"gateway": {"editorToken": {"secret": secret}}})))
    acls = one(objects, "KafkaUser")["spec"]["authorization"]["acls"]
    assert {each["resource"]["name"]: each["operations"] for each in acls} == editing | {
        "page-views": ["Write"],
        "shop.rewards": ["Write"],
        "shop.recommendations": ["Read"],
        "shop.reader": ["Describe"],
    }


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"replica": 3}, "replica"),
        ({"replicas": 0}, "replicas"),
        ({"settings": {"policy": {"alhpa": 1}}}, "alhpa"),
        ({"settings": {"policy": {"l2": 0}}}, "l2"),
        ({"settings": {"http": {"port": 80}}}, "http"),
        ({"settings": {"kafka": {"sasl.password": "hunter2"}}}, "sasl.password"),
        ({"settings": {"kafka": {"ssl_key_pem": "hunter2"}}}, "ssl_key_pem"),
        ({"settings": {"kafka": {"bootstrap_servers": None}}}, "bootstrap_servers"),
        ({"settings": {"features": {"named": {"on": {"type": "boolean"}}}}}, "sizing.features"),
        ({"kafkaSecrets": {"sasl.password": {"secret": "kafka"}}}, "key"),
        ({"serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "role"}}}, "serviceAccount.create"),
        ({"alerts": {"disabled": ["Lag"]}}, "disabled"),
        ({"autoscaling": {"enabled": True}}, "prometheusAddress"),
        ({"autoscaling": {**EVERYTHING["autoscaling"], "maxReplicas": 13}}, "partitions"),
        ({"strimzi": {"user": {"enabled": True}}}, "strimzi.cluster"),
        ({"gateway": {"enabled": True}}, "gateway.token.secret"),
        ({"gateway": GATEWAY, **STRIMZI}, "gateway.kafkaSecrets"),
        ({"gateway": {"kafka": {"sasl.password": "hunter2"}}}, "sasl.password"),
        ({"settings": {"gateway": {"token": "hunter2"}}}, "token"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(mistake, named):
    with pytest.raises(RuntimeError, match=named) as refused:
        render(merged(PLAIN_VALUES, mistake))
    assert "hunter2" not in str(refused.value)
