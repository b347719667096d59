import pytest

from linucb.loop.guard import Guard
from linucb.loop.updates import Pause
from tests.support.memory import Loop


def dry_loop(impressions, **settings):
    """One click in one impression, and then impressions without any."""
    loop = Loop(**settings)
    loop.train("a")
    loop.contexts([loop.context() for _ in range(impressions)])
    loop.learn()
    return loop, Guard(loop.rules.rewards)


def test_the_guard_pauses_only_after_a_whole_window():
    loop, guard = dry_loop(100)
    assert [guard.check(loop.model.state, second) for second in (0, 599, 600)] == [None, None, Pause("guard", 1)]


@pytest.mark.parametrize(("impressions", "silence"), [(99, "no_click"), (1000, "ignore")])
def test_thin_traffic_and_ignored_silence_never_trip_the_guard(impressions, silence):
    loop, guard = dry_loop(impressions, rewards={"silence": silence})
    assert [guard.check(loop.model.state, second) for second in (0, 10**6)] == [None, None]


def test_a_pause_that_a_reward_overtakes_lapses():
    loop, guard = dry_loop(100)
    _, pause = (guard.check(loop.model.state, second) for second in (0, 600))
    loop.train("a")
    assert not loop.submit(pause)
    assert loop.model.state.pause is None
