import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from linucb.cli import dev as command
from tests.support.deployment import LINUCB
from tests.support.waiting import lacking, until

NAMED = {
    "age": {"type": "number", "min": 0, "max": 100},
    "member": {"type": "boolean"},
    "tags": {"type": "categories", "values": ["reader's choice"]},
}


def has_ended(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize(
    ("variables", "stop"),
    [
        ({}, lambda pid: os.killpg(pid, signal.SIGINT)),
        (
            dict.fromkeys(["LINUCB_FEATURES__NAMED", "LINUCB_ARM_FEATURES__NAMED"], json.dumps(NAMED))
            | {"LINUCB_GATEWAY__TOKEN": "secret"},
            lambda pid: os.kill(pid, signal.SIGTERM),
        ),
    ],
    ids=["no settings, Ctrl+C", "named features and a token, SIGTERM"],
)
def test_the_printed_commands_lead_to_a_learned_click_and_it_stops_with_its_children(tmp_path, variables, stop):
    if not shutil.which("curl"):
        lacking("curl is not installed")
    env = os.environ | variables | {"LINUCB_GATEWAY__PORT": "0", "LINUCB_GATEWAY__TIMEOUT_MS": "60000"}
    output = tmp_path / "output"
    with output.open("w") as file:
        dev = subprocess.Popen([*LINUCB, "dev"], stdout=file, stderr=file, env=env, start_new_session=True)
    try:
        until(lambda: "Ctrl+C" in output.read_text() or dev.poll() is not None)
        commands = [line for line in output.read_text().splitlines() if line.startswith("  curl")]
        answer, click, edit = (json.loads(subprocess.check_output(each, shell=True, env=env)) for each in commands)
        assert click == edit == {"accepted": 1}
        assert ("member" in commands[-1]) == bool(variables)
        until(lambda: f"learned: {answer['arm']} (shown 1, clicked 1)" in output.read_text())
        stop(dev.pid)
        assert dev.wait(60) == 0
        until(lambda: has_ended(dev.pid))
        assert "secret" not in output.read_text()
        assert "Traceback" not in output.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(dev.pid, signal.SIGKILL)


@pytest.mark.parametrize(("text", "arms"), [("", ("sport", "science", "travel")), ("arms = []", ())])
def test_only_unset_arms_become_the_samples(tmp_path, monkeypatch, text, arms):
    started = Mock(side_effect=InterruptedError)
    monkeypatch.setattr(command, "embedded_service", started)
    monkeypatch.setattr(command, "Server", Mock())
    (config := tmp_path / "linucb.toml").write_text(text)
    CliRunner().invoke(command.app, ["--config", str(config)])
    assert started.call_args.args[0].arms == arms
