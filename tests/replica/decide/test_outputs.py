import time

import orjson

from linucb.kafka.cluster import Cluster
from linucb.kafka.producer import ReliableProducer
from linucb.kafka.topics.checks import prepare
from linucb.replica.decide.outputs import Outputs
from linucb.replica.decide.replies import Router
from linucb.settings.loading import load_settings
from linucb.simulation.embedded import embedded_broker
from linucb.telemetry.metrics import Metrics
from tests.support.deployment import Deployment
from tests.support.waiting import until


def test_replies_that_stall_hold_back_offsets_until_they_are_dropped_and_reported_as_undelivered(tmp_path):
    metrics = Metrics()
    with embedded_broker() as address:
        cluster = Cluster(load_settings(Deployment(address, tmp_path, topics={"replies": ["replies"]}).config()))
        prepare(cluster)
        outputs = Outputs(cluster, metrics)
        router = Router(cluster, outputs, metrics)
    answers = [{"event_id": "answered", "arm": "a"}, {"event_id": "refused", "error": {}}]
    outputs.send_answers(("replies", orjson.dumps(answer), None, 0, None) for answer in answers)
    checkpoint = outputs.checkpoint()

    outputs.drop_stalled()
    assert not outputs.has_settled(checkpoint)
    until(lambda: outputs.drop_stalled() or outputs.has_settled(checkpoint))

    assert (router.undelivered(), router.undelivered()) == (["answered"], [])
    assert metrics.registry.get_sample_value("linucb_refused_outputs_total", {"topic": "replies"}) == 2


def test_a_stalled_reply_topic_whose_queue_is_full_drops_the_rest_instead_of_blocking(tmp_path):
    metrics, settings = Metrics(), {"topics": {"replies": ["replies"]}, "kafka": {"queue.buffering.max.messages": 10}}
    with embedded_broker() as address:
        cluster = Cluster(load_settings(Deployment(address, tmp_path, **settings).config()))
        prepare(cluster)
        outputs = Outputs(cluster, metrics)

    outputs.send_answers(("replies", b"%d" % number, None, 0, None) for number in range(1000))

    assert list(outputs.undelivered) == [b"%d" % number for number in range(10, 1000)]


def test_records_have_the_brokers_time_when_the_local_clock_is_wrong(deploy):
    service, broker_ms = deploy(), round(time.time() - 3600) * 1000
    service.create("recommendations", 1)
    cluster = Cluster(load_settings(service.config()))
    cluster.clock.observe(broker_ms, time.monotonic())
    sender, topic = ReliableProducer(cluster), service.topic("recommendations")

    sender.send(topic, b"one")
    sender.send_all([(topic, b"many", None, 0, None)])
    sender.flush()

    assert [abs(each.timestamp()[1] - broker_ms) < 600_000 for each in service.read("recommendations")] == [True] * 2
