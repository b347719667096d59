"""The probes of a running replica."""

from contextlib import closing

import pytest

from tests.faults.patches import STUCK_AFTER_SECONDS, Gate
from tests.faults.watching import learned, members, throughout
from tests.support.broker import free_port
from tests.support.deployment import Deployment
from tests.support.waiting import until


@pytest.fixture(scope="module")
def shared(broker, tmp_path_factory):
    """A service with one partition of everything, and the gate of the replica that has them all."""
    single = {"partitions": 1}
    with closing(Deployment(broker, tmp_path_factory.mktemp("http"), topics=single, journal=single)) as service:
        gate = Gate(service)
        service.start(gate.env)
        service.train("a")
        yield service, gate


@pytest.mark.parametrize("path", ["/", "/healthz", "/livez/", "/metrics/x", "/READYZ"])
def test_any_other_path_is_not_found(shared, path):
    assert shared[0].replicas[0].get(path)[0] == 404


def test_metrics_show_input_lag_model_lag_and_snapshot_age(shared):
    replica = shared[0].replicas[0]

    until(lambda: 'linucb_input_lag_records{input="contexts"} 0.0' in replica.get("/metrics")[1])
    assert "\nlinucb_model_lag_records " in replica.get("/metrics")[1]
    age = replica.metric("snapshot_age_seconds")
    assert 0 < age < replica.metric("snapshot_age_seconds")


def test_livez_fails_while_the_loop_is_stuck_and_the_lag_shows(shared):
    service, gate = shared
    replica = service.replicas[0]
    gate.hold("stuck")

    until(lambda: replica.get("/livez")[0] == 503)
    until(lambda: replica.metric("input_lag_records", input="contexts") == 1)
    gate.release()

    until(lambda: replica.get("/livez")[0] == 200)


def test_a_replica_with_no_partitions_is_ready_and_has_the_model(shared):
    service, _ = shared
    spare = service.start()
    until(lambda: all(members(service, group) == [0, 1] for group in ("decide", "forward", "join", "keeper")))

    assert spare.logs("took partitions") == []
    assert spare.get("/readyz")[0] == 200
    assert spare.metric("model_version") > 0


def test_a_replica_without_a_model_yet_is_live_but_not_ready(deploy):
    replica = deploy().launch(kafka={"bootstrap.servers": f"127.0.0.1:{free_port()}"})

    assert (replica.get("/livez")[0], replica.get("/readyz")[0]) == (200, 503)


def test_livez_stays_up_through_a_broker_outage_in_mid_batch_and_the_batch_is_learned_once(own_broker, tmp_path):
    with closing(Deployment(own_broker.address, tmp_path)) as service:
        gate = Gate(service)
        replica = service.start(gate.env)
        service.train("a")  # so that the calls of the start, which may block for longer than the gate allows, are over
        gate.hold("in-flight")
        own_broker.stop()
        gate.release()

        until(lambda: replica.get("/livez")[0] == 200)
        throughout(2.5 * STUCK_AFTER_SECONDS, lambda: replica.get("/livez")[0] == 200)
        own_broker.start()
        own_broker.wait_until_ready()

        service.reward(service.answer("in-flight"))
        learned(service, impressions=2, clicks=2)
        assert service.running() == [replica]
