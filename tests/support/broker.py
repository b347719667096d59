"""Apache Kafka for the tests and benchmarks: a given address, else a container, else Java and Maven."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.waiting import until

ADDRESS_VARIABLE = "TEST_KAFKA_BOOTSTRAP"
VERSION = "4.4.0"
_JARS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "linucb-service", f"kafka-{VERSION}")
_DEPENDENCIES = [
    ("org.apache.kafka", "kafka_2.13", VERSION),
    ("org.apache.kafka", "kafka-tools", VERSION),
    ("org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.5"),
]
# A test is over before the optimising compiler pays for itself. Benchmarks keep it.
_JVM_OPTIONS = ["-Xmx1g", "-XX:+UseSerialGC", *["-XX:TieredStopAtLevel=1"] * ("PYTEST_VERSION" in os.environ)]
# Both kinds of broker get these. Kafka's defaults want three nodes for the offsets and the transaction log.
_SINGLE_NODE = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "auto.create.topics.enable": "false",
}


class Unavailable(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def java(main_class, *arguments):
    """The command line that runs a class of Apache Kafka. The first call downloads the jars."""
    if not shutil.which("java") or not (_JARS.exists() or shutil.which("mvn")):
        raise Unavailable("Java 17 and Maven are needed")
    _JARS.parent.mkdir(parents=True, exist_ok=True)
    with (_JARS.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test workers start their brokers at the same moment
        if not _JARS.exists():
            _download()
    return ["java", *_JVM_OPTIONS, "-cp", f"{_JARS}/*", main_class, *map(str, arguments)]


def _download():
    listed = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in _DEPENDENCIES
    )
    with tempfile.TemporaryDirectory(dir=_JARS.parent) as folder:
        Path(folder, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>linucb</groupId><artifactId>broker</artifactId>"
            f"<version>1</version><dependencies>{listed}</dependencies></project>"
        )
        subprocess.run(["mvn", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"], cwd=folder, check=True)
        Path(folder, "jars").rename(_JARS)


class JavaBroker:
    """One node on the loopback interface, both broker and controller. `properties` are laid over the usual ones."""

    def __init__(self, folder, properties=None):
        self.folder, self.address = Path(folder), f"127.0.0.1:{free_port()}"
        controller = f"127.0.0.1:{free_port()}"
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": controller,
            "log.dirs": self.folder / "data",
            **_SINGLE_NODE,
            **(properties or {}),
        }
        self._file, self._process = self.folder / "server.properties", None

    def format(self, *options, cluster_id=None):
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        command = java("kafka.tools.StorageTool", "format", "-t", cluster_id or uuid.uuid4().hex[:21] + "A")
        subprocess.run([*command, "-c", self._file, *options], check=True, capture_output=True)

    def start(self):
        with (self.folder / "broker.log").open("ab") as log:
            self._process = subprocess.Popen(java("kafka.Kafka", self._file), stdout=log, stderr=log)

    def wait_until_ready(self):
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200})

        def answers():
            assert self._process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]
            try:
                return admin.list_topics(timeout=1).brokers
            except KafkaException:
                return False

        until(answers, seconds=120)

    @property
    def pid(self):
        return self._process.pid

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)  # until every thread has stopped

    def stop(self, *, kill=True):
        if self._process:
            self._process.kill() if kill else self._process.terminate()
            self._process.wait()


@contextmanager
def java_broker(properties=None):
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder:
        broker = JavaBroker(folder, properties)
        broker.format("--standalone")
        broker.start()
        try:
            broker.wait_until_ready()
            yield broker
        finally:
            broker.stop()


@contextmanager
def real_broker():
    """Its address. Raises Unavailable."""
    if address := os.environ.get(ADDRESS_VARIABLE):
        yield address
    elif shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0:
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        for name, value in _SINGLE_NODE.items():
            container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
        with container:
            yield container.get_bootstrap_server()
    else:
        with java_broker() as broker:
            yield broker.address
