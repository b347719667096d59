"""Runs the service on librdkafka's mock broker, for the demo, examples and quick tests. Nothing is stored."""

import multiprocessing
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from confluent_kafka import Producer
from pydantic import SecretStr

from linucb.errors import Failure
from linucb.kafka.cluster import Cluster
from linucb.kafka.consumer import GROUPS
from linucb.kafka.topics.checks import prepare
from linucb.replica.main import serve
from linucb.settings.service import Http, Settings
from linucb.telemetry.health import Health
from linucb.telemetry.logs import configure_logs

_START_SECONDS = 30


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Starts a mock broker and yields its loopback address, which other processes can use too."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"


@contextmanager
def embedded_service(settings: Settings) -> Iterator[Settings]:
    """Starts a mock broker and a replica process, and yields the settings that reach them once it answers."""
    with embedded_broker() as address:
        # The embedded broker holds a fetch for its whole wait, even when records come.
        kafka = {"bootstrap.servers": SecretStr(address), "fetch.wait.max.ms": SecretStr("5")}
        settings = Settings.model_construct(**{**dict(settings), "kafka": kafka, "http": Http(port=0)})
        replica = multiprocessing.get_context("spawn").Process(target=_run_replica, args=(settings,), daemon=True)
        replica.start()
        try:
            _wait_until_answering(Cluster(settings), replica)
            yield settings
        finally:
            replica.kill()
            replica.join()


def _run_replica(settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logs("error")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    serve(settings, Health())


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        signal.raise_signal(signal.SIGTERM)


def _wait_until_answering(cluster: Cluster, replica: BaseProcess) -> None:
    """Blocks until the replica has committed an offset for contexts, which it does when it gets its partitions."""
    prepare(cluster)
    deadline = time.monotonic() + _START_SECONDS
    while not cluster.committed(GROUPS["contexts"], cluster.topic("contexts"), [0]):
        if not replica.is_alive() or time.monotonic() > deadline:
            raise Failure("the embedded service did not start")
        time.sleep(0.1)
