"""`linucb init` on live topics, and the service under the settings that it wrote."""

import re
import subprocess
import tomllib
from contextlib import closing
from pathlib import Path

import orjson
import pytest

from linucb.cli.init import init
from linucb.errors import Failure
from tests.support.deployment import LINUCB
from tests.support.registry import LocalRegistry, avro_record, message, message_class

PAGES = 40


def tracked(number, event=None, **properties):
    kind = {"type": "track", "event": event} if event else {"type": "page"}
    who = {"messageId": f"{event}-{number}", "anonymousId": f"anonymous-{number}", "userId": f"user-{number}"}
    return {**kind, **who, "context": {"locale": ["en", "fr"][number % 2]}, "properties": properties}


def tracking_stream():
    """Five types of event. Every fourth page is clicked, and every tenth leads to a purchase."""
    for n in range(PAGES):
        yield tracked(n, request_id=f"r{n}", depth=n % 7, candidates=["ab"[n % 2]])
        yield tracked(n, "Page Scrolled", percent=50)
        yield {"type": "identify", "messageId": f"identify-{n}", "userId": f"user-{n}", "traits": {"plan": "free"}}
        if n % 4 == 0:
            yield tracked(n, "Product Clicked", request_id=f"r{n}", sku="a", price=9.5)
        if n % 10 == 1:
            products = [{"request_id": f"r{n}", "sku": "b", "price": 30}, {"sku": "z", "price": 2}]
            yield tracked(n, "Order Completed", total=32, products=products)


def adopt(service, *options):
    """Runs `init`, makes its settings those of the service, and returns the four counts of its report."""
    servers = service.settings["kafka"]["bootstrap.servers"]
    command = [*LINUCB, "init", "--name", service.name, "--bootstrap-servers", servers, "--config", "-", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    service.settings = tomllib.loads(done.stdout) | {"http": {"port": 0}, "journal": {"partitions": 2}}
    service.settings["contexts"]["max_age_seconds"] = 600  # the samples were sent before `init` ran
    return list(map(int, re.findall(r"\d+", done.stderr.partition("With these settings")[2])))


def totals(arms):
    return {arm: (each["impressions"], each["clicks"]) for arm, each in arms.items()}


def test_a_tracking_topic_is_adopted_by_settings_alone(deploy):
    service = deploy()
    service.create("tracking", 2)
    for event in tracking_stream():
        service.producer.produce(service.topic("tracking"), orjson.dumps(event))
    service.producer.flush()
    assert adopt(service, "--topic", service.topic("tracking")) == [PAGES, 14, 2 * PAGES, 0]
    assert set(service.settings["features"]["named"]) == {"context.locale", "properties.depth"}
    service.start()
    model = service.model_when(lambda arms: totals(arms) == {"a": (20, 10), "b": (20, 4)})
    assert model["arms"]["b"]["mean_reward"] == pytest.approx(4 * 30 / 20)


def test_avro_and_protobuf_topics_are_adopted_by_settings_alone(deploy, monkeypatch):
    service = deploy()
    with closing(LocalRegistry("reader:hunter2")) as registry:
        arms = {"type": "array", "items": "string"}
        visit = registry.avro(avro_record("Visit", request_id="string", age=["null", "int"], candidates=arms), "visits")
        declared = message("Click", id="int64", request_id="string", item="string")
        click = registry.protobuf(message_class("Click", f'name: "click.proto" message_type {declared}'), "clicks")
        for role in ("visits", "clicks"):
            service.create(role, 2)
        for n in range(PAGES):
            service.send("visits", visit({"request_id": f"r{n}", "age": n or None, "candidates": ["ab"[n % 2]]}))
            if n % 4 == 0:
                service.send("clicks", click({"id": n, "request_id": f"r{n}", "item": "a"}))
        topics = ["--topic", service.topic("clicks"), "--topic", service.topic("visits")]
        with pytest.raises(Failure, match="name it with --schema-registry"):
            init(config=Path("-"), topic=topics[1::2], bootstrap_servers=service.settings["kafka"]["bootstrap.servers"])
        monkeypatch.setenv("LINUCB_SCHEMA_REGISTRY__BASIC_AUTH_USER_INFO", "reader:hunter2")
        assert adopt(service, *topics, "--schema-registry", registry.url) == [PAGES, 10, 0, 0]
        assert service.settings["schema_registry"] == {"url": registry.url}
        service.start()
        service.model_when(lambda arms: totals(arms) == {"a": (20, 10), "b": (20, 0)})
