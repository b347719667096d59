"""TLS, SASL/SCRAM and ACLs, on a broker of this module's own. The tests themselves use its plain listener."""

import shutil
import subprocess
import uuid
from contextlib import ExitStack, closing

import orjson
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.support.broker import JavaBroker, Unavailable, free_port, java
from tests.support.operating import Operated
from tests.support.waiting import lacking, until

USER, PASSWORD = "service", uuid.uuid4().hex
TOOLS = {"kafka-acls.sh": "org.apache.kafka.tools.AclCommand", "kafka-topics.sh": "org.apache.kafka.tools.TopicCommand"}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The plain address, and the properties of a client of the secured listener, but for the password."""
    if not shutil.which("openssl"):
        lacking("no openssl")
    folder, address = tmp_path_factory.mktemp("secured"), f"127.0.0.1:{free_port()}"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", "key", "-out", "ca"], cwd=folder, check=True, capture_output=True)
    (folder / "store").write_text((folder / "key").read_text() + (folder / "ca").read_text())
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    broker = JavaBroker(
        folder,
        {
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "store",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        },
    )
    broker.properties["listeners"] += f",SASL_SSL://{address}"
    try:
        broker.format("--standalone", "--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]")
    except Unavailable as error:
        lacking(str(error))
    with ExitStack() as stack:
        broker.start()
        stack.callback(broker.stop)
        broker.wait_until_ready()
        sasl = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512", "sasl.username": USER}
        yield broker.address, {"bootstrap.servers": address, "ssl.ca.location": str(folder / "ca"), **sasl}


class Secured(Operated):
    """Its commands and replicas use the secured listener, with the password in `env`."""

    def __init__(self, secured, folder, **settings):
        super().__init__(secured[0], folder, kafka=secured[1], **settings)
        self.env = {"LINUCB_KAFKA__SASL_PASSWORD": PASSWORD}
        self.requirements = orjson.loads(self.succeed("check", "--print-requirements", "--json"))

    @property
    def rights(self):
        return [
            (right["resource_type"], right["name"], right["pattern_type"], operation)
            for right in self.requirements["rights"]
            for operation in right["operations"]
        ]

    def provide(self, *, without=None):
        """What the cluster's owners would do with the requirements."""
        futures = self.admin.create_acls([AclBinding(*_acl(*right)) for right in self.rights])
        for future in futures.values():
            future.result()
        for topic in self.requirements["topics"]:
            if topic["role"] != without:
                self.create(topic["role"], topic["partitions"], topic["config"])

    def revoke(self, rights):
        for future in self.admin.delete_acls([AclBindingFilter(*_acl(*right)) for right in rights]).values():
            assert future.result()

    def errors(self):
        found = orjson.loads(self.run("check", "--json", env=self.env).stdout)
        return [each["message"] for problems in found.values() for each in problems if each["is_fatal"]]

    def apply_remedy(self, message):
        tool, *arguments = message.partition("; run ")[2].replace("PRINCIPAL", USER).split()
        subprocess.run(
            java(TOOLS[tool], *arguments, "--bootstrap-server", self.client["bootstrap.servers"]), check=True
        )


def _acl(kind, name, pattern, operation):
    resource = ResourceType[kind.upper()], name, ResourcePatternType[pattern.upper()]
    named = AclOperation[operation.replace("Configs", "_Configs").upper()]
    return *resource, f"User:{USER}", "*", named, AclPermissionType.ALLOW


@pytest.fixture
def service(secured, tmp_path):
    quick = {"snapshots": {"interval_seconds": 0.2, "keep": 1, "keep_hourly": 0}, "rewards": {"window_seconds": 3}}
    with closing(Secured(secured, tmp_path, **quick)) as service:
        yield service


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
