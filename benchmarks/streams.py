"""What it costs to read tracking events, beside plain events and a loop over `orjson`, without Kafka.

The events have Segment's shape. Nine in ten of those on the reward topic are of other types.
"""

import time
import timeit
from functools import partial

import numpy as np
import orjson

from benchmarks.tables import header, row
from linucb.core.codec.encode import shaped
from linucb.core.codec.json_codec import JsonCodec
from linucb.core.decide.responder import Responder
from linucb.core.decide.rewards import Forward
from linucb.core.model import updates
from linucb.core.model.model import Model, genesis_for
from linucb.settings.rules import Fields, Rules

BATCH, ROUNDS = 2000, 30
CLICK = {"when": {"event": "Product Clicked"}, "event_id": "properties.request_id", "arm": "properties.sku"}
ORDER = {"when": {"event": "Order Completed"}, "each": "properties.products"}
ORDER |= {"event_id": "request_id", "arm": "sku", "value": "price"}
MAPPED = {"event_id": "properties.request_id", "features": "context.traits.taste", "count": "properties.slots"}
TASTE = [0.1, 0.25, 0.7, 0.2, 0.05, 1.0]


def tracked(number, event, **properties):
    page = {"path": "/shop", "url": f"https://shop.example/shop?page={number}", "title": "Shop"}
    return {
        "type": "track",
        "event": event,
        "messageId": f"m-{number:032}",
        "anonymousId": f"a-{number:032}",
        "timestamp": "2027-01-01T00:00:00.000Z",
        "context": {"locale": "en-US", "ip": "10.0.0.1", "page": page, "traits": {"taste": TASTE}},
        "properties": properties,
    }


def reward_record(number):
    product = {"request_id": f"r-{number}", "sku": "a", "price": 12.5}
    if number % 10:
        return tracked(number, ("Page Viewed", "Video Played", "Signed In")[number % 3], **product)
    if number % 50:
        return tracked(number, "Product Clicked", **product)
    return tracked(number, "Order Completed", products=[product, product | {"sku": "b"}, {"sku": "c", "price": 3}])


def orjson_loop(values):
    """What one would write by hand. It checks nothing, and makes no journal records."""
    rewards = []
    for value in values:
        record = orjson.loads(value)
        event, properties = record.get("event"), record["properties"]
        if event == "Product Clicked":
            rewards.append((properties["request_id"], properties["sku"], 1))
        elif event == "Order Completed":
            products = properties["products"]
            rewards += [(each["request_id"], each["sku"], each["price"]) for each in products if "request_id" in each]
    return rewards


def microseconds(work):
    return f"{min(timeit.repeat(work, timer=time.process_time, number=1, repeat=ROUNDS)) / BATCH * 1e6:.2f}"


def rewards():
    values = [orjson.dumps(reward_record(number)) for number in range(BATCH)]
    rules = Rules(rewards={"max": 100, "events": [CLICK, ORDER]})
    codec = JsonCodec(rules)
    found = codec.decode_rewards(values)
    assert sorted(zip(found.event_ids, found.arms, found.amounts, strict=True)) == sorted(orjson_loop(values))
    header(f"rewards, in records of {len(values[1])} bytes", "µs a record")
    row("a loop over `orjson`", microseconds(partial(orjson_loop, values)))
    row("decoded and checked", microseconds(partial(codec.decode_rewards, values)))
    row("and packed for the journal", microseconds(partial(Forward(rules, codec), values, np.zeros(BATCH, np.int64))))


def context_costs(events, **settings):
    rules, values = Rules(policy={"l2": 1}, **settings), list(map(orjson.dumps, events))
    codec, model = JsonCodec(rules), Model.begin(genesis_for(rules.features, rules.journal.partitions))
    model.apply(1, updates.Starting([f"arm-{number}" for number in range(20)]), None)
    responder, times_ms = Responder(rules, codec), np.zeros(BATCH, np.int64)

    def wanted():
        return [values[index] for index in codec.contexts_among(values)] if rules.contexts.when else values

    def answer():
        drafts = responder.decided_portions(lambda: model, wanted(), times_ms, {}, int)
        assert sum(len(draft.answers) for draft in drafts) == BATCH

    return microseconds(lambda: codec.decode_contexts(wanted())), microseconds(answer)


def contexts():
    plain = [{"event_id": f"r-{number}", "features": TASTE, "count": 1} for number in range(BATCH)]
    nested = [shaped(each, Fields(**MAPPED), is_reward=False) for each in plain]
    whole = [tracked(number, "Page Viewed", request_id=f"r-{number}", slots=1) for number in range(BATCH)]
    header("contexts, 20 arms, µs each", "decoded", "answered")
    row("plain", *context_costs(plain))
    row("nested", *context_costs(nested, fields=MAPPED))
    row("nested in a tracking event", *context_costs(whole, fields=MAPPED))
    row("and filtered", *context_costs(whole, fields=MAPPED, contexts={"when": {"event": "Page Viewed"}}))


def main():
    rewards()
    contexts()
