"""Avro and Protobuf contexts through one replica, beside loops that only deserialize them and give a fixed answer.

The loops use Confluent's deserializers, given a registry client. Protobuf's also works without one, from a generated
class alone, so that is timed too. Both sides are frozen while a backlog is written, and then drain it in turn: the
clock stops when all is answered and, for the service, learned. The best of three turns is shown.
"""

import gc
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import orjson
from confluent_kafka import Consumer, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer

from benchmarks.stage import PARTITIONS, contexts, seconds_to_drain, staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker
from tests.support.registry import AVRO_CONTEXT, LocalRegistry, ProtobufContext

ARMS, DIMENSION, TURNS = 100, 32, 3
LOOPS = {"avro": ["avro"], "protobuf": ["protobuf", "protobuf-without-registry"]}


def loop(kind, address, name, url):
    gc.disable()
    registry = None if kind.endswith("without-registry") else SchemaRegistryClient({"url": url})
    deserialize = (
        AvroDeserializer(registry) if kind == "avro" else ProtobufDeserializer(ProtobufContext, None, registry)
    )
    common = {"bootstrap.servers": address, "log_level": 3}
    reading = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 2, "session.timeout.ms": 280_000}
    consumer = Consumer({**common, **reading, "group.id": f"{name}.{kind}"})
    consumer.subscribe([f"{name}.contexts"], on_assign=lambda *_: print("ready", flush=True))
    producer = Producer({**common, "enable.idempotence": True, "queue.buffering.max.messages": 0})
    topic = f"{name}.{kind}"
    while True:
        first = consumer.poll(0.05)
        for message in [first, *consumer.consume(8000, 0)] if first else []:
            context = deserialize(message.value())
            answer = {"event_id": context["event_id"] if kind == "avro" else context.event_id, "arm": "0", "score": 0.5}
            producer.produce(topic, orjson.dumps(answer), message.key(), message.partition())
        producer.poll(0)


def drain(service, sides, write, ids):
    """Contexts a second, by side."""
    for process in sides.values():
        process.send_signal(signal.SIGSTOP)
    for value in contexts(ids, DIMENSION):
        service.producer.produce(service.topic("contexts"), write(orjson.loads(value)))
        service.producer.poll(0)
    service.producer.flush()
    return {
        role: len(ids) / seconds_to_drain(service, role, process, ids.stop, impressions=ids.stop)
        for role, process in sides.items()
    }


def compare(address, registry, form, count):
    write = registry.avro(AVRO_CONTEXT) if form == "avro" else registry.protobuf(ProtobufContext)
    settings = {"schema_registry": {"url": registry.url}, "contexts": {"max_age_seconds": 300}}
    with staged(address, ARMS, DIMENSION, **settings) as (service, sides), ExitStack() as stack:
        for kind in LOOPS[form]:
            service.create(kind, PARTITIONS)
            command = [sys.executable, "-m", "benchmarks.registry", kind, address, service.name, registry.url]
            sides[kind] = subprocess.Popen(command, stdout=subprocess.PIPE)
            stack.callback(sides[kind].kill)
            sides[kind].stdout.readline()
        turns = [drain(service, sides, write, range(turn * count, (turn + 1) * count)) for turn in range(TURNS)]
    best = {side: max(rates[side] for rates in turns) for side in sides}
    for kind in LOOPS[form]:
        row(
            kind, f"{best['recommendations']:,.0f}", f"{best[kind]:,.0f}", f"{best['recommendations'] / best[kind]:.0%}"
        )


def main(count=40_000):
    header("loop", "the service, contexts a second", "the loop", "share")
    with real_broker() as address, closing(LocalRegistry()) as registry:
        for form in LOOPS:
            compare(address, registry, form, count)


if __name__ == "__main__":
    loop(*sys.argv[1:]) if sys.argv[1:] else main()
