import numpy as np
import pytest

from linucb.core.history.impression_log import ImpressionLog
from linucb.core.history.period import Period
from linucb.core.model.updates import Pause
from tests.support.memory import START_MS, Loop
from tests.support.oracle import PlainJoin

ALWAYS = Period()


def settled(loop, period=ALWAYS, with_open=True, step=1):
    settling = ImpressionLog(loop.rules.features.width, period, loop.rules.rewards.window_ms, with_open=with_open)
    impressions = []
    for records in loop.journal:
        slices = (records[start : start + step] for start in range(0, len(records), step))
        impressions += [each for part in settling.impressions(slices) for each in part]
    return sorted(impressions, key=lambda each: (each.time_ms, each.event_id, each.slot)), settling.left_out


@pytest.mark.parametrize(("silence", "cap", "step"), [("no_click", None, 1), ("ignore", None, 7), ("no_click", 60, 3)])
def test_tangled_traffic_settles_as_the_plain_join_has_it(silence, cap, step):
    loop = Loop(arms=["a", "b", "c"], rewards={"silence": silence}, journal={"max_open_events": cap})
    draw = np.random.default_rng(3)
    for turn in range(40):
        ids = (turn * 10 + draw.integers(40, size=30)).tolist()
        loop.contexts([loop.context(draw.random(6).tolist(), event_id=each, count=1 + each % 2) for each in ids[:12]])
        loop.rewards([{"event_id": each, "reward": draw.choice([1, 0.3, 0, -1]).item()} for each in ids[12:22]])
        loop.rewards([{"event_id": each, "reward": draw.random(), "arm": "a"} for each in ids[22:]])
        loop.wait(200)
    expected = []
    for records in loop.journal:
        plain = PlainJoin(6)
        for record in records:
            plain.read(*record)
        expected += [(event_id, arm, x.tolist(), reward) for event_id, arm, x, reward in plain.lessons()]
    impressions, left_out = settled(loop, step=step)
    assert sorted((each.event_id, each.arm, each.features, each.reward) for each in impressions) == sorted(expected)
    assert left_out["void"] and left_out["cancelled"] and bool(left_out["unrewarded"]) == (silence == "ignore")


@pytest.mark.parametrize("step", [1, 100])
def test_an_open_window_is_left_out_unless_asked_for(step):
    loop = Loop(journal={"partitions": 1})
    closed = loop.ask()
    loop.wait(700)
    loop.reward(loop.ask())
    impressions, left_out = settled(loop, with_open=False, step=step)
    assert [each.event_id for each in impressions] == [closed["event_id"]]
    assert left_out == {"open": 1}
    assert [each.reward for each in settled(loop, step=step)[0]] == [0, 1]


def test_a_period_takes_its_late_rewards_and_leaves_the_rest_of_the_journal_unread():
    loop = Loop(journal={"partitions": 1})
    loop.ask()
    loop.wait(10)
    wanted = loop.ask()
    loop.wait(500)
    loop.reward(wanted)
    for _ in range(20):
        loop.ask()
        loop.wait(700)
    slices = iter([[record] for record in loop.journal[0]])
    parts = ImpressionLog(6, Period(START_MS + 10_000, START_MS + 510_000), 600_000, with_open=False).impressions(
        slices
    )
    assert [(each.event_id, each.reward) for part in parts for each in part] == [(wanted["event_id"], 1)]
    assert len(list(slices)) > 25


def test_every_slot_has_its_offer_and_unweighted_features_even_in_a_pause():
    loop = Loop(features={"dimension": 2}, policy={"position_weights": [1, 0.5]})
    loop.submit(Pause("hand"))
    answer = loop.ask([1, 2], candidates=["a", {"arm": "b", "features": [3, 4]}, "c"], exclude=["c"], count=2)
    loop.reward(answer, arm="b")
    impressions, _ = settled(loop)
    assert [(each.arm, each.probability) for each in impressions] == [
        (slot["arm"], slot["probability"]) for slot in answer["ranking"]
    ]
    assert [(each.slot, each.features, each.reward) for each in impressions] == [(0, [3, 4], 1), (1, [1, 2], 0)]
    for each in impressions:
        assert (each.candidates, each.exclude) == (["a", "b", "c"], ["c"])
        assert each.candidate_features == [[1, 2], [3, 4], [1, 2]]
