"""Holds what the caller saw, the journal, the stored model and each replica's own model against each other."""

import uuid
from collections import Counter
from contextlib import closing

import numpy as np

from linucb.core.journal.records import Flag
from linucb.core.model.updates import Pause
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.settings.loading import load_settings
from tests.faults.caller import EXPIRED
from tests.support.oracle import differences, joined, recomputed
from tests.support.waiting import until

_TOLERANCE = 1e-9


def audit(service, events, lost_journals=(), floods=()):
    """Counts of what happened, and counts of broken guarantees, which must all be 0. The service must be at rest.

    `lost_journals` and `floods` are as `Accidents` gives them.
    """
    joins = [join for journal in [*lost_journals, service.read("journal")] for join in joined(journal, 6)]
    plain, shown = recomputed(joins, 6), service.model()["arms"]
    originals = [original for join in joins for original in join.originals]
    lessons = {event_id: (arm, reward) for join in joins for event_id, arm, _, reward in join.lessons()}
    given = {event_id: set(event.answers) - {EXPIRED} for event_id, event in events.items()}
    journaled = {original.id for original in originals}
    fates = _fates_of_clicks(events, originals, lessons, service.window_seconds, floods)
    surplus = sum(arm["impressions"] for arm in shown.values()) - sum(plain.impressions.values())
    broken = {
        "contexts without an answer": sum(not event.answers for event in events.values()),
        "recommendations missing from the journal": sum(bool(given[each]) and each not in journaled for each in given),
        "events learned twice": len(originals) - len(journaled) + max(surplus, 0),
        "events learned for another arm": sum(bool(given[each] - {arm}) for each, (arm, _) in lessons.items()),
        "clicks lost": fates.pop("lost", 0),
        "clicks invented": sum(reward > 0 and not events[each].has_click for each, (_, reward) in lessons.items()),
        "arms that differ from the recomputation": len(differences(shown, plain, _TOLERANCE)),
        "scores of replicas that differ from it": _wrong_scores(service, plain),
    }
    return _counts(events, originals, lessons) | {
        f"clicks in time, {fate}": count for fate, count in fates.items()
    }, broken


def _counts(all_events, originals, lessons):
    """Of the steady caller's events, except where a count names the bursts."""
    events = {event_id: event for event_id, event in all_events.items() if not event.is_of_burst}
    bursts = [event for event in all_events.values() if event.is_of_burst]
    once = {event_id: event for event_id, event in events.items() if event.times_sent == 1}
    void = {original.id for original in originals if original.is_void} & events.keys()
    only_expired = {event_id for event_id, event in events.items() if set(event.answers) == {EXPIRED}}
    return {
        "events": len(events),
        "sent twice by the caller": len(events) - len(once),
        "sent twice, and void": len(void - once.keys()),
        "sent once, answered twice": sum(len(event.answers) > 1 for event in once.values()),
        "sent once, and void": len(void & once.keys()),
        "only ever refused as expired": len(only_expired),
        "only ever refused as expired, percent": round(100 * len(only_expired) / len(events), 1),
        "journaled, but only ever refused as expired": len(only_expired & {original.id for original in originals}),
        "learned, but only ever refused as expired": len(only_expired & lessons.keys()),
        "contexts in bursts": len(bursts),
        "contexts in bursts, only ever refused as expired": sum(set(event.answers) == {EXPIRED} for event in bursts),
    }


def _fates_of_clicks(events, originals, lessons, window_seconds, floods):
    """The impressions stay below the cap and no floor is set, so a click that either of them took counts as lost."""
    by_id = {original.id: original for original in originals}

    def fate(event_id):
        if not (original := by_id.get(event_id)):
            return "sent ahead of a context that expired"
        if original.is_void:
            return "void"
        if original.slots[0][2] & Flag.PAUSED:
            return "paused"
        if lessons.get(event_id, (None, 0))[1] == 1:
            return "credited"
        return "sent ahead of its context, and pushed out by a flood" if met_a_flood(events[event_id]) else "lost"

    def met_a_flood(event):
        is_early = event.click_delay is None
        return is_early and any(
            start - window_seconds <= event.asked_at <= end + window_seconds for start, end in floods
        )

    fates = Counter(dict.fromkeys(["credited", "void", "paused"], 0))
    fates.update(fate(event_id) for event_id, event in events.items() if event.was_clicked_within(window_seconds))
    return fates


def _wrong_scores(service, plain):
    """Pauses learning, so that asking changes nothing, and has every replica score every arm, without a bonus."""
    cluster, replicas = Cluster(load_settings(service.config())), service.running()
    with closing(Changelog(cluster, restore(cluster))) as changelog:
        changelog.append_and_wait(Pause("hand"))
    until(lambda: all(replica.metric("learning_paused") for replica in replicas))
    before, wrong = [replica.metric("recommendations_total") for replica in replicas], []

    def every_replica_was_asked():
        wrong.extend(_probe(service, plain, cluster.partitions(service.topic("contexts"))))
        return all(each.metric("recommendations_total") > count for each, count in zip(replicas, before, strict=True))

    until(every_replica_was_asked, 120)
    return len(wrong)


def _probe(service, plain, partitions):
    topic, random, asked = service.topic("contexts"), np.random.default_rng(0), {}
    until(lambda: len(service.producer.list_topics(topic, 10).topics[topic].partitions) == len(partitions))
    for partition in partitions * 3:
        event_id, x = uuid.uuid4().hex, random.random(6)
        context = {"event_id": event_id, "features": x.tolist(), "count": len(service.settings["arms"])}
        service.send("contexts", context, partition=partition)
        asked[event_id] = x
    slots = [(slot, x) for event_id, x in asked.items() for slot in service.answer(event_id)["ranking"]]
    return [slot for slot, x in slots if abs(slot["score"] - plain.theta(slot["arm"]) @ x) > _TOLERANCE]
