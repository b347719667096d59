"""The README's first commands and the Node and Go examples, as they are written, against `linucb dev`."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.deployment import LINUCB
from tests.support.waiting import lacking, until

ROOT = Path(__file__).parents[2]


def run(*command, **variables):
    if not shutil.which(command[0]):
        lacking(f"no {command[0]} on PATH")
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    printed = tmp_path_factory.mktemp("dev") / "stdout"
    variables = os.environ | {"LINUCB_GATEWAY__PORT": "0", "LINUCB_GATEWAY__TIMEOUT_MS": "30000"}

    def clicks():
        latest = dict(re.findall(r"(\w+) \(shown \d+, clicked (\d+)\)", printed.read_text()))
        return Counter({arm: int(count) for arm, count in latest.items()})

    with printed.open("w") as stdout, subprocess.Popen([*LINUCB, "dev"], env=variables, stdout=stdout) as process:
        try:
            url = until(lambda: re.search(r"Ready on (\S+)\. ", printed.read_text()))[1]
            yield SimpleNamespace(url=url, clicks=clicks)
        finally:
            process.terminate()


@pytest.fixture(scope="module", params=["node", "go"])
def example(request, tmp_path_factory):
    if request.param == "node":
        return ["node", ROOT / "examples/node/recommend.mjs"]
    program = tmp_path_factory.mktemp("go") / "recommend"
    run("go", "build", "-o", program, ROOT / "examples/go/recommend.go", CGO_ENABLED="0", GOPROXY="off")
    return [program]


def test_the_readme_leads_to_a_learned_click(dev):
    before = dev.clicks()
    command = re.search(r"^curl [^`]*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)[0]
    printed = run(*shlex.split(command.replace("\\\n", "").replace("localhost:8000", dev.url))).stdout
    answer, accepted = map(json.loads, re.findall(r"\{.*?\}", printed))
    assert accepted == {"accepted": 1}
    until(lambda: dev.clicks() - before == {answer["arm"]: 1})


def test_an_example_shows_an_arm_and_its_click_is_learned(dev, example):
    before = dev.clicks()
    printed = run(*example, dev.url, TIMEOUT_MS="30000").stdout
    (arm,) = re.fullmatch(r"show (\w+)\nclicked \1\n", printed).groups()
    until(lambda: dev.clicks() - before == {arm: 1})


def test_an_example_shows_its_baseline_and_logs_the_cause_if_the_gateway_refuses(dev, example):
    done = run(*example, f"{dev.url}/elsewhere", TIMEOUT_MS="30000")
    assert done.stdout == "show the baseline sport\n"
    assert "404: there is no such path" in done.stderr
