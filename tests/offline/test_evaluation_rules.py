"""`evaluate` on logs that the engine wrote under editors' rules, and beside a holdout."""

from dataclasses import replace

import numpy as np
import pytest

from linucb.bandit.arrays import strings
from linucb.bandit.engine import Engine
from linucb.bandit.model.arms import Arms
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests
from linucb.events import Arm
from linucb.offline.evaluation.listing import Listing
from linucb.offline.evaluation.offers import Offers
from linucb.offline.evaluation.rounds import Fate
from linucb.offline.evaluation.run import Evaluation, Plan
from linucb.offline.evaluation.verdict import verdict_of
from linucb.offline.logs.batch import LogBatch
from linucb.settings.policy import Policy
from linucb.settings.rules import Rules
from tests.support.logged import ARMS, Site, evaluated, plan_for

EVENTS, SLOTS, START_MS = 8000, 3, 1_800_000_000_000
HALFWAY_MS = START_MS + EVENTS // 2 * 1000
NAMED = {"category": {"type": "category", "values": ["sport", "science"]}}
SCHEDULES = {"b": {"ends_at": HALFWAY_MS}, "c": {"starts_at": HALFWAY_MS}}
GREEDY = Policy(alpha=0.05, model="disjoint")


class Newsroom:
    """A site whose log holds each row's true click rate as its reward, so that a small bias is not lost in noise."""

    def __init__(self, placements, *, filters=False, at_most=None):
        self.site, self.filters = Site(), filters
        self.rules = Rules(features={"dimension": 4}, arm_features={"named": NAMED}, ranking={"at_most": at_most or {}})
        kinds = dict(zip(ARMS, NAMED["category"]["values"] * 4, strict=True))
        self.entries = [Arm(arm, features={"category": kinds[arm]}, **placements.get(arm, {})) for arm in ARMS]
        self.judged = self.table(5000)
        self.log = self.answers(self.table(60), GREEDY.changed(epsilon=0.5))

    def table(self, trained_on):
        table = Arms(self.rules.features, self.rules.arm_features.layout)
        for entry in self.entries:
            table.put(entry)
        log = self.site.log(self.site.bandit(epsilon=1), trained_on)
        table.learn(log.arms.tolist(), log.X, amounts_of(1.0, log.rewards))
        return table

    def answers(self, table, policy):
        X, _ = self.site.world.readers(EVENTS)
        seeds, times = self.site.world.random.bit_generator.random_raw(EVENTS), START_MS + np.arange(EVENTS) * 1000
        where = {row: {"category": ["science"]} for row in range(0, EVENTS, 2) if self.filters}
        requests = Requests(X, seeds, np.full(EVENTS, SLOTS), where=where, times_ms=times)
        picks, _ = Engine(table, policy, at_most=self.rules.ranking.at_most).recommend(requests)
        rows, rates = picks.rows, self.site.rates(X[picks.rows], picks.arms, picks.slots)
        columns = picks.arms, rates, picks.probabilities, picks.slots, times[rows] / 1000, strings(list(map(str, rows)))
        by_row = {nth: where[row] for nth, row in enumerate(rows.tolist()) if row in where}
        return LogBatch(np.arange(len(rows)), X[rows], None, *columns, eligible=picks.eligible, where=by_row)

    def evaluation(self, *, with_file, rules=None):
        shown = {arm: np.flatnonzero(self.log.arms == arm) for arm in ARMS}
        spans = {arm: (lines[0], lines[-1]) for arm, lines in shown.items()}
        offers = Offers(lambda: ARMS, lambda: spans, Listing(self.entries, self.rules) if with_file else None)
        plan = Plan({"fixed": GREEDY}, self.judged, learns=False)
        return Evaluation(rules or self.rules, plan).run([self.log], offers)

    def assert_unbiased(self, evaluation, is_counted=lambda answers: answers.eligible > 0):
        """Compares with what uniform choice and the judged policy earn when the engine runs them under the rules."""
        verdict = verdict_of(evaluation)
        assert not verdict.doubts
        for result, policy in zip(verdict.results[1:], (GREEDY.changed(epsilon=1), GREEDY), strict=True):
            answers = self.answers(self.judged, policy)
            truth = answers.rewards[is_counted(answers)].mean()
            assert result.estimates["snips"].value == pytest.approx(truth, rel=0.03)
            assert result.estimates["dr"].value == pytest.approx(truth, rel=0.03)
            value, low, high, _ = result.estimates["ips"]
            assert value == pytest.approx(truth, abs=high - low)


def test_pins_filters_and_schedules_are_replayed_without_bias_from_a_file_of_the_arms():
    newsroom = Newsroom(SCHEDULES | {"a": {"pin": 2}}, filters=True)
    evaluation = newsroom.evaluation(with_file=True)
    assert +evaluation.facts.fates == {Fate.PINNED: EVENTS // 2, Fate.JUDGED: len(newsroom.log) - EVENTS // 2}
    newsroom.assert_unbiased(evaluation)


def test_without_the_file_filtered_contexts_are_left_out_and_the_rest_is_unbiased():
    newsroom = Newsroom({"a": {"pin": 1}}, filters=True)
    evaluation = newsroom.evaluation(with_file=False)
    assert evaluation.facts.fates[Fate.UNKNOWN_OFFER] == len(newsroom.log.where)
    assert any("--arm-features FILE" in note for note in verdict_of(evaluation).notes)
    newsroom.assert_unbiased(evaluation, lambda log: (log.eligible > 0) & ~np.isin(log.lines, list(log.where)))


def test_arms_that_come_and_go_are_followed_without_a_file():
    newsroom = Newsroom(SCHEDULES)
    evaluation = newsroom.evaluation(with_file=False)
    assert evaluation.facts.judged > 0.98 * len(newsroom.log)
    newsroom.assert_unbiased(evaluation)


def test_an_arm_that_was_retired_before_the_log_costs_no_rows():
    shown, rules = strings(["a", "b", "c"]), Rules(features={"dimension": 1})
    log = LogBatch(np.arange(3), np.ones((3, 1)), None, shown, np.zeros(3), *[None] * 4, eligible=np.full(3, 3))
    listing = Listing([Arm("a"), Arm("b"), Arm("c", "paused"), Arm("gone", "retired")], rules)
    offers = Offers(shown.tolist, lambda: {arm: (line, line) for line, arm in enumerate(shown)}, listing)
    offer = offers.of(log, np.arange(3))
    assert offer.is_known.all() and list(offer.arms.values()) == [["a", "b", "c"]] * 3


def test_under_at_most_the_first_slot_is_judged_and_settings_without_it_get_no_verdict():
    newsroom = Newsroom({}, at_most={"category": 2})
    newsroom.assert_unbiased(newsroom.evaluation(with_file=False), lambda log: log.slots == 0)
    verdict = verdict_of(newsroom.evaluation(with_file=False, rules=Rules(features={"dimension": 4})))
    assert verdict.winner is None and "ranking.at_most" in verdict.next_step


def test_holdout_rows_teach_a_policy_but_enter_no_estimate():
    site = Site()
    log = site.log(site.bandit(epsilon=1), 6000)
    is_held = log.lines % 2 == 0
    held = {"arms": "a", "rewards": 1.0, "probabilities": 1.0}
    mixed = replace(log, **{name: np.where(is_held, value, getattr(log, name)) for name, value in held.items()})
    mixed, plan = replace(mixed, groups=np.where(is_held, "holdout", "bandit")), Plan(**plan_for(site.bandit(5000)))
    with_holdout, without = (verdict_of(evaluated(each, plan)) for each in (mixed, log.take(np.flatnonzero(~is_held))))
    for one, other in zip(with_holdout.results, without.results, strict=True):
        assert one.estimates["snips"] == pytest.approx(other.estimates["snips"])
    assert not with_holdout.doubts and "3,000 rows are left out of every estimate" in with_holdout.notes[0]
    assert evaluated(mixed, Plan({"learner": Policy()})).players[0].learned > 2000
    shadow = verdict_of(evaluated(mixed.take(np.flatnonzero(is_held)), plan))
    assert shadow.doubts == ["No row can be judged."] and "experiment.holdout" in shadow.next_step
