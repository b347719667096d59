"""The chart against a real kube-apiserver of the test's own, which has no nodes and so runs no pod."""

import json
import os
import secrets
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.broker import free_port
from tests.support.chart import EVERYTHING, needs, one, render
from tests.support.waiting import until
from tools.generate_deploy import PLAIN_VALUES
from tools.programs import CHART, run

pytestmark = pytest.mark.skipif(
    "TEST_CRDS" not in os.environ, reason="TEST_CRDS names a folder with the CRDs of Strimzi, KEDA and Prometheus"
)


def commands(folder, port):
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = {
        "data-dir": folder / "etcd",
        **dict.fromkeys(["listen-client-urls", "advertise-client-urls"], client),
        **dict.fromkeys(["listen-peer-urls", "initial-advertise-peer-urls"], peer),
        "initial-cluster": f"default={peer}",
    }
    server = {
        "etcd-servers": client,
        **dict.fromkeys(["bind-address", "advertise-address"], "127.0.0.1"),
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "test",
        **dict.fromkeys(["service-account-key-file", "service-account-signing-key-file"], folder / "accounts.key"),
    }
    for program, flags in (("etcd", etcd), ("kube-apiserver", server)):
        yield [needs(program), *(f"--{name}={value}" for name, value in flags.items())]


def write_credentials(folder, port):
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "linucb"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Runs kubectl or helm against the server, in a "restricted" namespace."""
    folder, port = tmp_path_factory.mktemp("kubernetes"), free_port()
    write_credentials(folder, port)

    def ask(program, *arguments, input=""):
        return run(program, f"--kubeconfig={folder}/kubeconfig", *arguments, input=input)

    def is_ready():
        with suppress(RuntimeError):
            return ask("kubectl", "get", "--raw", "/readyz")

    servers = [subprocess.Popen(command) for command in commands(folder, port)]
    try:
        until(is_ready, 120)
        ask("kubectl", "create", "--filename", Path(os.environ["TEST_CRDS"]))
        ask("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        ask("kubectl", "create", "namespace", "linucb")
        ask("kubectl", "create", "serviceaccount", "default")
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        ask("kubectl", "label", "namespace", "linucb", *levels)
        yield ask
    finally:
        for server in servers:
            server.kill()
            server.wait()


def admit(ask, objects):
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"]
    return ask("kubectl", "create", *options, input="\n".join(map(json.dumps, objects)))


@pytest.mark.parametrize("values", [PLAIN_VALUES, EVERYTHING], ids=["all off", "all on"])
def test_every_object_is_admitted(ask, values):
    objects = render(values)
    # A pod is admitted only if its service account exists, which a dry run does not bring about.
    accounts = [each for each in objects if each["kind"] == "ServiceAccount"]
    for account in accounts:
        ask("kubectl", "create", "--validate=strict", "--filename=-", input=json.dumps(account))
    others = [each for each in objects if each not in accounts]
    assert admit(ask, others).count("created") == len(others)


def test_a_pod_that_is_not_restricted_is_refused(ask):
    pod = one(render(PLAIN_VALUES | {"podSecurityContext": {"runAsUser": 0}}), "Pod")
    with pytest.raises(RuntimeError, match="violates PodSecurity"):
        admit(ask, [pod])


def test_the_plain_manifests_are_admitted(ask):
    ask("kubectl", "apply", "--dry-run=server", "--warnings-as-errors", "--filename", CHART.parent / "kubernetes")


def test_helm_installs_and_upgrades_and_its_uninstall_keeps_the_topics(ask):
    for values in (PLAIN_VALUES, EVERYTHING):
        ask("helm", "upgrade", "--install", "shop", CHART, "--values=-", input=json.dumps(values))
    ask("helm", "uninstall", "shop")
    assert ask("kubectl", "get", "kafkatopics,deployments", "--output=name").count("\n") == 8
