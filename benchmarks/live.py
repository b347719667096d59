"""Round trips and processor time at a steady rate of the front page's contexts, beside the first release and an echo.

The echo writes one journal record for each batch, and then answers. The sides take turns, each with topics of its own.
The load generator sends what is due every 2 ms to one partition, as a producer with `linger.ms = 2` does.
"""

import tempfile
import time
from contextlib import ExitStack, closing
from itertools import count, takewhile

import numpy as np
import orjson
import psutil
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks.front_page.workload import CLICK_RATE, SETTINGS, FrontPage, trace_headers
from benchmarks.stage import PARTITIONS, staged
from benchmarks.tables import header, row
from tests.support.broker import java_broker
from tests.support.release import RELEASE, release_environment

RATES, SECONDS, TURNS, TICK_SECONDS = (500, 2000), 3, 3, 0.002
WARMING_RATES = 2000, 2000  # a new broker's compiler takes most of a core for about a minute


def round_trips(service, role, values, numbers, rate):
    """Milliseconds from sending each context to reading its answer."""
    producer, sent, trips = Producer({**service.client, "linger.ms": 0}), {}, []
    topic, a_tick = service.topic("contexts"), round(rate * TICK_SECONDS)
    with closing(Consumer({**service.client, "group.id": "timer", "enable.auto.commit": False})) as reader:
        reader.assign([TopicPartition(service.topic(role), each, OFFSET_END) for each in range(PARTITIONS)])
        reader.poll(0.7)
        started = time.perf_counter()
        for tick in takewhile(lambda _: len(trips) < len(numbers), count()):
            due = slice(tick * a_tick, (tick + 1) * a_tick)
            for number, value in zip(numbers[due], values[due], strict=True):
                sent[f"request-{number}"] = time.perf_counter()
                producer.produce(topic, value, None, tick % PARTITIONS, headers=trace_headers(number))
            while (left := started + (tick + 1) * TICK_SECONDS - time.perf_counter()) > 0:
                if message := reader.poll(max(left, 0.001)):
                    answer = orjson.loads(message.value())
                    trips.append(time.perf_counter() - sent[answer["event_id"]])
                    if len(trips) % round(1 / CLICK_RATE) == 0:
                        click = {"event_id": answer["event_id"], "arm": answer["arm"], "reward": 1}
                        producer.produce(service.topic("rewards"), orjson.dumps(click))
            producer.poll(0)
    return np.array(trips[rate // 2 :]) * 1000


def turn(side, broker, page, numbers, rate):
    """The median and the 99th percentile, and the shares of a core that the side and the broker took."""
    service, role, process = side
    values, processes = page.contexts(numbers), (process, broker)
    process.resume()
    time.sleep(0.3)
    before = [sum(each.cpu_times()[:2]) for each in processes]
    trips = round_trips(service, role, values, numbers, rate)
    used = [(sum(each.cpu_times()[:2]) - start) / SECONDS for each, start in zip(processes, before, strict=True)]
    process.suspend()
    return [*np.percentile(trips, [50, 99]), *used]


def main():
    header("contexts a second", "side", "median", "99th percentile", "its CPU", "the broker's CPU")
    page = FrontPage()
    settings = SETTINGS | {"arms": page.stories, "fields": SETTINGS["fields"] | {"reward_event_id": "event_id"}}
    with java_broker() as kafka, ExitStack() as stack:
        release = release_environment(stack.enter_context(tempfile.TemporaryDirectory()))
        sides, broker = {}, psutil.Process(kafka.pid)
        for title, role, given in [
            ("linucb", "recommendations", {}),
            (RELEASE, "recommendations", {"env": release}),
            ("echo", "journaling-echo", {"rivals": ["journaling-echo"]}),
        ]:
            service, processes = stack.enter_context(staged(kafka.address, 0, 0, **settings, **given))
            for process in processes.values():
                psutil.Process(process.pid).suspend()
            sides[title] = service, role, psutil.Process(processes[role].pid)
        first = 0
        for nth, rate in enumerate((*WARMING_RATES, *RATES)):
            is_warming_up, found = nth < len(WARMING_RATES), {title: [] for title in sides}
            for title in list(sides) * TURNS:
                numbers = range(first, first := first + rate * SECONDS)
                found[title].append(turn(sides[title], broker, page, numbers, rate))
            for title, turns in {} if is_warming_up else found.items():
                median, slowest, *shares = np.median(turns, axis=0)
                row(f"{rate:,}", title, f"{median:.1f} ms", f"{slowest:.1f} ms", *(f"{each:.0%}" for each in shares))
