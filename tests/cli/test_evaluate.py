import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from linucb.cli.main import main
from linucb.offline.logs import export
from tests.core.history.test_impression_log import settled
from tests.support.logged import ARMS, Site, write_log
from tests.support.memory import Loop
from tests.support.waiting import lacking

EXAMPLE = Path(__file__).parents[2] / "examples" / "open-bandit.toml"
SMALLEST_LABEL = """Math.min(...[...document.querySelectorAll("body *")].map(
    each => parseFloat(getComputedStyle(each).fontSize)))"""


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Gives the exit status and the output, which is parsed if it is JSON."""
    (tmp_path / "settings.toml").write_text("[features]\ndimension = 4")
    monkeypatch.setenv("LINUCB_CONFIG", "settings.toml")
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["linucb", "evaluate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return ended.value.code, json.loads(out) if out.startswith("{") else out + err

    return run


@pytest.fixture(scope="module")
def rows():
    site = Site()
    return site.log(site.bandit(epsilon=1), 6000)


@pytest.fixture
def log(tmp_path, rows):
    return write_log(tmp_path / "log.jsonl", rows)


def test_json_has_the_configured_policys_estimates_and_says_what_their_intervals_mean(evaluate, log):
    status, found = evaluate(log, "--json")
    assert (status, found["impressions"], found["policy"]) == (0, 6000, "disjoint alpha=auto")
    assert list(found["estimates"]) == ["replay", "ips", "snips", "dr"]
    assert all(each["low"] < each["value"] < each["high"] for each in found["estimates"].values())
    assert "policy that learns" in found["intervals"]


def test_uniform_on_a_uniform_log_is_its_click_rate_even_without_probabilities(evaluate, tmp_path, rows):
    bare = write_log(tmp_path / "bare.jsonl", rows, without=["probability"])
    assert evaluate(bare, "--policy", "uniform", "--json")[1]["estimates"]["ips"]["value"] is None
    assert "--uniform-log" in evaluate(bare, "--report", "report.html")[1]
    _, found = evaluate(bare, "--policy", "uniform", "--uniform-log", "--json")
    assert found["estimates"]["ips"]["value"] == pytest.approx(rows.rewards.mean())


def test_values_of_l2_are_compared_and_a_number_for_alpha_alone_means_the_textbook(evaluate, log):
    policies = evaluate(log, "--alpha", "0.5", "--l2", "1,30,auto", "--json")[1]["policies"]
    values = {name: policy["estimates"]["dr"]["value"] for name, policy in list(policies.items())[2:]}
    assert list(values) == [f"disjoint alpha=0.5 l2={l2}" for l2 in (1, 30, "auto")]
    assert len(set(values.values())) == 3
    alone = evaluate(log, "--alpha", "0.5", "--json")[1]["estimates"]["dr"]["value"]
    assert alone == pytest.approx(values["disjoint alpha=0.5 l2=1"])
    assert evaluate(log, "--l2", "0")[0] == 2


def test_a_fixed_ranking_earns_what_its_arms_did_in_their_slots(evaluate, tmp_path):
    site = Site()
    rows = site.log(site.bandit(epsilon=1), 3000, count=2)
    log, matches = write_log(tmp_path / "pairs.jsonl", rows), rows.arms == np.array(["c", "a"])[rows.slots]
    Path("ranking.txt").write_text("c\na\n\n")

    _, found = evaluate(log, "--ranking", "typo, c,a,b", "--json")
    assert (found["policy"], found["policies"]["fixed ranking"]["learned_from"]) == ("fixed ranking", None)
    assert found["estimates"]["replay"]["value"] == pytest.approx(rows.rewards[matches].mean())
    assert any("'typo'" in note for note in found["notes"])
    arguments = log, "--ranking", "ranking.txt", "--policy", "uniform", "--json", "--report", "report.html"
    assert evaluate(*arguments)[1]["estimates"]["dr"] == pytest.approx(found["estimates"]["dr"])
    assert evaluate(log, "--ranking", ",")[0] == 2


def test_settings_are_compared_in_one_pass_and_each_gets_what_it_gets_alone(evaluate, log):
    rates = Site().world.click_rates(ARMS)
    lines = (f"{arm};{';'.join(map(str, own))};{'xy'[arm < 'c']}" for arm, own in zip(ARMS, rates, strict=True))
    Path("arms.csv").write_text("arm;p;q;r;s;kind\n" + "\n".join(lines))
    _, found = evaluate(
        log, "--alpha", "0.1, auto", "--policy", "disjoint,hybrid", "--arm-features", "arms.csv", "--json"
    )
    policies = found["policies"]
    assert list(policies)[2:] == [f"{kind} alpha={alpha}" for kind in ("disjoint", "hybrid") for alpha in (0.1, "auto")]
    assert policies["hybrid alpha=auto"]["estimates"] != policies["disjoint alpha=auto"]["estimates"]
    alone = evaluate(log, "--json")[1]["estimates"]["dr"]
    assert policies["disjoint alpha=auto"]["estimates"]["dr"] == pytest.approx(alone)


def test_named_arm_features_feed_the_hybrid_model_and_tell_what_a_filter_left(evaluate):
    named = 'kind = { type = "category", values = ["x", "y"] }'
    Path("settings.toml").write_text(f"[features]\ndimension = 4\n[arm_features.named]\n{named}")
    Path("arms.csv").write_text("arm,kind\na,x\nb,x\nc,y\n")
    shown = {"features": [1, 0, 0, 0], "probability": 0.5, "where": {"kind": ["x"]}}
    lines = [shown | {"arm": "ab"[row % 2], "reward": int(row % 4 == 0)} for row in range(1000)]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    _, found = evaluate("log.jsonl", "--arm-features", "arms.csv", "--json")
    assert (found["policy"], found["judged"], found["winner"]) == ("hybrid alpha=auto", 1000, "hybrid alpha=auto")
    assert found["lift"]["low"] < 1 < found["lift"]["high"]


@pytest.mark.parametrize("name", ["export.parquet", "export.csv"])
def test_an_export_carries_what_it_takes_to_judge_a_log_with_a_holdout_a_pin_and_a_filter(evaluate, name):
    kinds, named = dict(zip("abcde", "xxxyy", strict=True)), {"kind": {"type": "category", "values": ["x", "y"]}}
    loop = Loop(arms=[], arm_features={"named": named}, policy={"epsilon": 0.5}, experiment={"holdout": 0.3})
    assert not loop.edit(*({"arm": arm, "features": {"kind": kind}} for arm, kind in kinds.items()))
    assert not loop.edit({"arm": "a", "pin": 1})
    fields = {"count": 2, "baseline": ["old", "older"], "where": {"kind": "x"}}
    answers = loop.contexts([loop.context(user_id=f"u{nth}", **fields) for nth in range(200)])
    export.write_log(Path(name), loop.rules.features, [settled(loop)[0]])
    Path("settings.toml").write_text('[arm_features.named]\nkind = { type = "category", values = ["x", "y"] }')
    Path("arms.csv").write_text("arm,kind\n" + "\n".join(map(",".join, kinds.items())))

    _, found = evaluate(name, "--arm-features", "arms.csv", "--json")
    chosen = sum(answer["group"] == "bandit" for answer in answers)
    assert (found["impressions"], found["judged"]) == (400, chosen)
    assert found["policies"]["uniform"]["estimates"]["ips"]["effective_sample_size"] == pytest.approx(chosen)
    assert [int(note.split()[0]) for note in found["notes"]] == [400 - 2 * chosen, chosen]


def test_a_model_file_is_held_still_unless_it_is_told_to_keep_learning(evaluate, log):
    Site().bandit(20_000, alpha=0.01).save("model")
    assert "Winner: disjoint alpha=0.01" in evaluate(log, "--model", "model")[1]
    for more, learns in (([], False), (["--keep-learning"], True)):
        _, found = evaluate(log, "--model", "model", "--json", *more)
        assert bool(found["policies"][found["policy"]]["learned_from"]) == learns


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--alpha", "0.1,much"], 2, "--alpha has 'much'"),
        (["--policy", "best"], 2, "--policy has 'best'"),
        (["--report", "nowhere/report.html"], 2, "the folder nowhere does not exist"),
        (["--report", "log.jsonl"], 2, "names the log itself"),
        (["--policy", "hybrid"], 1, "--arm-features FILE"),
        (["--arm-features", "arms.csv"], 2, "arms.csv, line 4: column price is 'dear'"),
        (["--model", "log.jsonl"], 1, "model file"),
    ],
)
def test_a_wrong_argument_is_named(evaluate, log, arguments, status, message):
    Path("arms.csv").write_text("arm;price\na;1\nb;2\nc;dear\n")
    ended, output = evaluate(log, *arguments)
    assert ended == status and message in output


@pytest.mark.parametrize("name", ["random", "thompson"])
def test_the_open_bandit_logs_read_as_they_are_and_have_too_few_clicks_for_a_winner(evaluate, data, name):
    log = data / "open-bandit" / f"{name}.csv.gz"
    _, found = evaluate(log, "--config", EXAMPLE, "--policy", "uniform", "--json")
    clicks, propensities = np.loadtxt(log, delimiter=",", skiprows=1, usecols=(4, 5), unpack=True)
    assert found["estimates"]["ips"]["value"] == pytest.approx(np.mean(clicks / 80 / propensities))
    assert ("replay" in found["estimates"]) == (name == "random")
    assert found["winner"] is None and "Too few clicks" in found["doubts"][0]


def test_the_output_and_the_report_tell_of_rows_that_were_left_out_and_explain_a_flat_curve(evaluate, tmp_path, rows):
    log = write_log(tmp_path / "quiet.jsonl", replace(rows, rewards=np.where(rows.lines < 70, -1, 0)))
    status, output = evaluate(log, "--report", "report.html")
    report = Path("report.html").read_text()
    assert status == 0 and [text.count("70 rows with a reward of -1") for text in (output, report)] == [1, 1]
    assert "Next step: To show a lift" in output and "there is no curve to draw" in report


def test_the_report_shows_its_charts_in_a_browser_loads_nothing_and_keeps_ids_as_text(evaluate, tmp_path, rows):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        lacking("no Chromium")
    marked = "<b id=marked>$x^$</b>"
    log = write_log(tmp_path / "<i>.jsonl", replace(rows, arms=np.where(rows.arms == "a", marked, rows.arms)))
    assert evaluate(log, "--report", "report.html")[0] == 0
    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page, requests = browser.new_page(viewport={"width": 360, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert [chart.bounding_box()["height"] > 50 for chart in page.get_by_role("img").all()] == [True] * 3
        assert marked in page.inner_text("body") and page.inner_text("h1") == "Evaluation of <i>.jsonl"
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(SMALLEST_LABEL) >= 11
        assert len(requests) == 1
