"""The service on clusters that ask for credentials, and that limit rights, topic settings and rates.

All share one broker. The tests themselves use its plain listener.
"""

import base64
import json
import os
import sys
import time
import uuid
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import orjson
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from pydantic import SecretStr

from linucb.admin.check import check_clients, producer_problems
from linucb.client import Client
from linucb.errors import Failure, Misuse
from linucb.kafka.cluster import Cluster
from linucb.kafka.retry import retry
from linucb.kafka.tokens import PROVIDER, token_source
from linucb.kafka.topics.checks import prepare, problems
from linucb.settings.loading import load_settings
from tests.support.broker import Unavailable
from tests.support.deployment import X
from tests.support.managed import PASSWORD, USER, ManagedBroker, token_server
from tests.support.operating import Operated
from tests.support.waiting import lacking, until

TOOLS = {"kafka-acls.sh": "org.apache.kafka.tools.AclCommand", "kafka-topics.sh": "org.apache.kafka.tools.TopicCommand"}
SCRAM = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512", "sasl.username": USER}


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    try:
        broker = ManagedBroker(tmp_path_factory.mktemp("managed"))
    except Unavailable as error:
        lacking(str(error))
    with ExitStack() as stack:
        broker.start()
        stack.callback(broker.stop)
        broker.wait_until_ready()
        yield broker


@pytest.fixture(autouse=True)
def _no_cloud_credentials(monkeypatch, tmp_path):
    """The vendors' libraries find only what a test gives them, and never ask an instance's metadata server."""
    for variable in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "BOTO_"))]:
        monkeypatch.delenv(variable)
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))
    for variable in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
        monkeypatch.setenv(variable, "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    token_source.cache_clear()


class Secured(Operated):
    """Its commands and replicas use a secured listener. SCRAM's password is in `env`."""

    def __init__(self, managed, folder, login, **settings):
        kafka = {"bootstrap.servers": managed.sasl_address, "ssl.ca.location": managed.ca, **login}
        super().__init__(managed.address, folder, kafka=kafka, **settings)
        self.managed, self.env = managed, {"LINUCB_KAFKA__SASL_PASSWORD": PASSWORD}

    @cached_property
    def requirements(self):
        return orjson.loads(self.succeed("check", "--print-requirements", "--json"))

    @cached_property
    def cluster(self):
        plain = {"bootstrap.servers": SecretStr(self.managed.address)}
        return Cluster(load_settings(self.config()).model_copy(update={"kafka": plain}))

    def connect(self):
        """As the service's user."""
        return Cluster(load_settings(self.config()))

    @property
    def rights(self):
        return [
            (right["resource_type"], right["name"], right["pattern_type"], operation)
            for right in self.requirements["rights"]
            for operation in right["operations"]
        ]

    def provide(self, *, without=None):
        """What the cluster's owners would do with the requirements."""
        self.grant(self.rights)
        for topic in self.requirements["topics"]:
            if topic["role"] != without:
                self.create(topic["role"], topic["partitions"], topic["config"])

    def grant(self, rights):
        for future in self.admin.create_acls([AclBinding(*_acl(*right)) for right in rights]).values():
            future.result()

    def revoke(self, rights):
        for future in self.admin.delete_acls([AclBindingFilter(*_acl(*right)) for right in rights]).values():
            assert future.result()

    def errors(self):
        found = orjson.loads(self.run("check", "--json", env=self.env).stdout)
        return [each["message"] for problems in found.values() for each in problems if each["is_fatal"]]

    def apply_remedy(self, message):
        tool, *arguments = message.partition("; run ")[2].replace("PRINCIPAL", USER).split()
        self.managed.tool(TOOLS[tool], *arguments)


def _acl(kind, name, pattern, operation):
    resource = ResourceType[kind.upper()], name, ResourcePatternType[pattern.upper()]
    named = AclOperation[operation.replace("Configs", "_Configs").upper()]
    return *resource, f"User:{USER}", "*", named, AclPermissionType.ALLOW


@pytest.fixture
def secure(managed, tmp_path):
    with ExitStack() as stack:
        yield lambda login, **given: stack.enter_context(closing(Secured(managed, tmp_path, login, **given)))


@pytest.fixture
def service(secure):
    return secure(
        SCRAM, snapshots={"interval_seconds": 0.2, "keep": 1, "keep_hourly": 0}, rewards={"window_seconds": 3}
    )


@pytest.fixture
def at_vendor(managed, tmp_path):
    """A deployment on the plain listener, whose topics are subject to that vendor's policy."""
    with ExitStack() as stack:
        yield lambda vendor, **given: stack.enter_context(
            closing(Operated(managed.address, tmp_path, name=f"{vendor}-{uuid.uuid4().hex[:8]}", **given))
        )


def config_of(service, role):
    return service.cluster.configs(ResourceType.TOPIC, service.topic(role))


def test_the_service_runs_with_exactly_the_printed_rights_and_never_shows_its_password(service, tmp_path):
    service.provide()
    (tmp_path / "password").write_text(PASSWORD + "\n")
    from_file = {"LINUCB_KAFKA__SASL_PASSWORD_FILE": str(tmp_path / "password")}
    checked = service.run("check", env=from_file, log={"level": "debug"}, kafka={"debug": "all", "log_level": 7})
    assert (checked.returncode, checked.stdout.count("ok  ")) == (0, 6), checked.stdout

    replica = service.start(service.env, log={"level": "debug"})
    service.send("arms", {"arm": "c"}, key="c")
    service.send("contexts", b"not JSON")
    service.train("a")
    until(lambda: service.cluster.starts(service.topic("updates"), [0])[0] > 0)
    until(lambda: replica.metric("pending_impressions") == 0)
    service.succeed("model", "export", tmp_path / "model", env=from_file)
    imported = service.succeed("model", "import", tmp_path / "model", "--yes", env=from_file)

    assert (service.counts("a"), "c" in service.model()["arms"], len(service.read("dead-letters"))) == ((1, 1), True, 1)
    assert "authoriz" not in str(replica.logs()).lower()
    stored = [message.value() for role in ("snapshots", "updates", "journal") for message in service.read(role)]
    seen = [checked, imported, replica.logs(), replica.get("/metrics"), stored, (tmp_path / "model").read_bytes()]
    assert "Selected provider SCRAM" in checked.stderr  # so the debug output was among what is searched
    assert PASSWORD not in str(seen)
    assert replica.stop() == 0


def test_a_replica_outlasts_rights_that_are_withdrawn(service):
    service.provide()
    replica = service.start(service.env)
    service.revoke([to_trim := ("topic", service.topic("updates"), "literal", "Delete")])
    until(lambda: service.ask() and replica.metric("background_failures_total", task="trim") >= 3)
    until(lambda: len(service.snapshots()) == 1)

    service.revoke(set(service.rights) - {to_trim})
    until(lambda: replica.metric("restarts_total") >= 2)
    assert replica.get("/readyz")[0] == 503
    service.send("contexts", {"event_id": "waiting", "features": [1] * 6}, timestamp=service.context_time())
    for future in service.admin.create_acls([AclBinding(*_acl(*right)) for right in service.rights]).values():
        future.result()

    assert "arm" in service.answer("waiting")
    assert replica.ready().stop() == 0


def test_check_names_each_missing_right_with_a_remedy_that_works(service):
    service.provide()
    service.revoke([("topic", service.topic("updates"), "literal", "Delete")])
    (error,) = until(service.errors)
    assert error.startswith(f"topic {service.topic('updates')} needs Delete; run kafka-acls.sh")
    service.apply_remedy(error)
    until(lambda: not service.errors())

    service.revoke(service.rights)
    needs = [
        f"{right['resource_type']} {right['name']} needs {', '.join(right['operations'])};"
        for right in service.requirements["rights"]
    ]
    until(lambda: (errors := str(service.errors())) and all(each in errors for each in needs))


def test_a_missing_rewards_topic_that_may_not_be_created_fails_check_and_serve(service):
    service.provide(without="rewards")
    for command in ("check", "serve"):
        failed = service.run(command, env=service.env)
        assert failed.returncode == 1
        assert f"topic {service.topic('rewards')} is missing" in failed.stdout + failed.stderr
        assert f"kafka-topics.sh --create --topic {service.topic('rewards')}" in failed.stdout + failed.stderr
    service.apply_remedy(*service.errors())
    until(lambda: not service.errors())


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(service):
    failed = service.run("check", env={"LINUCB_KAFKA__SASL_PASSWORD": "not-" + PASSWORD})
    assert (failed.returncode, "Authentication failed" in failed.stdout) == (1, True)
    assert PASSWORD not in failed.stdout + failed.stderr


def test_check_names_a_producer_id_that_is_refused(secure):
    """Apache Kafka refuses it to a user who may write nowhere, and MSK to one without WriteDataIdempotently."""
    service = secure(SCRAM | {"sasl.username": "reader", "sasl.password": PASSWORD})
    producer = check_clients(service.connect())
    (problem,) = until(lambda: list(producer_problems(producer)))
    assert problem.is_fatal
    assert "Cluster authorization failed" in problem.message


def test_a_client_certificate_names_the_user(secure, managed):
    tls = {"bootstrap.servers": managed.tls_address, "security.protocol": "SSL"}
    files = {
        f"ssl.{kind}.location": f"{managed.folder}/{USER}.{end}"
        for kind, end in (("certificate", "crt"), ("key", "key"))
    }
    service = secure(tls | files)
    service.provide()
    service.start()
    service.train("a")
    assert service.counts("a") == (1, 1)


def test_librdkafkas_own_oauth_reads_its_assertion_file(secure, tmp_path):
    (tmp_path / "assertion").write_text("header.claims.signature")
    with token_server(3600) as tokens:
        oidc = {
            "method": "oidc",
            "grant.type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "token.endpoint.url": tokens.url,
            "assertion.file": str(tmp_path / "assertion"),
        }
        login = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
        service = secure(login | {f"sasl.oauthbearer.{key}": value for key, value in oidc.items()})
        service.provide()
        assert service.errors() == []
    assert set(tokens.assertions) == {"header.claims.signature"}


def test_msk_tokens_are_signed_for_the_region_and_serve_every_kind_of_client(secure, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": USER, "SECRET_ACCESS_KEY": PASSWORD, "REGION": "eu-west-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    service = secure({PROVIDER: "aws"})
    service.provide()
    checked = service.run("check", log={"level": "debug"}, kafka={"debug": "all", "log_level": 7})
    assert (checked.returncode, checked.stdout.count("ok  ")) == (0, 6), checked.stdout
    token, expiry = token_source("aws", "b-1.shop.abc.c2.kafka.us-east-2.amazonaws.com:9098").token()
    assert b"us-east-2" in base64.urlsafe_b64decode(token + "==")
    assert expiry == pytest.approx(time.time() + 900, abs=120)
    assert (token[:40] in checked.stderr, PASSWORD in checked.stderr) == (False, False)


def test_google_tokens_are_renewed_for_a_replica_the_python_client_and_an_idle_admin(secure, managed, monkeypatch):
    with token_server(8) as tokens:
        account = {"type": "service_account", "project_id": "shop", "client_email": f"{USER}@shop.invalid"}
        account |= {"private_key": (managed.folder / f"{USER}.key").read_text(), "token_uri": tokens.url}
        Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]).write_text(json.dumps(account))
        service = secure({PROVIDER: "gcp"})
        service.provide()
        application = [("topic", service.topic("contexts"), "literal", "Write")]
        service.grant([*application, ("topic", service.topic("recommendations"), "literal", "Read")])
        replica, idle = service.launch(), service.connect()
        with Client(service.config()) as client:
            all_expired = time.monotonic() + tokens.lifetime_seconds
            replica.ready()
            until(lambda: time.monotonic() > all_expired)

            assert client.recommend(X, candidates=["b"], timeout=60).arm == "b"
            until(lambda: service.counts("b") == (1, 0))
            assert sum(retry(idle, lambda: idle.ends(service.topic("contexts"))).values()) == 1
        header = token_source("gcp", managed.sasl_address).token()[0].partition(".")[0]
        assert json.loads(base64.urlsafe_b64decode(header + "==")) == {"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"}
        assert replica.stop() == 0


@pytest.mark.parametrize(
    ("provider", "absent", "kind", "message"),
    [
        ("aws", "aws_msk_iam_sasl_signer", Misuse, r"pip install 'linucb-service\[aws\]'"),
        ("gcp", "google.auth", Misuse, r"pip install 'linucb-service\[gcp\]'"),
        ("aws", "", Failure, "no token from aws: there are no credentials"),
        ("gcp", "", Failure, "no token from gcp: .*absent was not found"),
        ("azure", "", Misuse, "should be 'aws' or 'gcp'"),
    ],
)
def test_a_missing_extra_or_missing_credentials_are_named(secure, monkeypatch, provider, absent, kind, message):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(kind, match=message):
        secure({PROVIDER: provider}).connect()


def test_it_starts_and_learns_under_the_policy_of_msk_serverless(at_vendor):
    service = at_vendor("serverless")
    foretold = [each.message for each in problems(service.cluster, create=False) if not each.is_fatal]
    replica = service.start()
    service.train("a")

    refused = "without min.insync.replicas, segment.bytes, segment.ms, unclean.leader.election.enable, which"
    assert (len(foretold), refused in foretold[-1], refused in str(replica.logs())) == (8, True, True)
    assert config_of(service, "recommendations")["retention.ms"] == "86400000"
    assert list(problems(service.cluster, create=False)) == []


def test_only_the_settings_that_redpanda_serverless_refuses_are_left_out(at_vendor):
    service = at_vendor("redpanda")
    prepare(service.cluster)
    wanted = {"cleanup.policy": "compact", "segment.bytes": str(2**27), "segment.ms": "604800000"}
    assert wanted.items() <= config_of(service, "snapshots").items()


def test_a_topic_is_not_created_without_a_setting_that_a_guarantee_needs(at_vendor):
    service = at_vendor("finite")
    with pytest.raises(Failure, match=r"updates is missing and cannot be created \(cannot set retention.ms to -1"):
        prepare(service.cluster)
    assert not service.cluster.has(service.topic("updates"))


def test_quotas_slow_the_start_and_the_answers_and_lose_nothing(at_vendor, managed, monkeypatch):
    quotas = "controller_mutation_rate=5,producer_byte_rate=25000,consumer_byte_rate=25000"
    entity = ["--entity-type", "clients", "--entity-name", "metered"]
    managed.tool("org.apache.kafka.tools.ConfigCommand", "--alter", *entity, "--add-config", quotas)
    service = at_vendor("metered", kafka={"client.id": "metered"}, topics={"partitions": 1}, journal={"partitions": 16})
    cluster, began = Cluster(load_settings(service.config())), time.monotonic()
    with monkeypatch.context() as patch:  # the journal's partitions earn a pause that is longer than this
        patch.setattr("linucb.kafka.cluster.TIMEOUT_SECONDS", 1)
        prepare(cluster)
    assert time.monotonic() - began > 2

    replica, began = service.start(contexts={"max_age_seconds": 600}), time.monotonic()
    for number in range(200):
        context = {"event_id": str(number), "features": X, "candidates": ["a"]}
        service.send("contexts", context, key=b"." * 500)
    for number in range(200):
        service.reward(service.answer(str(number)))
    until(lambda: service.counts("a") == (200, 200))
    assert time.monotonic() - began > 2  # 100 kB each way
    assert replica.stop() == 0


def test_three_copies_under_confluents_policy_and_with_brokers_down(at_vendor, managed):
    """The last test of this module, since the cluster remembers the two brokers that it adds."""
    with ExitStack() as stack:
        others = [managed.another(number) for number in (2, 3)]
        for broker in others:
            broker.start()
            stack.callback(broker.stop)
        confluent, fixed, careless, late = map(at_vendor, ("confluent", "fixed", "careless", "late"))
        until(lambda: len(confluent.admin.list_topics(timeout=10).brokers) == 3, 120)

        prepare(confluent.cluster)
        assert list(problems(confluent.cluster, create=False)) == []
        assert {"segment.ms": "86400000", "min.insync.replicas": "2"}.items() <= config_of(confluent, "journal").items()

        prepare(fixed.cluster)
        assert len(fixed.cluster.layout(fixed.topic("updates"))[0].replicas) == 1

        careless.create("contexts", 1)
        lax = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}
        careless.admin.create_topics([NewTopic(name := careless.topic("dead-letters"), 1, 3, config=lax)])[
            name
        ].result()
        causes = "contexts has a replication factor of 1", *(f"dead-letters has {key}={lax[key]}" for key in lax)
        until(
            lambda: (found := str(list(problems(careless.cluster, create=False)))) and all(c in found for c in causes)
        )

        withhold(confluent.cluster, *lax)  # as Redpanda does
        untold = list(problems(confluent.cluster, create=False))
        assert {(each.is_fatal, "does not tell unclean" in each.message) for each in untold} == {(False, True)}
        assert "min.insync.replicas=2" in untold[-1].message

        for broker in others:
            broker.stop(kill=False)
    until(lambda: len(late.admin.list_topics(timeout=10).brokers) == 1)
    late.cluster.broker_count = 1  # as for a user who sees no other topic
    prepare(late.cluster)
    assert {len(each.replicas) for each in late.cluster.layout(late.topic("journal")).values()} == {3}
    errors = [each.message for each in problems(late.cluster, create=False) if each.is_fatal]
    assert "needs 2 copies in sync and has 1; start the brokers that are down" in errors[0]


def withhold(cluster, *keys):
    told = cluster.configs
    cluster.configs = lambda *resource: {key: value for key, value in told(*resource).items() if key not in keys}
