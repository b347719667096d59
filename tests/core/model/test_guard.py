import numpy as np
import pytest
from msgspec.structs import replace

from linucb.core.model import updates
from linucb.core.model.click_feed import ClickFeed
from linucb.core.model.guard import Guard
from tests.support.memory import Loop

STEP_SECONDS, WINDOW_STEPS = 10, 60


class Traffic:
    """Feeds a model the counts of updates, and runs the guard as the keeper does. It starts with a healthy spell."""

    def __init__(self, rate=500, delay_steps=0, seed=0, **rewards):
        self.loop, self.draw = Loop(rewards=rewards), np.random.default_rng(seed)
        self.guard, self.state = Guard(self.loop.rules.rewards), self.loop.model.state
        self.rate, self.on_the_way, self.seconds = rate, [0] * delay_steps, 0
        assert not any(self.run(10))

    def run(self, windows, ctr=0.05, traffic=1, zeros=0):
        """Whether learning was paused, after each step."""
        paused = []
        for _ in range(windows * WINDOW_STEPS):
            self.seconds += STEP_SECONDS
            shown = int(self.draw.poisson(self.rate * traffic))
            self.on_the_way.append(int(self.draw.binomial(shown, ctr)))
            clicks = self.on_the_way.pop(0)
            counts = {"impressions": shown, "clicks": clicks, "credited": clicks + round(shown * zeros)}
            empty = updates.bookmark_update({})
            assert self.loop.submit(replace(empty, epoch=self.state.epoch, time_ms=self.seconds * 1000, **counts))
            if pause := self.guard.check(self.state, self.seconds):
                assert self.loop.submit(pause)
            paused.append(self.state.pause == "guard")
        return paused


def dry_loop(impressions, **settings):
    """One click in one impression, and then impressions without any."""
    loop = Loop(**settings)
    loop.train("a")
    loop.contexts([loop.context() for _ in range(impressions)])
    loop.learn()
    return loop, Guard(loop.rules.rewards)


def test_the_guard_pauses_only_after_a_whole_window():
    loop, guard = dry_loop(100)
    assert [bool(guard.check(loop.model.state, second)) for second in (0, 599, 600)] == [False, False, True]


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


@pytest.mark.parametrize("delay_steps", [0, 30])
@pytest.mark.parametrize("rate", [20, 5000])
def test_losing_most_clicks_pauses_once_and_until_they_are_back(rate, delay_steps):
    site = Traffic(rate, delay_steps)
    paused = site.run(12, ctr=0.0025)
    assert paused == sorted(paused) and paused[5 * WINDOW_STEPS]
    assert site.loop.model.expected_ctr == pytest.approx(0.05, rel=0.2)
    paused = site.run(6)
    assert paused == sorted(paused, reverse=True) and not paused[2 * WINDOW_STEPS]


def test_rewards_of_zero_neither_hide_a_dead_feed_nor_lift_its_pause_but_one_click_does():
    site = Traffic()
    assert all(site.run(3, ctr=0, zeros=0.01)[70:])
    site.loop.train("a")
    assert site.state.pause is None
    assert not any(site.run(3))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("delay_steps", [0, 58])
def test_a_halved_ctr_a_quiet_night_and_a_surge_with_late_clicks_never_pause(delay_steps, seed):
    site = Traffic(delay_steps=delay_steps, seed=seed)
    assert not any(site.run(5, ctr=0.025) + site.run(20, ctr=0.025, traffic=0.002) + site.run(3, traffic=100))


def test_resuming_accepts_the_new_level():
    site = Traffic(5000)
    assert site.run(3, ctr=0.0025)[-1]
    site.loop.submit(updates.Resume())
    assert not any(site.run(10, ctr=0.0025))
    assert site.run(3, ctr=0)[-1]


@pytest.mark.parametrize(("when", "pauses"), [("no_rewards", True), ("never", False)])
def test_the_guard_can_be_limited_to_total_silence_or_switched_off(when, pauses):
    site = Traffic(pause_when=when)
    assert not any(site.run(3, ctr=0.0025) + site.run(3, ctr=0, zeros=0.01))
    assert site.run(2, ctr=0)[-1] == pauses
    assert not any(site.run(1, ctr=0, zeros=0.01))


def test_a_snapshot_that_has_only_totals_expects_their_ctr():
    site = Traffic()
    site.run(1, ctr=0)
    site.state.click_feed = ClickFeed()
    assert site.loop.restored().expected_ctr == pytest.approx(0.05, rel=0.05)
