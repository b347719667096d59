"""Runs the commands of docs/tutorial.md as they are written, under a name and on a broker of the test's own."""

import json
import re
import shlex
import subprocess
import tomllib
import uuid
from contextlib import ExitStack
from pathlib import Path

from tests.support.deployment import LINUCB, Replica
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)


def run(*arguments):
    done = subprocess.run([*LINUCB, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_tutorial_leads_to_a_first_click(broker, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LINUCB_HTTP__PORT", "0")
    answers = []
    with ExitStack() as stack:
        for line in "".join(blocks("sh")).splitlines():
            match shlex.split(line):
                case ["export", variable]:
                    monkeypatch.setenv(*variable.split("="))
                case ["linucb", "init", *arguments]:
                    run("init", *arguments, "--name", f"test-{uuid.uuid4().hex[:10]}", "--bootstrap-servers", broker)
                case ["linucb", "serve"]:
                    replica = Replica("linucb.toml", tmp_path / "serve.log")
                    stack.callback(replica.kill)
                    replica.ready()
                case ["linucb", "ask", *arguments]:
                    answers.append(json.loads(run("ask", *arguments)))
                case ["linucb", "model", "show"]:
                    until(lambda: replica.metric("clicks_total") == 1)  # noqa: B023
                    shown = until(lambda: "expected to earn 0.9" in (text := run("model", "show")) and text)
                    assert re.search(r"travel +active +1 +100.00%", shown)
                case [_, *arguments]:
                    run(*arguments)

    assert tomllib.loads(blocks("toml")[0]).items() <= tomllib.loads(Path("linucb.toml").read_text("utf-8")).items()
    first, second = answers
    assert first == json.loads(blocks("json")[1]) | {key: first[key] for key in ("score", "model_version")}
    assert second["arm"] in ("sport", "science")
    assert second["probability"] == 0.5
    assert max(second["explanation"], key=lambda each: each["estimate"])["arm"] == "travel"
