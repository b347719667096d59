"""The traffic of a front page: nested contexts with six named features, and clicks on a mixed tracking topic."""

import numpy as np
import orjson

ARMS, SLOTS, EXCLUDED, CLICK_RATE = 300, 5, 10, 0.03
REPLACED = ARMS // 10  # between two backlogs
OTHER_EVENTS = 9  # on the tracking topic, for each click
DEVICES, INTERESTS, CITY_BUCKETS = ["ios", "android", "web"], ["art", "cars", "food", "money", "sport", "tech"], 16
SETTINGS = {
    "features": {
        "named": {
            "age": {"type": "number", "min": 13, "max": 90},
            "visits": {"type": "number", "min": 0, "max": 50},
            "member": {"type": "boolean"},
            "device": {"type": "category", "values": DEVICES},
            "geo.city": {"type": "category", "buckets": CITY_BUCKETS},
            "interests": {"type": "categories", "values": INTERESTS},
        }
    },
    "fields": {
        "event_id": "request.id",
        "count": "request.slots",
        "exclude": "request.seen",
        "candidates": "request.stories",
        "features": "visitor",
    },
    "policy": {"alpha": "auto"},
}
CLICK = {"when": {"event": "Story Clicked"}, "event_id": "properties.request_id", "arm": "properties.story"}


class FrontPage:
    """Each story appeals to readers with one interest and one device. The oldest stories make way for new ones."""

    def __init__(self, candidates=0, seed=0):
        self._candidates, self._random, self._first = candidates, np.random.default_rng(seed), 0
        self._visitors = {}

    @property
    def stories(self):
        return [f"story-{number}" for number in range(self._first, self._first + ARMS)]

    def replace_stories(self):
        """Returns the records of the arms topic, as keys and values."""
        before, self._first = self.stories, self._first + REPLACED
        added = [(story, orjson.dumps({"arm": story})) for story in self.stories[-REPLACED:]]
        return [*((story, None) for story in before[:REPLACED]), *added]

    def contexts(self, numbers):
        n, random, stories = len(numbers), self._random, np.array(self.stories, object)
        draws = random.integers([13, 0, 0, 0, 0, 0], [90, 50, 3, 200, 6, 6], (n, 6)).tolist()
        orders = stories[random.random((1000, ARMS)).argsort()].tolist()
        self._visitors, values = {}, []
        for number, (age, visits, device, city, *likes), order in zip(
            numbers, draws, random.choice(1000, n), strict=True
        ):
            request = {"id": f"request-{number}", "slots": SLOTS, "seen": orders[order][:EXCLUDED]}
            if self._candidates:
                request["stories"] = orders[order][EXCLUDED // 2 :][: self._candidates]
            self._visitors[request["id"]] = device, likes
            visitor = {
                "age": age,
                "visits": visits,
                "member": visits > 30,
                "device": DEVICES[device],
                "geo": {"country": "NO", "city": f"city-{city}"},
                "interests": [INTERESTS[each] for each in set(likes)],
            }
            page = {"path": "/", "referrer": "https://search.example.com/", "locale": "nb-NO"}
            values.append(orjson.dumps({"type": "page", "request": request, "visitor": visitor, "page": page}))
        return values

    def tracking(self, answers):
        """Returns the tracking events that follow some side's answers to the latest contexts."""
        shown = [(answer["event_id"], slot["arm"]) for answer in answers for slot in answer["ranking"]]
        appeal = np.array([_appeal(int(story[6:]), *self._visitors[event_id]) for event_id, story in shown])
        clicked = self._random.choice(len(shown), int(CLICK_RATE * len(answers)), False, appeal / appeal.sum())
        events = []
        for event_id, story in map(shown.__getitem__, sorted(clicked)):
            properties = {"request_id": event_id, "story": story, "depth": 0.5}
            for name in ["Story Clicked", *["Page Scrolled"] * OTHER_EVENTS]:
                event = {"type": "track", "event": name, "anonymousId": "a" * 36, "properties": properties}
                events.append(orjson.dumps(event))
        return events


def trace_headers(number):
    return [("traceparent", b"00-%032x-%016x-01" % (number, number)), ("__TypeId__", b"com.example.PageView")]


def _appeal(story, device, likes):
    return (1 + story * 7 % 10 / 10) * (4 if story % len(INTERESTS) in likes else 1) * (2 if story % 3 == device else 1)
