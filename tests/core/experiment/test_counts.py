"""The groups' counts equal a plain recount, whatever happens to the events and to the model."""

from collections import Counter

import numpy as np
import pytest

from linucb.core.experiment.counts import MAX_CHECKPOINTS, MAX_PERIODS
from linucb.core.experiment.summary import history_of, summary_of
from linucb.core.history.period import Period
from linucb.core.join.writer import next_update
from linucb.core.model import updates
from tests.core.history.test_rebuild import copy_of, rebuild, roll_back
from tests.support.memory import Loop


def counted(loop, group="holdout"):
    loop.learn()
    totals = getattr(summary_of(loop.model.state.experiment), group)
    return totals.contexts, totals.clicks, totals.reward


def shadow(**settings):
    return Loop(experiment={"holdout": 1}, **settings)


def visit(loop, baseline="a", **fields):
    return loop.ask(user_id="u", baseline=baseline, **fields)


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([], (1, 0, 0)),
        ([(30, "a"), (5, "a"), (30, "a"), (2, "b")], (1, 2, 32)),
        ([(-1, None)], (0, 0, 0)),
        ([(-1, "a")], (1, 0, 0)),
        ([(-1, "a"), (-1, "b")], (0, 0, 0)),
        ([(-1, None), (3, "b")], (1, 1, 3)),
        ([(3, "b"), (-1, None)], (1, 1, 3)),
    ],
)
@pytest.mark.parametrize("is_early", [False, True])
def test_an_answer_counts_once_while_any_slot_was_shown(rewards, expected, is_early):
    loop = shadow(rewards={"max": 100, "silence": "ignore"})
    events = [{"event_id": "e", "reward": reward, "arm": arm} for reward, arm in rewards]
    loop.rewards(events * is_early)
    for _ in range(2):
        visit(loop, ["a", "b"], count=2, event_id="e")
    loop.learn()
    loop.rewards(events)
    assert counted(loop) == expected


def test_void_events_fallbacks_and_stale_contexts_are_left_out_with_their_clicks():
    loop = shadow()
    void, fallback = visit(loop), visit(loop)
    (stale,) = loop.contexts([loop.context(user_id="u", baseline="a")], age_ms=60_000)
    for answer in (void, fallback, stale):
        loop.reward(answer)
    assert counted(loop) == (2, 2, 2)
    visit(loop, "b", event_id=void["event_id"])
    loop.reward(fallback, -1, fallback=True)
    assert counted(loop) == (0, 0, 0)


def test_what_users_saw_counts_through_a_pause_a_retirement_and_an_import():
    loop = shadow()
    blank, before = loop.snapshot(), visit(loop)
    loop.learn()
    loop.edit({"arm": "a", "status": "retired"})
    loop.replace(blank)
    loop.submit(updates.Pause("hand"))
    loop.reward(before)
    loop.reward(visit(loop, "b"))
    assert counted(loop) == (2, 2, 2)


def test_a_rollback_and_a_rebuild_neither_lose_nor_repeat_a_count():
    loop = shadow()
    base, answers = copy_of(loop), [visit(loop) for _ in range(10)]

    def go_on():
        answers.extend(visit(loop) for _ in range(10))
        loop.reward(answers.pop(0))
        loop.wait(1)

    go_on()
    earlier = copy_of(loop)
    go_on()
    roll_back(loop, earlier)
    assert counted(loop) == (30, 2, 2)
    go_on()
    rebuild(loop, base, Period(0, loop.now_ms), while_waiting=go_on)
    assert counted(loop) == (50, 4, 4)
    go_on()
    assert (counted(loop), loop.model.state.counted_below) == ((60, 5, 5), {})


def test_the_counts_equal_a_recount_through_restarts_repeated_updates_and_changes_of_the_share():
    draw, loop, expected, due = np.random.default_rng(0), Loop(rewards={"max": 9}), Counter(), []
    for share in (1, 0.5, 0.2, 0.5):
        loop.configure(experiment={"holdout": share})
        loop.rewards(due)
        users = [{"user_id": each} if each else {} for each in draw.integers(20, size=200).tolist()]
        answers = loop.contexts([loop.context(baseline=["a"], **user) for user in users])
        amounts = draw.choice([0, 0, 1, 7], len(answers)).tolist() if share != 0.5 or not due else [0] * len(answers)
        due = [{"event_id": answer["event_id"], "reward": each} for answer, each in zip(answers, amounts, strict=True)]
        for answer, amount in zip(answers, amounts, strict=True):
            expected[share, answer.get("group", "outside")] += np.array([1, amount > 0, amount])
        loop.fold()
        update, _ = next_update(loop.model, loop.writers, loop.now_ms)
        assert loop.submit(update) and not loop.submit(update)
        loop.restart()
    periods = summary_of(loop.model.state.experiment).periods
    assert [period.share for period in periods] == [1, 0.5, 0.2]
    for (share, group), sums in expected.items():
        totals = next(getattr(period, group) for period in periods if period.share == share)
        assert [totals.contexts, totals.clicks, totals.reward] == sums.tolist()


def test_a_new_seed_starts_a_new_comparison_which_late_clicks_do_not_enter():
    loop = shadow()
    old = visit(loop)
    loop.learn()
    loop.configure(experiment={"seed": 1})
    visit(loop)
    loop.learn()
    loop.reward(old)
    assert counted(loop) == (1, 0, 0)


def test_the_state_is_bounded_however_long_it_runs_and_however_often_the_share_changes():
    loop, start_ms = Loop(journal={"partitions": 1}), Loop().now_ms
    for turn in range(MAX_CHECKPOINTS + 50):
        if turn == 0 or turn > MAX_CHECKPOINTS:
            loop.configure(experiment={"holdout": 0.3 + turn / 1000})
        visit(loop)
        loop.now_ms += max((loop.now_ms - start_ms) // 50, 1000)
        loop.learn()
    counts = loop.restored().state.experiment
    times_ms, *_ = history_of(counts)
    assert (len(counts.periods), times_ms[0], times_ms[-1]) == (MAX_PERIODS, start_ms + 1000, loop.now_ms)
    assert MAX_CHECKPOINTS // 2 < len(times_ms) <= MAX_CHECKPOINTS


def test_the_mean_reward_is_of_amounts():
    loop = Loop(rewards={"max": 100})
    bought, _ = loop.ask(), loop.ask()
    for amount in (10, 30, 30):
        loop.reward(bought, amount)
        loop.learn()
    assert (loop.model.state.mean_reward, loop.model.ctr) == (15, 0.5)
