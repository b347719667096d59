"""Schedules, pins, `where` and `at_most`, against a plain chooser and case by case."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from linucb.bandit.engine import Engine
from linucb.bandit.explain import explain
from linucb.bandit.hashing import hashes_of
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.bandit.select import catalogue, labels
from linucb.events import Arm
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy
from tests.support.chooser import Page, PlainChooser, Story

NOW, WIDTH = 1_800_000_000_000, 3
NAMED = {
    "section": {"type": "category", "buckets": 2},
    "tags": {"type": "categories", "values": ["a"]},
    "free": {"type": "boolean"},
}
LABELS = {"section": ["sport", "science", "arts", "7"], "tags": list("abcde"), "free": ["true", "false"]}


@pytest.fixture(params=["unscreened", "screened"])
def path(request, monkeypatch):
    monkeypatch.setattr(catalogue, "_screening_pays", lambda *_: request.param == "screened")


def engine_of(stories, at_most=None, epsilon=0.0):
    table = Arms(Layout(dimension=WIDTH), Layout(named=NAMED))
    for arm, story in stories.items():
        features = {name: sorted(each) if name == "tags" else min(each) for name, each in story.labels.items()}
        status = "paused" if story.is_paused else "active"
        table.put(Arm(arm, status, features, starts_at=story.starts, ends_at=story.ends, pin=story.pin))
    return Engine(table, Policy(alpha=0.5, l2=1.0, model="disjoint", epsilon=epsilon), at_most=at_most)


def teach(engine, ids, X, rewards):
    engine.arms.learn(ids, X, amounts_of(np.ones(len(X)), rewards))


def ranked(stories, at_most=None, epsilon=0.0):
    """Returns an engine that scores the arms in the order given, for a context of ones."""
    engine = engine_of(stories, at_most, epsilon)
    teach(engine, list(stories), np.ones((len(stories), WIDTH)), np.linspace(1, 0.1, len(stories)))
    return engine


def requests_of(pages, X=None):
    return Requests(
        np.ones((len(pages), WIDTH)) if X is None else X,
        hashes_of([f"event-{row}" for row in range(len(pages))]),
        np.array([page.count for page in pages]),
        candidates={row: page.candidates for row, page in enumerate(pages) if page.candidates is not None},
        exclude={row: page.exclude for row, page in enumerate(pages) if page.exclude},
        where={row: page.where for row, page in enumerate(pages) if page.where},
        times_ms=np.array([page.time for page in pages]),
    )


def answer(engine, count, time=NOW, **fields):
    picks, refusals = engine.recommend(requests_of([Page(count, time, **fields)]))
    return refusals[0] if refusals else " ".join(picks.arms)


def section(name, **fields):
    return Story({"section": {name}}, **fields)


def some(rng, items, most):
    return rng.choice(items, rng.integers(min(most, len(items)) + 1), replace=False).tolist()


def random_world(rng):
    k = int(rng.choice([3, 8, 30, 90]))
    pinned_share, timed_share = rng.choice([0, 2 / k, 6 / k]), rng.choice([0, 0.3])
    stories = {}
    for arm in range(k):
        own = {
            name: set(some(rng, each, 3) if name == "tags" else [rng.choice(each).item()])
            for name, each in LABELS.items()
        }
        stories[f"arm-{arm}"] = Story(
            {name: each for name, each in own.items() if rng.random() < 0.9},
            starts=NOW + int(rng.integers(-2, 3)) if rng.random() < timed_share else None,
            ends=NOW + int(rng.integers(3, 7)) if rng.random() < timed_share else None,
            pin=int(rng.integers(1, 6)) if rng.random() < pinned_share else None,
            is_paused=rng.random() < 0.1,
        )
    at_most = {name: int(rng.integers(1, 4)) for name in some(rng, list(LABELS), 3)}
    engine = engine_of(stories, at_most, float(rng.choice([0, 0.4])))
    # The arms that are never taught tie with each other.
    taught = list(stories)[: int(k * rng.choice([0, 0.8, 1]))] * int(rng.choice([3, 60]))
    appeal = np.array([0.5 * ("sport" in stories[arm].labels.get("section", ())) + 0.2 for arm in taught])
    teach(engine, taught, rng.normal(0.5, 1, (len(taught), WIDTH)), 1.0 * (rng.random(len(taught)) < appeal))
    return stories, at_most, engine


def random_page(rng, stories):
    return Page(
        int(rng.choice([1, 3, 6])),
        NOW + int(rng.integers(-3, 8)),
        some(rng, [*stories, "new-1", "new-2"], 20) if rng.random() < 0.3 else None,
        some(rng, [*stories, "new-1"], 4),
        {name: some(rng, [*LABELS[name], "unused"], 5) for name in LABELS if rng.random() < 0.25},
    )


def scores_of(engine, x, ids):
    solver, arms = engine.solver, engine.arms.find(ids)
    return {
        arm: solver.theta[i] @ x + solver.alpha * math.sqrt(x @ solver.M[i] @ x)
        for arm, i in zip(ids, arms, strict=True)
    }


@pytest.mark.parametrize("seed", range(30))
def test_answers_are_those_of_a_plain_chooser(path, seed):
    rng = np.random.default_rng(seed)
    stories, at_most, engine = random_world(rng)
    pages, X = [random_page(rng, stories) for _ in range(40)], rng.normal(0.5, 1, (40, WIDTH))
    picks, refusals = engine.recommend(requests_of(pages, X))
    for row, page in enumerate(pages):
        plain, own = PlainChooser(stories, at_most, page), picks.select(picks.rows == row)
        shown, scores = own.arms.tolist(), scores_of(engine, X[row], list(plain.stories))
        assert (row in refusals) == (not shown)
        assert own.slots.tolist() == list(range(len(shown)))
        for slot, arm in enumerate(shown):
            arms, is_pinned = plain.open_to(shown[:slot])
            assert arm in arms
            assert own.eligible[slot] == (0 if is_pinned else len(arms))
        assert not plain.open_to(shown)[0]
        chances, is_greedy = plain.chances(shown, scores, engine.policy.epsilon)
        assert is_greedy or own.random.all()
        assert own.probabilities == pytest.approx(chances)
        assert own.scores == pytest.approx([scores[arm] for arm in shown])


@pytest.mark.parametrize("seed", range(100, 108))
def test_an_answer_depends_on_neither_its_batch_nor_a_shortcut(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    stories, _, engine = random_world(rng)
    requests = requests_of([random_page(rng, stories) for _ in range(20)], rng.normal(0.5, 1, (20, WIDTH)))
    together, _ = engine.recommend(requests)
    explained = explain(engine, requests, sorted(set(together.rows.tolist())))
    monkeypatch.setattr(labels, "_MAX_KEPT_BITS", 0)
    for row in range(20):
        monkeypatch.setattr(catalogue, "_screening_pays", lambda *_, row=row: row % 2)
        where = {row: requests.where[row]} if row in requests.where else {}
        alone, _ = engine.recommend(replace(requests.without(set(range(20)) - {row}), where=where))
        own = together.select(together.rows == row)
        assert alone.arms.tolist() == own.arms.tolist()
        assert alone.probabilities == pytest.approx(own.probabilities)
        assert [each.arm for each in explained.get(row, [])][: len(own.arms)] == own.arms.tolist()


@pytest.mark.parametrize(("candidates", "is_taught"), [(None, True), (list("abcdefghi"), False)])
def test_stated_probabilities_match_frequencies(path, candidates, is_taught):
    stories = {
        "a": section("sport"),
        "b": section("sport"),
        "c": section("science"),
        "d": section("arts"),
        "e": Story(),
        "f": Story(),
        "g": section("sport", pin=2),
        "h": section("science", pin=2),  # whichever of these two loses gives its section's place back
        "i": section("arts", ends=NOW),
    }
    engine, n = (ranked if is_taught else engine_of)(stories, {"section": 1}, epsilon=0.5), 20_000
    picks, _ = engine.recommend(requests_of([Page(4, NOW, candidates)] * n))
    seen, stated = Counter({(): n}), defaultdict(set)
    for arms, chances in zip(
        picks.arms.reshape(n, 4).tolist(), picks.probabilities.reshape(n, 4).tolist(), strict=True
    ):
        for slot, chance in enumerate(chances):
            seen[start := tuple(arms[: slot + 1])] += 1
            stated[start].add(chance)
    assert len(stated) > 50
    for start, (chance,) in stated.items():
        trials = seen[start[:-1]]
        assert abs(seen[start] - trials * chance) <= 4.5 * math.sqrt(trials * chance * (1 - chance)), start


def test_a_where_of_thousands_of_labels_is_applied_whole():
    engine = ranked({"a": section("sport"), "b": section("arts"), "c": section("science")})
    assert answer(engine, 3, where={"section": ["arts"] * 40_000 + ["science"]}) == "b c"


def test_a_schedule_includes_its_start_and_not_its_end():
    engine = ranked({"a": Story(starts=NOW, ends=NOW + 10), "b": Story()})
    assert [answer(engine, 1, NOW + delay) for delay in (-1, 0, 9, 10)] == ["b", "a", "a", "b"]
    picks, _ = engine.recommend(replace(requests_of([Page(1, NOW - 1)]), times_ms=None))
    assert picks.arms.tolist() == ["a"]


def test_a_pinned_arm_takes_its_slot_unless_the_context_rules_it_out():
    engine = ranked({"p": section("arts", pin=2, ends=NOW + 1), "a": section("sport"), "b": section("sport")})
    assert answer(engine, 3) == "a p b"
    assert answer(engine, 1) == "a"
    assert answer(engine, 3, exclude=["p"]) == "a b"
    assert answer(engine, 3, where={"section": "sport"}) == "a b"
    assert answer(engine, 3, candidates=["b", "a"]) == "a b"
    assert answer(engine, 3, NOW + 1) == "a b"
    assert answer(engine, 3, where={"section": "arts"}) == "p"
    assert "pinned to a slot beyond count" in answer(engine, 1, where={"section": "arts"}).message


def test_the_engine_follows_an_editors_change():
    engine = ranked({"a": section("sport"), "b": section("sport"), "c": section("arts")}, {"section": 1})
    assert answer(engine, 3) == "a c"
    engine.arms.put(Arm("b", features={"section": "science"}, pin=1))
    assert answer(engine, 3) == "b a c"
    engine.arms.put(Arm("b", "paused"))
    teach(engine, ["x", "y"], np.ones((2, WIDTH)), np.zeros(2))
    assert answer(engine, 3) == "a c"
    assert answer(engine, 3, candidates=["y", "z", "c"], where={"section": "arts"}) == "c"


def test_a_later_pin_holds_its_place_under_at_most_and_pins_may_exceed_it():
    stories = {"a": section("sport"), "b": section("arts"), "p": section("sport", pin=2), "q": section("sport", pin=3)}
    engine = ranked(stories, {"section": 1})
    assert [answer(engine, count) for count in (1, 2, 3, 4)] == ["a", "b p", "b p q", "b p q"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"section": 7}, "a"),
        ({"section": [7.0, "sport"]}, "a b"),
        ({"section": np.array([7])}, "a"),
        ({"free": True}, "a"),
        ({"free": 0}, "b"),
        ({"free": "True"}, "a"),
        ({"tags": ["x", "y"], "free": "false"}, "b"),
        ({}, "a b c"),
    ],
)
def test_where_compares_labels_as_text(where, expected):
    a = Story({"section": {"7"}, "free": {"true"}, "tags": {"x"}})
    b = Story({"section": {"sport"}, "free": {"false"}, "tags": {"y", "z"}})
    assert answer(ranked({"a": a, "b": b, "c": Story()}), 3, where=where) == expected


@pytest.mark.parametrize(
    ("where", "code", "words"),
    [
        ({"sectoin": "sport"}, "invalid_field", "sectoin.*section, tags, free"),
        ({"section": [None]}, "invalid_field", "where.section"),
        ({"section": []}, "no_arms", "filtered out by where"),
    ],
)
def test_a_faulty_where_refuses_its_own_context_only(where, code, words):
    engine = ranked({"a": section("sport")})
    picks, refusals = engine.recommend(
        requests_of([Page(1, NOW, where=where), Page(1, NOW, where={"section": "sport"})])
    )
    assert picks.rows.tolist() == [1]
    assert refusals[0].code == code
    assert re.search(words, refusals[0].message)


def test_an_explanation_names_the_rule_that_decided():
    stories = {
        "p": section("arts", pin=2),
        "a": section("sport"),
        "b": section("sport"),
        "c": section("science", starts=NOW + 1),
        "d": section("7"),
        "e": section("arts"),
    }

    def rules(at_most, count=3, time=NOW, **fields):
        explained = explain(ranked(stories, at_most), requests_of([Page(count, time, **fields)]), [0])[0]
        return [(each.arm, each.rule) for each in explained[:count]]

    assert rules({}, 4) == [("a", None), ("p", "pin"), ("b", None), ("d", "schedule")]
    assert rules({"section": 1}) == [("a", None), ("p", "pin"), ("d", "at_most")]
    assert rules({}, 1, where={"section": "7"}) == [("d", "where")]
    assert rules({}, 1, NOW + 1, exclude=["a"]) == [("b", None)]
