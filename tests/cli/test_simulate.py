import os
import re
import subprocess

import orjson

from tests.support.deployment import LINUCB
from tests.support.waiting import until


def test_the_demo_learns_and_prints_plain_lines_into_a_pipe():
    variables = os.environ | {"LINUCB_EXPERIMENT__HOLDOUT": "0.05"}
    demo = subprocess.run([*LINUCB, "demo", "--seconds", "6"], capture_output=True, text=True, env=variables)

    assert demo.returncode == 0, demo.stderr
    assert "\x1b" not in demo.stdout
    assert "12,000 of 12,000 contexts answered" in demo.stdout
    assert "in the place of the oldest: 5." in demo.stdout
    ctr, random, perfect = map(float, re.search(r"CTR (.*)% overall.* (.*)%, .* (.*)%", demo.stdout).groups())
    assert 1.2 * random < ctr < perfect
    assert re.search("bandit|early", demo.stdout.splitlines()[-1])


def test_simulated_readers_follow_the_settings_and_show_lists_what_was_learned(deploy):
    named = {"age": {"type": "number", "min": 0, "max": 9}, "tags": {"type": "categories", "values": ["x", "y"]}}
    named["taste"] = {"type": "vector", "size": 2}
    fields = {"event_id": "request.id", "features": "user", "reward": "payload.clicked"}
    service = deploy(arms=["[red]a", "b\x1b"], features={"named": named}, fields=fields)
    service.start()

    score = orjson.loads(service.run("simulate", "--seconds", 2, "--click-delay", 0.1, "--json").stdout)

    assert score["answers"] == score["contexts"] == 1000
    until(lambda: service.metric("clicks_total") == score["clicks"] > 0)
    table = service.run("model", "show").stdout
    assert all(text in table for text in ("[red]a", "b\\x1b", "% to "))
    assert len(re.findall(r"(\(intercept\)|age|tags=\S+|taste~\S+) [+-]\d", table)) == 6  # three for each arm
