import json
import re
from collections import Counter

import numpy as np
import pytest

from linucb.cli.lift import report_of
from linucb.core.experiment.summary import summary_of
from linucb.core.experiment.wording import headline, notes
from tests.support.deployment import X
from tests.support.memory import Loop
from tests.support.oracle import joined
from tests.support.waiting import until

MEASURES = "contexts", "clicks", "reward"


def after(share, chances=(0.1, 0.1), rounds=3, amount=1, user=lambda number: number, lost=0):
    """A Loop after some hours of traffic. `lost` is the part of the bandit's answers that are never shown."""
    draw, loop = np.random.default_rng(0), Loop(experiment={"holdout": share}, rewards={"max": 100})
    for hour in range(rounds):
        users = map(user, range(1000 * hour, 1000 * hour + 1000))
        rewards = []
        for answer in loop.contexts([loop.context(user_id=each, baseline="page") for each in users]):
            is_bandit = answer.get("group") == "bandit"
            reward = -1 if draw.random() < lost * is_bandit else amount * (draw.random() < chances[is_bandit])
            rewards.append({"event_id": answer["event_id"], "reward": reward})
        loop.rewards(rewards)
        loop.wait(3600)
    return loop


@pytest.mark.parametrize(
    ("traffic", "said"),
    [
        ({"share": None}, "There is no comparison: no context has been answered with experiment.holdout set."),
        ({"share": 1}, "There is no comparison: this is a shadow run"),
        ({"share": 0}, "There is no comparison: experiment.holdout is 0"),
        ({"user": lambda _: None}, "none of the 3,000 contexts had both a user_id and a baseline"),
        ({"chances": (0.1, 0.3)}, "The bandit is winning: it earns "),
        ({"chances": (0.3, 0.1), "amount": 30}, "% less reward for each context than the baseline (95% interval: -"),
        ({"chances": (0, 0.3)}, "The bandit is winning: it earns clicks while the baseline earns none"),
        ({"chances": (0, 0)}, "No verdict yet: the holdout has had no click."),
        ({"chances": (0.1, 0.11)}, "at the pace so far."),
        ({"share": 0.9}, "It comes soonest with experiment.holdout = 0.5."),
        ({"user": lambda number: number % 10}, "(it is too early for an interval). A verdict needs more users"),
        ({"user": lambda number: number if number % 2 else "anonymous"}, "A single user id seems to bring 50%"),
        ({"user": lambda number: number if number % 4 else None}, "750 contexts (25.0%) had no user_id or no baseline"),
        ({"lost": 0.4, "chances": (0.1, 0.3)}, "No verdict: the groups have the wrong sizes"),
    ],
)
def test_the_text_and_the_report_say_what_the_counts_show(traffic, said):
    counts = after(**{"share": 0.5, **traffic}).model.state.experiment
    summary = summary_of(counts)
    assert said in " ".join([headline(summary), *notes(summary)])
    assert all(sentence in report_of("news", counts) for sentence in said.split(". "))
    assert summary.mismatch == ("lost" in traffic)


def test_a_comparison_that_has_ended_says_so_and_its_curve_stops():
    loop = after(0.5, (0.3, 0.1))
    before = report_of("news", loop.model.state.experiment)
    loop.configure(experiment={"holdout": 1})
    loop.ask(user_id="u", baseline="page")
    loop.learn()
    summary, report = summary_of(loop.model.state.experiment), report_of("news", loop.model.state.experiment)
    assert (summary.verdict, notes(summary)) == (
        "losing",
        ["This comparison has ended: every user now gets the baseline."],
    )
    assert re.findall("<svg.*</svg>", report) == re.findall("<svg.*</svg>", before) != []


def test_the_counts_equal_a_plain_recomputation_after_a_replica_is_killed(deploy, tmp_path):
    bandit = deploy(experiment={"holdout": 0.3}, rewards={"max": 10}, kafka={"session.timeout.ms": 6000})
    doomed, survivor = (replica.ready() for replica in [bandit.launch(), bandit.launch()])
    draw, rewarded = np.random.default_rng(0), 0
    for number in range(3000):
        user = {"user_id": f"user-{draw.integers(500)}"} if number % 10 else {}
        context = {"event_id": f"e{number}", "features": X, "baseline": ["page"], **user}
        bandit.producer.produce(bandit.topic("contexts"), json.dumps(context), partition=number % 2)
        if reward := draw.choice([0, 0, 0, 0, 1, 7, -1]).item():
            bandit.producer.produce(bandit.topic("rewards"), json.dumps({"event_id": f"e{number}", "reward": reward}))
            rewarded += 1
        if number == 1500:
            bandit.answer("e1400")
            doomed.kill()
    assert bandit.producer.flush(30) == 0
    until(lambda: len(bandit.answers()) == 3000)
    groups = {key: json.loads(each[0].value()).get("group", "outside") for key, each in bandit.answers().items()}

    def joins():
        return joined(bandit.read("journal"), len(X))

    def recomputed():
        totals = Counter()
        for join in joins():
            for event_id, _, _, reward in join.lessons():
                totals[groups[event_id]] += np.array([1, reward > 0, reward], float)
        return {group: sums.tolist() for group, sums in totals.items()}

    def agreed():
        printed = json.loads(bandit.run("lift", "--json", "--report", tmp_path / "lift.html").stdout)
        counts = {group: [printed[group][each] for each in MEASURES] for group in ("holdout", "bandit", "outside")}
        scraped = {group: [survivor.metric(f"experiment_{each}", group=group) for each in MEASURES] for group in counts}
        return counts == scraped == recomputed() and printed

    until(lambda: sum(bool(event.rewards) for join in joins() for event in join.originals) == rewarded)
    printed = until(agreed)
    assert printed["holdout"]["clicks"] > 150 and printed["lift"]["low"] < 0 < printed["lift"]["high"]
    assert printed["lift"]["value"] == pytest.approx(
        printed["bandit"]["mean_reward"] / printed["holdout"]["mean_reward"] - 1
    )
    assert [survivor.metric(name) for name in ("lift", "lift_low", "lift_high")] == list(printed["lift"].values())
    assert (text := bandit.run("lift").stdout).startswith("No verdict yet") and "30% held out" in text
    assert "The lift of test-" in (tmp_path / "lift.html").read_text()
